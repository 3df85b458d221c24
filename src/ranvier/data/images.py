"""Picture files, brought to one size."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageOps

from ranvier.arrays import Array
from ranvier.errors import InputError

_LONGEST_SIDE = 64


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Yield a picture upright, in 8 bits, and on white if it is transparent."""
    try:
        with Image.open(path) as stored:
            stored.draft(None, (2 * _LONGEST_SIDE, 2 * _LONGEST_SIDE))
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(
                    Image.new("RGBA", image.size, "white"), image.convert("RGBA")
                )
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a picture, or it is damaged ({error}).") from None


class Pictures(NamedTuple):
    width: int
    height: int
    is_colour: bool

    @classmethod
    def fit(cls, sources: Sequence[Path], names: Sequence[str]) -> Self:
        """Take the median size, with no side over 64, and colour if any has it."""
        sizes, is_colour = [], False
        for source in sources[:: len(sources) // 500 + 1]:
            with _opened(source) as image:
                sizes.append(image.size)
                is_colour = is_colour or bool(
                    np.ptp(np.asarray(image.convert("RGB")), axis=2).any()
                )
        usual = np.median(sizes, axis=0)
        width, height = np.maximum(1, usual * min(1, _LONGEST_SIDE / usual.max())).round()
        return cls(int(width), int(height), is_colour)

    def apply(self, source: Path, name: str) -> Array:
        with _opened(source) as image:
            converted = image.convert("RGB" if self.is_colour else "L")
            return np.asarray(converted.resize((self.width, self.height)))
