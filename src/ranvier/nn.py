"""PyTorch modules for those who write their own training loop. They keep no state between calls."""

from ranvier.networks.torch.modules import LIF, Head, LocalLayer, SpikingLayer, Step

__all__ = ["LIF", "Head", "LocalLayer", "SpikingLayer", "Step"]
