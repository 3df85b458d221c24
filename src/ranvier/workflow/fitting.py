"""`fit`: from data to a model file, its report and its test figures."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ranvier.data.sources import is_table
from ranvier.errors import InputError
from ranvier.files import check_writable
from ranvier.workflow.settings import leave_unless_first, resolve


def stem(data: str) -> str:
    source = Path(data).absolute()
    return source.resolve().name if source.is_dir() else source.stem


def output_paths(data: str, out: Path | None, *, force: bool) -> tuple[Path, Path]:
    """Return where the model and its report go."""
    model = out or Path(f"{stem(data)}.ranvier")
    if model.suffix == ".html" or model.resolve() == Path(data).resolve():
        raise InputError("`out` names the model file, such as model.ranvier.")
    check_writable(model, force=force)
    check_writable(report := model.with_suffix(".html"), force=force)
    return model, report


def fit(
    data: str,
    typed: Mapping[str, str],
    *,
    test: str | None,
    out: Path | None,
    force: bool,
    progress: Callable[..., None],
) -> tuple[list[str], dict[str, Any]]:
    """Return the verdict and the summary. Mistakes in options or `out` are found first."""
    settings = resolve(typed, table=is_table(data))
    if settings.table is not None:
        leave_unless_first()
    model_path, report_path = output_paths(data, out, force=force)
    if settings.table is None:
        from ranvier.workflow.network_job import run
    else:
        from ranvier.workflow.table_job import run
    model, page, summary = run(data, test, settings, progress)
    model.save(model_path)
    page._replace(title=f"{page.title} on {Path(data).resolve().name}").save(report_path)
    return list(page.verdict), summary | {"out": str(model_path), "report": str(report_path)}
