"""One step of AdamW or of plain gradient descent."""

from ranvier.arrays import Floats
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.tables import Chunk, Settings, Shared
from ranvier.simd.compiler import kernel
from ranvier.simd.memory import load, store
from ranvier.simd.vectors import sqrt, total, zeros

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8
# A silent neuron's moments decay into subnormal numbers, on which processors are slow.
_NEGLIGIBLE_SQUARE = 1e-30


@kernel
def update(
    shared: Shared, settings: Settings, chunk: Chunk, first: int, gradient: Floats, penalty: bool
) -> float:
    """Apply gradient[rows, BLOCK] to the parameters from row `first` on, and clear it.

    `penalty` turns on L2 and weight decay. Returns the sum of squares before the update.
    """
    l2 = settings.l2 if penalty else 0.0
    kept = 1 - chunk.rate * settings.weight_decay if penalty else 1.0
    rate, epsilon = chunk.rate * chunk.adam_gain, EPSILON * chunk.adam_root
    squares = zeros(gradient, GROUP)
    for index in range(gradient.size // GROUP):
        at = first * (gradient.shape[1] // GROUP) + index
        weights = load(shared.parameters, at, GROUP)
        squares += weights * weights
        slope = load(gradient, index, GROUP) + l2 * weights
        if settings.adam:
            mean = MEAN_DECAY * load(shared.moments, 2 * at, GROUP) + (1 - MEAN_DECAY) * slope
            square = load(shared.moments, 2 * at + 1, GROUP)
            square = SQUARE_DECAY * square + (1 - SQUARE_DECAY) * (slope * slope)
            mean *= mean * mean > _NEGLIGIBLE_SQUARE
            store(shared.moments, 2 * at, mean)
            store(shared.moments, 2 * at + 1, square * (square > _NEGLIGIBLE_SQUARE))
            weights = kept * weights - rate * mean / (sqrt(square) + epsilon)
        else:
            weights -= chunk.rate * slope
        store(shared.parameters, at, weights)
        store(gradient, index, zeros(gradient, GROUP))
    result: float = total(squares)
    return result
