"""`fit`: from data to a model file, its report and its test figures."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ranvier.data.sources import is_table
from ranvier.errors import InputError
from ranvier.files import check_writable, replacing
from ranvier.workflow.settings import leave_unless_first, resolve


def stem(data: str) -> str:
    source = Path(data).absolute()
    return source.resolve().name if source.is_dir() else source.stem


def _output_paths(data: str, out: Path | None, *, force: bool, resume: bool) -> list[Path]:
    """Return where the model, its report and its checkpoint go."""
    model = out or Path(f"{stem(data)}.ranvier")
    if model.suffix in (".html", ".checkpoint") or model.resolve() == Path(data).resolve():
        raise InputError("`out` names the model file, such as model.ranvier.")
    check_writable(model, force=True)
    report, checkpoint = model.with_suffix(".html"), model.with_suffix(".checkpoint")
    if resume and model.exists() and not (force or checkpoint.exists()):
        raise InputError(f"{model} exists and has no checkpoint to resume. `force` trains anew.")
    # The run that left the checkpoint was allowed to write these.
    check_writable(model, report, force=force or (resume and checkpoint.exists()))
    return [model, report, checkpoint]


def fit(
    data: str,
    typed: Mapping[str, str],
    *,
    test: str | None,
    out: Path | None,
    force: bool,
    resume: bool,
    progress: Callable[..., None],
) -> tuple[list[str], dict[str, Any]]:
    """Return the verdict and the summary. Mistakes in options or `out` are found first."""
    settings = resolve(typed, table=is_table(data))
    if settings.table is not None:
        leave_unless_first()
    model_path, report_path, checkpoint_path = _output_paths(data, out, force=force, resume=resume)
    checkpoint = None
    if settings.table is None:
        from ranvier.networks.checkpoints import Checkpoint
        from ranvier.workflow import network_job

        if resume or settings.network["random_state"] is not None:
            checkpoint = Checkpoint(checkpoint_path, replaces=force and not resume)
        model, page, summary = network_job.run(data, test, settings, progress, checkpoint)
    else:
        from ranvier.workflow import table_job

        model, page, summary = table_job.run(data, test, settings, progress)
    # Neither replaces an earlier one until both are written.
    with replacing(model_path) as model_part, replacing(report_path) as report_part:
        page._replace(title=f"{page.title} on {Path(data).resolve().name}").save(report_part)
        model.save(model_part)
    if checkpoint:
        checkpoint.path.unlink(missing_ok=True)
    return list(page.verdict), summary | {"out": str(model_path), "report": str(report_path)}
