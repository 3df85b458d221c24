"""Ranvier trains classifiers and shows whether to trust them."""

import importlib
from typing import TYPE_CHECKING, Any

from ranvier.errors import DivergenceError, InputError, RanvierError

if TYPE_CHECKING:
    from ranvier.analysis.comparison import compare
    from ranvier.analysis.gradients import check_gradients
    from ranvier.analysis.health import check_health
    from ranvier.analysis.spikes import spike_statistics
    from ranvier.data.sources import load_data
    from ranvier.exporting import export
    from ranvier.networks.estimators import NeuralClassifier, SpikingClassifier
    from ranvier.tables.classifier import TableClassifier
    from ranvier.tables.logistic.estimator import SparseLogistic
    from ranvier.tables.logistic.path import l1_logistic_path
    from ranvier.workflow.loading import load

__all__ = [
    "DivergenceError",
    "InputError",
    "NeuralClassifier",
    "RanvierError",
    "SparseLogistic",
    "SpikingClassifier",
    "TableClassifier",
    "check_gradients",
    "check_health",
    "compare",
    "export",
    "l1_logistic_path",
    "load",
    "load_data",
    "spike_statistics",
]

# These take a second to import, which the command's help must not wait for.
_HOMES = {
    "NeuralClassifier": "networks.estimators",
    "SpikingClassifier": "networks.estimators",
    "SparseLogistic": "tables.logistic.estimator",
    "TableClassifier": "tables.classifier",
    "check_gradients": "analysis.gradients",
    "check_health": "analysis.health",
    "compare": "analysis.comparison",
    "export": "exporting",
    "l1_logistic_path": "tables.logistic.path",
    "load": "workflow.loading",
    "load_data": "data.sources",
    "spike_statistics": "analysis.spikes",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ranvier' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ranvier.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
