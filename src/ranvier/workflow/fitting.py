"""`fit`: from data to a model file, its report and its test figures."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ranvier.data.dataset import Part
from ranvier.data.sources import load_data, scoring_rows
from ranvier.errors import InputError
from ranvier.files import check_writable
from ranvier.metrics import figures
from ranvier.networks.estimators import NeuralClassifier, SpikingClassifier
from ranvier.networks.scaling import sample_rows
from ranvier.networks.training import Progress
from ranvier.options import options_of
from ranvier.report import network as sections
from ranvier.report.page import Page, Section
from ranvier.report.scores import accuracy_verdict, confusion_section
from ranvier.splits import hold_out
from ranvier.workflow.scoring import labelled, predictions_of
from ranvier.workflow.settings import DEFAULT_SEED, MODEL_OPTIONS, FitOptions, parse_options

_NETWORKS: dict[str, Any] = {"spiking": SpikingClassifier, "neural": NeuralClassifier}
_WATCHED_ROWS = {"training": 2_000, "test": 10_000}


class Fitted(NamedTuple):
    verdict: list[str]
    summary: dict[str, Any]


def output_paths(data: str, out: Path | None, *, force: bool) -> tuple[Path, Path]:
    """Return where the model and its report go."""
    source = Path(data).resolve()
    model = out or Path(f"{source.name if source.is_dir() else source.stem}.ranvier")
    check_writable(model, force=force)
    report = model.with_suffix(".html")
    if report == model or model.resolve() == source:
        raise InputError(f"`out` names the model file, such as {model.with_suffix('.ranvier')}.")
    check_writable(report, force=force)
    return model, report


def split(
    data: str, test: str | None, test_size: float, seed: int | None
) -> tuple[Part, Part | None]:
    """Test on `test`, else on the data's own test part, else on rows held out."""
    train, own_test = load_data(data)
    if train is None:
        raise InputError(f"{data} has only a test part, so there is nothing to train on.")
    labels = labelled(train, data)
    if testing := scoring_rows(test) if test else own_test:
        labelled(testing, test or f"the test part of {data}")
        return train, testing
    if not test_size:
        return train, None
    kept, held = hold_out(labels, test_size, seed)
    return train.take(kept), train.take(held)


def fit(
    data: str,
    typed: Mapping[str, str],
    *,
    test: str | None,
    out: Path | None,
    force: bool,
    progress: Callable[[float, float, str], None],
) -> Fitted:
    """Mistakes in the `typed` options, or in `out`, are found before training."""
    own = {name: text for name, text in typed.items() if name in options_of(FitOptions)}
    model_options = {name: text for name, text in typed.items() if name not in own}
    options = FitOptions(**parse_options(FitOptions, own, "fit"))
    kind = "spiking" if options.model == "auto" else options.model
    given = parse_options(MODEL_OPTIONS[kind], model_options, f"a {kind} network")
    model = _NETWORKS[kind](**{"random_state": DEFAULT_SEED} | given)
    model_path, report_path = output_paths(data, out, force=force)
    train, testing = split(data, test, options.test_size, model.random_state)
    watch = {
        name: [sample_rows(rows, _WATCHED_ROWS[name]) for rows in (part.X, labelled(part, data))]
        for name, part in [("training", train), ("test", testing)]
        if part
    }

    def report_progress(now: Progress) -> None:
        note = f"epoch {now.epochs_done:,.0f} of {now.epochs:,}, loss {now.loss:.4f}"
        progress(now.epochs_done, now.epochs, note)

    start = time.perf_counter()
    model.fit(train.X, labelled(train, data), watch=watch, progress=report_progress)
    seconds = time.perf_counter() - start

    X, y = (testing.X, labelled(testing, data)) if testing else watch["training"]
    predictions, layers = predictions_of(model, X, y), model.score_layers(X, y)
    scores = figures(predictions)
    model.save(model_path)
    verdict = accuracy_verdict(scores) if testing else [
        "No rows were held out, so nothing here shows how it does on new ones.",
        f"It classifies {scores['accuracy']:.2%} of {len(X):,} training rows correctly.",
    ]  # fmt: skip
    verdict.append(
        f"It trained on {len(train.X):,} rows for {model.n_iter_:,} epochs, in {seconds:.1f} s."
    )
    settings = ", ".join(f"{name}={value!r}" for name, value in model.get_params().items())
    Page(
        f"A {kind} network on {Path(data).resolve().name}",
        verdict,
        [
            sections.learning_section(model),
            sections.layers_section(layers, scores["accuracy"], spiking=kind == "spiking"),
            confusion_section(predictions),
            sections.mistakes_section(model, X, predictions),
            *([sections.spikes_section(model, X)] if kind == "spiking" else []),
            Section("Settings", f"{type(model).__name__}({settings})", []),
        ],
    ).save(report_path)
    summary = {
        "model": kind,
        "out": str(model_path),
        "report": str(report_path),
        "training": {"rows": len(train.X), "epochs": model.n_iter_, "seconds": seconds},
        "layers": [layer._asdict() for layer in layers],
        "test": scores if testing else None,
    }
    return Fitted(verdict, summary)
