"""The main jobs, once: read, split, fit, evaluate, save and load."""
