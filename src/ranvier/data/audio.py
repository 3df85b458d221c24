"""Sound files, as frames of mel bands."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ranvier.arrays import Floats
from ranvier.errors import InputError, RanvierError

_HIGHEST_RATE, _FILE_RATES = 16_000, range(1_000, 768_001)
_WINDOW_SECONDS, _HOP_SECONDS = 0.032, 0.01
_DEPTH_DB, _SILENCE_DB = 60, 35


def _read(path: Path) -> tuple[Floats, int]:
    try:
        import soundfile
    except ImportError:
        raise RanvierError(
            "sound files need soundfile. In Ranvier's folder, run: pip install '.[audio]'"
        ) from None
    try:
        with soundfile.SoundFile(path) as file:
            samples, rate, log = (
                file.read(dtype="float32", always_2d=True),
                file.samplerate,
                file.extra_info,
            )
    except soundfile.SoundFileError:
        raise InputError(f"{path} is not a sound file, or it is damaged.") from None
    # A file that was written to a pipe claims a length near 2 ** 31 or above, and is whole.
    claims = [
        line.split()[2]
        for line in log.splitlines()
        if line.startswith("data :") and "should" in line
    ]
    if not len(samples) or any(int(size) < 2**31 - 2**16 for size in claims):
        raise InputError(f"{path} is empty or cut short.")
    if rate not in _FILE_RATES or not np.isfinite(samples).all():
        raise InputError(f"{path} has a rate outside 1 to 768 kHz, or values that are not finite.")
    return samples.mean(axis=1), rate


@functools.cache
def _filters(rate: int, window: int, bands: int) -> Floats:
    """Triangles that are evenly spaced in mel, as [frequencies, bands]."""
    edges = 700 * (np.geomspace(1 + 50 / 700, 1 + 0.95 * rate / 2 / 700, bands + 2) - 1)
    hertz = np.fft.rfftfreq(window, 1 / rate)
    return np.column_stack(
        [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    ).astype(np.float32)


@functools.cache
def _taper(window: int) -> Floats:
    return np.hanning(window).astype(np.float32)


class MelFrames(NamedTuple):
    """A frame holds each band's level from 0 to 1, measured down from the file's loudest."""

    rate: int
    bands: int = 40

    @classmethod
    def fit(cls, sources: Sequence[Path], names: Sequence[str]) -> Self:
        """Use no frequency that some files lack, or a model could tell them apart by that."""
        rates = (_read(source)[1] for source in sources[:: len(sources) // 200 + 1])
        return cls(min(_HIGHEST_RATE, *rates))

    def apply(self, source: Path, name: str) -> Floats:
        """Silence at either end is left out."""
        from scipy import fft

        samples, rate = _read(source)
        if rate != self.rate:
            from scipy.signal import resample_poly

            samples = resample_poly(samples, self.rate, rate)
        window, hop = round(_WINDOW_SECONDS * self.rate), round(_HOP_SECONDS * self.rate)
        pieces = sliding_window_view(np.pad(samples - samples.mean(), window // 2 + 1), window)[
            ::hop
        ]
        power = np.abs(fft.rfft(pieces * _taper(window))) ** 2
        levels = 10 * np.log10(power @ _filters(self.rate, window, self.bands) + 1e-20)
        levels -= max(levels.max(), -100)
        loud = np.flatnonzero(levels.max(axis=1) >= min(-_SILENCE_DB, levels.max()))
        frames: Floats = np.maximum(0, 1 + levels[loud[0] : loud[-1] + 1] / _DEPTH_DB)
        return frames.astype(np.float32)
