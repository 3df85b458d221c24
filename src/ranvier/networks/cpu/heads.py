"""A linear classifier on one block of neurons: a layer's head, or the output layer.

Logits lie as [groups, outputs, GROUP], with a vector's lanes running over 16 rows, so that the
softmax needs no work across lanes and costs the same per class however few there are.
"""

from ranvier.arrays import Floats
from ranvier.networks.cpu.events import BLOCK
from ranvier.simd.compiler import kernel
from ranvier.simd.exponentials import exp, log
from ranvier.simd.memory import item, load, store
from ranvier.simd.vectors import Vector, fold, maximum, total, zeros

GROUP = 16


@kernel
def _products(activity: Floats, row: int, head: Floats, output: int) -> Vector:
    """Return 16 lanes whose sum is activity[row] @ head[output]."""
    sums = load(activity, 4 * row, GROUP) * load(head, 4 * output, GROUP)
    for quarter in range(1, 4):
        sums += load(activity, 4 * row + quarter, GROUP) * load(head, 4 * output + quarter, GROUP)
    return sums


@kernel
def _four_rows(activity: Floats, row: int, head: Floats, output: int) -> Vector:
    """Return the products of rows `row` + 0, 4, 8 and 12, each in a run of four lanes."""
    even = fold(
        _products(activity, row, head, output), _products(activity, row + 8, head, output), 8
    )
    odd = fold(
        _products(activity, row + 4, head, output), _products(activity, row + 12, head, output), 8
    )
    return fold(even, odd, 4)


@kernel
def classify(activity: Floats, head: Floats, logits: Floats) -> None:
    """Write activity[rows, BLOCK] @ head[outputs, BLOCK].T to `logits`."""
    for row in range(0, len(activity), GROUP):
        for output in range(len(head)):
            even = fold(
                _four_rows(activity, row, head, output),
                _four_rows(activity, row + 2, head, output),
                2,
            )
            odd = fold(
                _four_rows(activity, row + 1, head, output),
                _four_rows(activity, row + 3, head, output),
                2,
            )
            store(logits, row // GROUP * len(head) + output, fold(even, odd, 1))


@kernel
def softmax_error(logits: Floats, target: Floats, weight: Vector) -> float:
    """Replace logits[outputs, GROUP] by the weighted cross-entropy's gradient; return the loss.

    A lone output competes with a fixed logit of 0, which makes the softmax a sigmoid.
    """
    outputs = len(logits)
    highest = zeros(logits, GROUP) if outputs == 1 else load(logits, 0, GROUP)
    for output in range(outputs):
        highest = maximum(highest, load(logits, output, GROUP))
    mass = exp(0.0 - highest) if outputs == 1 else zeros(logits, GROUP)
    margin = highest
    for output in range(outputs):
        logit = load(logits, output, GROUP)
        margin -= logit * load(target, output, GROUP)
        odds = exp(logit - highest)
        mass += odds
        store(logits, output, odds)
    share = 1.0 / mass
    for output in range(outputs):
        miss = load(logits, output, GROUP) * share - load(target, output, GROUP)
        store(logits, output, miss * weight)
    loss: float = total((margin + log(mass)) * weight)
    return loss


@kernel
def head_gradient(activity: Floats, errors: Floats, gradient: Floats) -> None:
    """Add errors[outputs, GROUP] @ activity[GROUP, BLOCK] to gradient[outputs, BLOCK]."""
    for output in range(len(gradient)):
        even, odd = load(gradient, output, BLOCK), zeros(gradient, BLOCK)
        for row in range(0, GROUP, 2):
            even += item(errors, output * GROUP + row) * load(activity, row, BLOCK)
            odd += item(errors, output * GROUP + row + 1) * load(activity, row + 1, BLOCK)
        store(gradient, output, even + odd)


@kernel
def head_backward(activity: Floats, errors: Floats, head: Floats, gain: float, out: Floats) -> None:
    """Write gain * errors[outputs, GROUP].T @ head to out[GROUP, BLOCK], where activity > 0."""
    for row in range(0, GROUP, 2):
        even = odd = zeros(head, BLOCK)
        for output in range(len(head)):
            weights = load(head, output, BLOCK)
            even += item(errors, output * GROUP + row) * weights
            odd += item(errors, output * GROUP + row + 1) * weights
        store(out, row, even * gain * (load(activity, row, BLOCK) > 0.0))
        store(out, row + 1, odd * gain * (load(activity, row + 1, BLOCK) > 0.0))
