"""The commands. Each imports its work when it runs, which keeps `--help` quick."""

import importlib
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ranvier.cli.flags import given, takes_fit_options, takes_judging_options, takes_reading_options
from ranvier.cli.output import print_json, progress_bar, say, table_lines
from ranvier.errors import InputError, RanvierError
from ranvier.files import check_writable, replacing

if TYPE_CHECKING:
    from ranvier.report.page import Page

app = typer.Typer(
    help="Train classifiers, and see whether to trust them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Boxed help takes twice as long to appear.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    str,
    typer.Argument(
        help="A table (CSV, TSV, Parquet, xlsx), an .npz file, an IDX or CIFAR folder, a folder "
        "for each class (pictures, WAV, N-MNIST), or one of the names "
        "cifar10, circles, creditcard, digits, fashion-mnist and mnist."
    ),
]
Model = Annotated[Path, typer.Argument(help="A model file that fit wrote.")]
Test = Annotated[str | None, typer.Option(metavar="DATA", help="Rows to test on.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("ranvier"))
        raise typer.Exit


@app.callback()
def _ranvier(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
@takes_fit_options
def fit(
    data: Data,
    test: Test = None,
    out: Annotated[
        Path | None, typer.Option(help="The model file; its report goes beside it, as .html.")
    ] = None,
    force: Force = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the checkpoint of an interrupted run.")
    ] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Train a model, test it, and write it with its report."""
    with progress_bar() as progress:
        from ranvier.workflow import fitting

        verdict, summary = fitting.fit(
            data, given(options), test=test, out=out, force=force, resume=resume, progress=progress
        )
    if json:
        print_json(summary)
    else:
        say([*verdict, f"Wrote {summary['out']} and {summary['report']}."])


@app.command()
@takes_reading_options
def predict(
    model: Model,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(help="A CSV file to write, in place of stdout.")
    ] = None,
    alerts: Annotated[
        bool,
        typer.Option(
            "--alerts", help="Write only the alerts, most likely first, with row numbers."
        ),
    ] = False,
    force: Force = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Write a prediction and its probability for each row, in order."""
    from ranvier.workflow import predicting

    if out and out.suffix.lower() in (".parquet", ".xlsx", ".json", ".gz", ".ranvier"):
        raise InputError(f"predictions are written as CSV, so `out` cannot end in {out.suffix}.")
    if out:
        check_writable(out, force=force)
    batches = predicting.predict(model, data, given(options), alerts=alerts)
    if out:
        with replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            counts = predicting.write_csv(batches, file)
        if json:
            print_json({**counts, "out": str(out)})
        else:
            say([f"Wrote {predicting.written(counts, alerts=alerts)} to {out}."])
    elif json:
        print_json(predicting.as_json(batches))
    else:
        counts = predicting.write_csv(batches, sys.stdout)
        if alerts:
            say([f"Wrote {predicting.written(counts, alerts=True)}."], sys.stderr)


@app.command()
@takes_judging_options
def evaluate(model: Model, data: Data, json: Json = False, **options: Any) -> None:
    """Measure a model on labelled rows."""
    from ranvier.workflow import scoring

    verdict, summary = scoring.evaluate(model, data, given(options))
    if json:
        print_json(summary)
    else:
        say(verdict)


@app.command()
@takes_fit_options
def check(data: Data, test: Test = None, json: Json = False, **options: Any) -> None:
    """Say why a network will not train. Exits 1 if it finds anything."""
    with progress_bar():
        from ranvier.workflow import checking

        lines, summary = checking.check(data, given(options), test)
    if json:
        print_json(summary)
    else:
        say(lines)
    raise typer.Exit(int(bool(summary["findings"])))


@app.command()
@takes_fit_options
def compare(
    data: Data,
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="OPTION=A,B,...",
            help="An option and its values, such as init=zeros,he or hidden=64,128x64. Given "
            "again, every combination runs.",
        ),
    ],
    seeds: Annotated[int, typer.Option(min=2, max=1000, help="Runs of each.")] = 3,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run them on.")
    ] = None,
    test: Test = None,
    out: Annotated[
        Path | None, typer.Option(help="The page to write.", show_default="DATA-compare.html")
    ] = None,
    force: Force = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Train with several values of an option, and rank them on validation rows."""
    from ranvier.workflow.fitting import stem

    check_writable(out := out or Path(f"{stem(data)}-compare.html"), force=force)
    with progress_bar() as progress:
        from ranvier.workflow import comparing

        with comparing.on_cluster(cluster):
            page, summary = comparing.run(data, given(options), vary, test, seeds, progress)
    _publish(page, summary, out, json=json)


@app.command()
def spikes(
    model: Model,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(help="The page to write.", show_default="MODEL-spikes.html")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Describe a spiking model's spikes on some rows, and fit the spike law."""
    check_writable(out := out or model.with_name(f"{model.stem}-spikes.html"), force=force)
    with progress_bar():
        from ranvier.workflow import spiking

        page, summary = spiking.run(model, data)
    _publish(page, summary, out, json=json)


@app.command()
def export(
    model: Model,
    out: Annotated[Path, typer.Option(help="The file to write: M.onnx, or M.nir.")],
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a network as ONNX or, if its spikes are binary, as NIR."""
    check_writable(out, force=force)
    from ranvier.exporting import export
    from ranvier.workflow.loading import load

    usage = export(load(model), out)
    if json:
        print_json({"out": str(out), "usage": usage})
    else:
        say([f"Wrote {out}. {usage}"])


@app.command()
def reproduce(
    study: Annotated[
        Literal["cifar10", "fraud", "initialization", "mnist", "regularization"],
        typer.Argument(help="The published experiment."),
    ],
    data: Annotated[str | None, typer.Option(metavar="PATH", help="Your copy of its data.")] = None,
    seeds: Annotated[
        int, typer.Option(min=2, max=100, help="Runs of each network, for mnist.")
    ] = 5,
    out: Annotated[
        Path | None, typer.Option(help="The page to write.", show_default="reproduce-STUDY.html")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run a published experiment again, and print its figures beside ours."""
    out = out or Path(f"reproduce-{study}.html")
    check_writable(out, force=force)
    with progress_bar() as progress:
        page, summary = importlib.import_module(f"ranvier.studies.{study}").run(
            data, seeds, progress
        )
    _publish(page, summary, out, json=json)


def _publish(page: Page, summary: dict[str, Any], out: Path, *, json: bool) -> None:
    """Write a page, and print its tables and its verdict."""
    from ranvier.report.page import Table

    page.save(out)
    if json:
        print_json(summary | {"report": str(out)})
        return
    for section in page.sections:
        for table in (block for block in section.blocks if isinstance(block, Table)):
            say([section.title, *table_lines(table), ""])
    say([*page.verdict, f"Wrote {out}."])


def run() -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(
                [f"warning: {message}"], sys.stderr
            )
            app(prog_name="ranvier")
    except RanvierError as error:
        message = " ".join(str(error).splitlines())
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except MemoryError:
        message = "there is not enough memory. Use fewer rows, or a smaller model."
    say([f"error: {message}"], sys.stderr)
    sys.exit(2)
