"""Picture files, brought to one size."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageOps

from ranvier.arrays import Array, Floats
from ranvier.errors import InputError

_LONGEST_SIDE = 64


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Yield a picture upright, and on white if it is transparent."""
    try:
        with Image.open(path) as stored:
            stored.draft(None, (2 * _LONGEST_SIDE, 2 * _LONGEST_SIDE))
            image = ImageOps.exif_transpose(stored)
            if image.has_transparency_data and not _is_deep(image):
                clear = image.convert("RGBA")
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), clear)
                if np.asarray(image).min() == 255:  # White ink would vanish.
                    image = ImageOps.invert(clear.getchannel("A"))
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a picture that can be read ({error}).") from None


def _is_deep(image: Image.Image) -> bool:
    """Say whether it is grey in more than 8 bits."""
    return image.mode[0] in "IF"


def _levels(image: Image.Image) -> Floats:
    levels = np.asarray(image, float)
    if not 0 <= levels.min() <= levels.max() < np.inf:
        raise ValueError("it has values that are negative or not finite; save them in an .npz file")
    return levels


class Pictures(NamedTuple):
    width: int
    height: int
    is_colour: bool
    white: float = 2**16 - 1
    """In pictures of more than 8 bits, which seldom use their whole range."""

    @classmethod
    def fit(cls, sources: Sequence[Path], names: Sequence[str]) -> Self:
        """Take the median size, with no side over 64, and colour if any has it."""
        sizes, is_colour, white = [], False, 0.0
        for source in sources[:: len(sources) // 500 + 1]:
            with _opened(source) as image:
                sizes.append(image.size)
                if _is_deep(image):
                    white = max(white, float(_levels(image).max()))
                elif not is_colour:
                    is_colour = bool(np.ptp(np.asarray(image.convert("RGB")), axis=2).any())
        usual = np.median(sizes, axis=0)
        width, height = np.maximum(1, usual * min(1, _LONGEST_SIDE / usual.max())).round()
        own = cls(int(width), int(height), is_colour)
        return own._replace(white=white or own.white)

    def apply(self, source: Path, name: str) -> Array:
        with _opened(source) as image:
            if _is_deep(image):
                levels = np.minimum(_levels(image) / self.white, 1)
                image = Image.fromarray(np.rint(255 * levels).astype(np.uint8))
            converted = image.convert("RGB" if self.is_colour else "L")
            return np.asarray(converted.resize((self.width, self.height)))
