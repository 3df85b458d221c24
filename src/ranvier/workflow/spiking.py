"""`spikes`: a saved model's spikes on some rows."""

from pathlib import Path
from typing import Any

from ranvier.analysis.spikes import spike_statistics
from ranvier.data.sources import is_table, rows_to_predict
from ranvier.errors import InputError
from ranvier.networks.estimators import SpikingClassifier
from ranvier.report import spikes as report
from ranvier.report.page import Page
from ranvier.workflow.loading import load


def run(path: Path, data: str) -> tuple[Page, dict[str, Any]]:
    model = load(path)
    network = model.detector_.network if hasattr(model, "detector_") else model
    if not isinstance(network, SpikingClassifier):
        raise InputError(f"{path} is not a spiking network, so it has no spikes.")
    if network is model:
        X = rows_to_predict(data)
    elif is_table(data):
        import polars as pl

        from ranvier.data.tables import scoring_batches

        frame = pl.concat(
            scoring_batches(data, [field.name for field in model.detector_.inputs], None)
        )
        X = model.detector_.learner.design.apply(
            model.encode(frame), dense=True, scale=network.scale
        )
    else:
        raise InputError(f"{path} was fitted on a table, and {data} is not one.")
    statistics = spike_statistics(network, rows := network.check_rows(X))
    return report.page(network, rows, statistics), report.summary(statistics)
