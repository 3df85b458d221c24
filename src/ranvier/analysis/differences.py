"""Checking a gradient against central differences."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ranvier.arrays import Floats, Integers
from ranvier.errors import InputError

# Rounding in a function's value, in units of its last digit.
_ROUNDING = 20
# A kink bends the function by at least a third of the error that it causes.
_ROUGH_SHARE = 0.05


class ParameterCheck(NamedTuple):
    name: str
    passed: bool
    error: float
    """|g - g'| / (|g| + |g'|) over the checked coordinates."""
    checked: int
    set_aside: int
    """Coordinates whose step crosses a kink or a jump, where differences prove nothing."""


class GradientReport(NamedTuple):
    parameters: Sequence[ParameterCheck]

    @property
    def faulty(self) -> list[str]:
        return [check.name for check in self.parameters if not check.passed]

    @property
    def passed(self) -> bool:
        """True if some coordinates could be checked, and no parameter is faulty."""
        return not self.faulty and any(check.checked for check in self.parameters)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return (
            "\n".join(
                f"{name}: {'FAULTY' if not passed else 'ok' if checked else 'not checked'}, error "
                f"{error:.1e} on {checked:,} coordinates, {set_aside:,} set aside"
                for name, passed, error, checked, set_aside in self.parameters
            )
            or "no parameter requires a gradient, so none was checked"
        )


class Probe(NamedTuple):
    epsilon: float
    tolerance: float
    coordinates: int
    random: np.random.Generator

    def check(
        self, name: str, loss: Callable[[], float], values: Floats, gradient: Floats
    ) -> ParameterCheck:
        """Check the `gradient` of `loss`, which must see changes that are made to `values`."""
        centre, pairs, set_aside = loss(), [], 0
        noise = _ROUNDING * np.finfo(float).eps * max(1, abs(centre)) / self.epsilon

        def differences(index: int, step: float) -> tuple[float, float]:
            """Return the slope, and how far it would change over epsilon at this curvature."""
            original = values.flat[index]
            values.flat[index] = original + step
            above = loss()
            values.flat[index] = original - step
            below = loss()
            values.flat[index] = original
            return (above - below) / (2 * step), (
                above - 2 * centre + below
            ) * self.epsilon / step**2

        for index in self._sample(gradient):
            claimed, measured = gradient.flat[index], differences(index, self.epsilon)
            mismatch = abs(claimed - measured[0])
            if mismatch > self.tolerance * (abs(claimed) + abs(measured[0])) + noise:
                # On smooth ground, half the step gives the same slope and the same curvature.
                roughness = np.subtract(measured, differences(index, self.epsilon / 2))
                if np.abs(roughness).max() > _ROUGH_SHARE * mismatch:
                    set_aside += 1
                    continue
            pairs.append((claimed, measured[0]))
        claims, slopes = np.reshape(pairs, (-1, 2)).T
        gap, size = np.linalg.norm(claims - slopes), np.linalg.norm(claims) + np.linalg.norm(slopes)
        passed = gap <= self.tolerance * size + noise * np.sqrt(len(pairs))
        return ParameterCheck(name, bool(passed), float(gap / (size or 1)), len(pairs), set_aside)

    def _sample(self, gradient: Floats) -> Integers:
        """Take half where the gradient is not zero, as in a sparse one few others would be."""
        if gradient.size <= self.coordinates:
            return np.arange(gradient.size)
        moving, half = np.flatnonzero(gradient), self.coordinates // 2
        taken = self.random.choice(moving, min(half, len(moving)), replace=False)
        anywhere = self.random.choice(gradient.size, self.coordinates - len(taken), replace=False)
        return np.union1d(taken, anywhere)


def by_name(arrays: object) -> dict[str, Floats]:
    """Name an array, or the arrays in a list or a mapping."""
    if isinstance(arrays, Mapping):
        return {str(name): array for name, array in arrays.items()}
    if isinstance(arrays, list | tuple) and any(map(np.ndim, arrays)):
        return {f"parameters[{index}]": array for index, array in enumerate(arrays)}
    return {"parameters": np.asarray(arrays)}


def check_function(
    function: Callable[..., float], gradient: object, parameters: object, probe: Probe
) -> GradientReport:
    """Check a user's function. It is given float64 copies, in the form of `parameters`."""
    named = {name: np.array(values, float) for name, values in by_name(parameters).items()}
    copies: object = named.get("parameters", list(named.values()))
    if isinstance(parameters, Mapping):
        copies = dict(zip(parameters, named.values(), strict=True))
    state = np.random.get_state()  # noqa: NPY002

    def frozen(call: Callable[..., float]) -> float:
        np.random.set_state(state)  # noqa: NPY002
        return call(copies)

    def loss() -> float:
        value = np.asarray(frozen(function))
        if value.size != 1 or value.dtype.kind not in "fiu":
            what = f"an array of shape {value.shape}" if value.size != 1 else repr(value.item())
            raise InputError(f"the function must return one number, but it returned {what}.")
        if not np.isfinite(value) or (value.dtype.kind == "f" and value.itemsize < 8):
            what = f"{value.item()} as {value.dtype}".replace("nan", "NaN")
            raise InputError(f"the function must return a finite float64, but it returned {what}.")
        return float(value.item())

    if loss() != loss():
        raise InputError(
            "the function gives two values for the same parameters. Fix its random draws, such "
            "as dropout's mask, and do not let it change the parameters."
        )
    slopes = by_name(frozen(gradient) if callable(gradient) else gradient)
    for name, values in named.items():
        if name not in slopes:
            raise InputError(f"the gradient has no {name}; it has {', '.join(slopes)}.")
        slopes[name] = np.array(slopes[name], float)
        if slopes[name].shape != values.shape:
            raise InputError(
                f"the gradient of {name} has the shape {slopes[name].shape}, not {values.shape}."
            )
        if not np.isfinite(slopes[name]).all():
            raise InputError(f"the gradient of {name} has NaN or infinite values.")
    return GradientReport([probe.check(name, loss, named[name], slopes[name]) for name in named])
