"""Event-driven Numba kernels for dense networks. docs/architecture.md explains the design."""

from ranvier.networks.cpu.inference import potentials, respond
from ranvier.networks.cpu.trainer import Trainer

__all__ = ["Trainer", "potentials", "respond"]
