"""Explicit SIMD vectors for Numba, and how the kernels that use them are compiled."""
