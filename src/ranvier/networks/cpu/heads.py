"""A linear classifier on one block of neurons: a layer's head, or the output layer.

Logits lie as [groups, outputs, GROUP], with a vector's lanes running over 16 rows, so that the
softmax needs no work across lanes and costs the same per class however few there are.
"""

from ranvier.arrays import Floats
from ranvier.networks.cpu.events import BLOCK
from ranvier.simd.compiler import REGISTER_LANES, kernel
from ranvier.simd.exponentials import exp, log
from ranvier.simd.memory import item, load, part, store
from ranvier.simd.vectors import Vector, fold, maximum, total, zeros

type Four = tuple[int, int, int, int]

GROUP = 16
# Eight running sums keep a core's multipliers busy, and more would not fit AVX2's registers.
_STRIP = 2 * REGISTER_LANES
_STRIPS = BLOCK // _STRIP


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
def _four_sums(scalars: Floats, firsts: Four, gap: int, rows: Floats, strip: int) -> Vector:
    """For each first, return the sum over k of scalars[first + k * gap] * a strip of rows[k]."""
    a = b = c = d = zeros(rows, _STRIP)
    for k in range(len(rows)):
        values = load(rows, k * _STRIPS + strip, _STRIP)
        a += item(scalars, firsts[0] + k * gap) * values
        b += item(scalars, firsts[1] + k * gap) * values
        c += item(scalars, firsts[2] + k * gap) * values
        d += item(scalars, firsts[3] + k * gap) * values
    return a, b, c, d


@kernel
def head_gradient(activity: Floats, errors: Floats, gradient: Floats) -> None:
    """Add errors[outputs, GROUP] @ activity[GROUP, BLOCK] to gradient[outputs, BLOCK]."""
    in_fours = len(gradient) // 4 * 4
    for output in range(0, in_fours, 4):
        at = output * GROUP
        firsts = (at, at + GROUP, at + 2 * GROUP, at + 3 * GROUP)
        for strip in range(_STRIPS):
            sums = _four_sums(errors, firsts, 1, part(activity, 0, GROUP), strip)
            for index in range(4):
                place = (output + index) * _STRIPS + strip
                store(gradient, place, load(gradient, place, _STRIP) + sums[index])
    for output in range(in_fours, len(gradient)):
        running = load(gradient, output, BLOCK)
        for row in range(GROUP):
            running += item(errors, output * GROUP + row) * load(activity, row, BLOCK)
        store(gradient, output, running)


@kernel
def head_backward(activity: Floats, errors: Floats, head: Floats, gain: float, out: Floats) -> None:
    """Write gain * errors[outputs, GROUP].T @ head to out[GROUP, BLOCK], where activity > 0."""
    for strip in range(_STRIPS):
        for row in range(0, GROUP, 4):
            sums = _four_sums(errors, (row, row + 1, row + 2, row + 3), GROUP, head, strip)
            for index in range(4):
                place = (row + index) * _STRIPS + strip
                store(out, place, sums[index] * gain * (load(activity, place, _STRIP) > 0.0))
