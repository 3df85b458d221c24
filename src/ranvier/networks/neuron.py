"""The neuron's equations, in plain arithmetic that runs on numbers, arrays and SIMD vectors."""

from typing import Any, NamedTuple


class Neuron(NamedTuple):
    """A leaky integrate-and-fire neuron. With threshold 0, one graded step is a ReLU."""

    leak: float
    threshold: float
    graded: bool


def charge(carried: Any, current: Any, leak: float) -> Any:
    """Return the potential u = leak * v + current, where v is `carried` from the step before."""
    return leak * carried + current


def fire(potential: Any, neuron: Neuron) -> tuple[Any, Any]:
    """Return the spike, and the potential carried to the next step.

    Above the threshold a neuron sends u (graded) or 1 (binary) and carries 0.
    Otherwise it sends 0 and carries u.
    """
    size = neuron.graded * potential + (1 - neuron.graded)
    return size * (potential > neuron.threshold), potential * (potential <= neuron.threshold)
