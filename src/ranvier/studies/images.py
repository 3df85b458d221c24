"""What the studies of MNIST and of CIFAR-10 share."""

from ranvier import InputError, load_data
from ranvier.arrays import Array

type Rows = tuple[Array, Array]


def labelled_parts(data: str) -> list[Rows]:
    """Return the training and the test images, with their labels."""
    parts = [(part.X, part.y) for part in load_data(data) if part and part.y is not None]
    if len(parts) < 2:
        raise InputError(f"{data} needs a labelled training part and a labelled test part.")
    return parts
