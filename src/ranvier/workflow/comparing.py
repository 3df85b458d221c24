"""`compare`: from options as typed to models on the same rows, and their page."""

import contextlib
import difflib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import joblib
import numpy as np

from ranvier.analysis.comparison import Comparison, Rows, compare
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
from ranvier.tables.options import TableOptions
from ranvier.workflow.parts import array_parts, table_parts
from ranvier.workflow.settings import FitOptions, Settings, resolve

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
        train, validation, testing = _table_rows(data, test, first)
    else:
        seed = first.estimator().random_state
        train, testing, _, extras = array_parts(data, test, first.fit, seed)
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
    page = sections.page(result, _boundaries(result, *train))
    return page, sections.summary(result)


def _table_rows(data: str, test: str | None, settings: Settings) -> tuple[Rows, Rows, Rows | None]:
    """Return the training, validation and test rows, split as `fit` splits."""
    from ranvier.tables.frames import find_column
    from ranvier.tables.labels import class_places, natural, read_target

    model = settings.estimator()
    train, testing, target = table_parts(model, data, test, settings.fit)
    kept, held = model.split_rows(train, target, _VALIDATION_SIZE)
    classes = read_target(
        natural(train[find_column(target, train.columns, "the target")]), target
    ).classes

    def labelled(frame: Any) -> Rows:
        labels = frame[find_column(target, frame.columns, "the labels")]
        places, unseen = class_places(natural(labels), classes)
        rest = frame.select(column for column in frame if column.name != labels.name)
        return rest.filter(places >= 0), np.array([*classes, *unseen])[places[places >= 0]]

    return (
        labelled(train[kept]),
        labelled(train[held]),
        None if testing is None else labelled(testing),
    )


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
