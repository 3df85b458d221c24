"""`compare`: from options as typed to models on the same rows, and their page."""

import contextlib
import difflib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import joblib
import numpy as np

from ranvier.analysis.comparison import Comparison, Rows, compare, split_parts
from ranvier.arrays import Floats
from ranvier.data.sources import is_table
from ranvier.errors import InputError
from ranvier.inputs import class_indices
from ranvier.networks.options import SpikingOptions
from ranvier.networks.scaling import sample_rows
from ranvier.options import flag, options_of
from ranvier.report import comparison as sections
from ranvier.report import plots
from ranvier.report.page import Page, Picture
from ranvier.tables.decisions import DECISION_OPTIONS
from ranvier.tables.options import TableOptions
from ranvier.workflow.parts import array_parts, table_parts
from ranvier.workflow.settings import FitOptions, resolve

_MOST_MODELS, _MOST_BOUNDARIES, _DRAWN_ROWS = 1_000, 12, 1_000
_VALIDATION_SIZE = 0.2
_NAMES = {
    flag(name)[2:]: name
    for kind in (FitOptions, SpikingOptions, TableOptions)
    for name in options_of(kind)
    if name != "network"
}


def variants(vary: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return each combination of the varied options, by name."""
    choices: dict[str, list[str]] = {}
    for text in vary:
        word, _, values = text.partition("=")
        word = word.strip().lstrip("-").replace("_", "-").replace("random-state", "seed")
        if word not in _NAMES:
            hints = [
                f" Did you mean {near}?" for near in difflib.get_close_matches(word, _NAMES, 1)
            ]
            raise InputError(f'`vary` names "{word}", which is not an option.{"".join(hints)}')
        if _NAMES[word] in ("target", "test_size", "sheet", "unlabelled", "soft_labels"):
            raise InputError(f"`vary` cannot change {word}: models are compared on the same rows.")
        if _NAMES[word] in DECISION_OPTIONS:
            raise InputError(
                f"`vary` cannot judge {word}, which moves only the threshold. The report of fit "
                "shows the precision and recall that each threshold would give."
            )
        listed = [value.strip() for value in values.split(";" if ";" in values else ",")]
        if not any(listed):
            raise InputError(f"`vary` needs values for {word}, such as init=zeros,he.")
        choices.setdefault(word, []).extend(filter(None, listed))
    if (count := math.prod(map(len, choices.values()))) > _MOST_MODELS:
        raise InputError(f"`vary` gives {count:,} combinations; the limit is {_MOST_MODELS:,}.")
    combinations = (
        dict(zip(choices, own, strict=True)) for own in itertools.product(*choices.values())
    )
    return {
        " ".join(f"{word}={value}" for word, value in own.items()): {
            _NAMES[word]: value for word, value in own.items()
        }
        for own in combinations
    }


@contextlib.contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`cluster` needs Dask: pip install distributed") from None
    with Client(address, timeout=10), joblib.parallel_config("dask"):
        yield


def run(
    data: str,
    typed: Mapping[str, str],
    vary: Sequence[str],
    test: str | None,
    seeds: int,
    progress: Callable[..., None],
) -> tuple[Page, dict[str, Any]]:
    table = is_table(data)
    every = {name: resolve({**typed, **own}, table=table) for name, own in variants(vary).items()}
    first = next(iter(every.values()))
    validation: Rows | float = _VALIDATION_SIZE
    if table:
        model = first.estimator()
        frame, held, target = table_parts(model, data, test, first.fit)
        parts = split_parts(
            model, frame, target, validation, None if held is None else (held, target)
        )
        train, validation, testing = parts["training"], parts["validation"], parts.get("test")
    else:
        seed = first.estimator().random_state
        train, testing, _, extras, _ = array_parts(data, test, first.fit, seed)
        if extras:
            raise InputError("compare takes neither `unlabelled` nor `soft_labels`.")
    result = compare(
        {name: settings.estimator() for name, settings in every.items()},
        *train,
        seeds=seeds,
        validation=validation,
        test=testing,
        n_jobs=first.estimator().n_jobs,
        progress=lambda done, runs: progress(done, runs, f"run {done} of {runs}"),
    )
    return sections.page(result, _boundaries(result, *train)), sections.summary(result)


def _boundaries(result: Comparison, X: Any, y: Any) -> list[Picture]:
    rows = sample_rows(np.arange(len(y)), _DRAWN_ROWS)
    models = {entry.name: run.model for entry in result.entries for run in entry.runs if run.model}
    pictures = (_boundary(name, model, X[rows], y[rows]) for name, model in models.items())
    return list(itertools.islice(filter(None, pictures), _MOST_BOUNDARIES))


def _boundary(name: str, model: Any, X: Any, y: Any) -> Picture | None:
    """Draw a model that reads two numbers."""
    if hasattr(model, "detector_"):
        fields = model.detector_.fields
        if [field.kind for field in fields] != ["number", "number"]:
            return None
        points, axes = model.encode(X), [field.name for field in fields]

        def chances(grid: Floats) -> Any:
            return model.detector_.probabilities(grid, 1)
    elif X.shape[1:] == (2,) and not getattr(model, "temporal", False):
        points, axes, chances = X.astype(float), ["feature 0", "feature 1"], model.predict_proba
    else:
        return None
    return plots.boundary(name, points, class_indices(y, model.classes_), axes, chances)
