"""Spiking and plain networks: one neuron, one network, one training loop."""
