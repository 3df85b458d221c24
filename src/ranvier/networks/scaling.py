"""Bringing inputs to a size that networks train well on."""

from typing import NamedTuple, Self

import numpy as np

from ranvier.arrays import Array, Floats

_SAMPLED_VALUES = 2**19
_FEWEST_SAMPLED_ROWS = 256
_VALUES_A_PASS = 2**18


class Scaling(NamedTuple):
    """`(x - offset) * gain`, with one of each for every feature."""

    offset: Floats
    gain: Floats

    @classmethod
    def uniform(cls, features: int, gain: float = 1.0) -> Self:
        return cls(np.zeros(features), np.full(features, gain))
