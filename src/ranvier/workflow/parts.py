"""The rows to train on, and to test on: `test`, else the data's test part, else held out."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ranvier.arrays import Array
from ranvier.data.dataset import Part
from ranvier.data.preparation import Preparation, prepared
from ranvier.data.soft_labels import read_soft_labels
from ranvier.data.sources import is_table, load_data, scoring_rows
from ranvier.errors import InputError
from ranvier.inputs import as_labels
from ranvier.splits import hold_out
from ranvier.workflow.settings import FitOptions

if TYPE_CHECKING:
    import polars as pl

    from ranvier.tables.classifier import TableClassifier

ARRAY_TARGET = "label"


class Rows(NamedTuple):
    X: Any
    y: Array


def labelled(part: Part, source: str) -> Rows:
    if part.y is None:
        raise InputError(f"{source} has no labels.")
    return Rows(part.X, as_labels(part.y, len(part.X)))


class Parts(NamedTuple):
    train: Rows
    test: Rows | None
    preparation: Preparation | None
    """How files were made into rows."""
    extras: dict[str, Any]
    """Further arguments for `fit`."""
    test_files: list[str]
    """Where the test rows came from, within their common folder, if they were files."""


def array_parts(data: str, test: str | None, options: FitOptions, seed: int | None) -> Parts:
    """Files are read once, here, and prepared as the training rows suggest."""
    train, own_test = load_data(data)
    if train is None:
        raise InputError(f"{data} has only a test part, so there is nothing to train on.")
    (X, y), testing, extras = labelled(train, data), None, {}
    kept: Any = slice(None)
    if part := scoring_rows(test) if test else own_test:
        testing = labelled(part, test or f"the test part of {data}")
    elif options.test_size:
        kept, held = hold_out(y, options.test_size, seed)
        testing = Rows(X[held], y[held])
    if options.soft_labels:
        extras["soft_labels"] = read_soft_labels(options.soft_labels, len(y), np.unique(y))[kept]
    X, preparation = prepared(X[kept], None)
    if options.unlabelled:
        first, second = load_data(options.unlabelled)
        extras["X_unlabelled"], _ = prepared((first or second or train).X, preparation)
    files = _short_names(testing.X) if testing and preparation else []
    testing = testing and Rows(prepared(testing.X, preparation)[0], testing.y)
    return Parts(Rows(X, y[kept]), testing, preparation, extras, files)


def _short_names(files: Array) -> list[str]:
    folder = os.path.commonpath([file.parent.resolve() for file in files])
    return [os.path.relpath(file.parent.resolve() / file.name, folder) for file in files]


def as_table(part: Part | Rows) -> pl.DataFrame:
    from ranvier.tables.frames import as_frame, as_series

    return as_frame(part.X).hstack([] if part.y is None else [as_series(part.y, ARRAY_TARGET)])


def table_parts(
    model: TableClassifier, data: str, test: str | None, options: FitOptions
) -> tuple[pl.DataFrame, pl.DataFrame | None, str]:
    """Also return the name of the target."""
    import polars as pl

    from ranvier.data.tables import load_tables, scoring_batches
    from ranvier.tables.frames import quoted

    if is_table(data):
        train, testing, target = load_tables(data, options.target, options.sheet)
        if not target:
            raise InputError(
                f"name the column of labels with `target`: one of {quoted(train.columns, 40)}."
            )
        if test:
            if not is_table(test):
                raise InputError(f"{data} is a table, so {test} must be one too.")
            testing = pl.concat(scoring_batches(test, train.columns, None))
    else:
        rows, test_rows, preparation, *_ = array_parts(
            data, test, replace(options, test_size=0), None
        )
        if preparation:
            raise InputError(f"{data} holds recordings or pictures, which need a network.")
        train, testing, target = (
            as_table(rows),
            as_table(test_rows) if test_rows else None,
            ARRAY_TARGET,
        )
    if testing is None and options.test_size:
        kept, held = model.split_rows(train, target, options.test_size)
        train, testing = train[kept], train[held]
    return train, testing, target
