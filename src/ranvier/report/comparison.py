"""A comparison in words, as a table and as curves."""

from collections.abc import Sequence
from typing import Any

from ranvier.analysis.comparison import Comparison, Entry
from ranvier.report import plots
from ranvier.report.page import Page, Picture, Section, Table

_MOST_CURVES = 7


def _parts(result: Comparison) -> list[str]:
    return [*result.entries[0].runs[0].scores] if result.entries[0].runs else []


def _outcome(entry: Entry) -> str:
    if entry.diverged:
        return f"diverged in {entry.diverged} of {entry.diverged + len(entry.runs)} runs"
    return {None: "best", True: "within chance of the best", False: "worse"}[entry.within_chance]


def _verdict(result: Comparison) -> list[str]:
    best, *others = result.entries
    if not best.runs:
        return ["Every run diverged. Lower `learning_rate`."]
    if result.tied:
        return [f"None is best: {' and '.join(result.tied)} tie on the validation rows."]
    measure = result.measure.replace("_", " ")
    sentences = [
        f"{best.name} is best on the validation rows: its {measure} is "
        f"{best.scores('validation').mean():.3f}."
    ]
    for outcome, text in [
        (True, "The difference from {} is within chance."),
        (False, "It beats {} by more than chance."),
    ]:
        if names := [entry.name for entry in others if entry.within_chance is outcome]:
            sentences.append(text.format(", ".join(names)))
    return sentences + [f"{e.name} {_outcome(e)}." for e in result.entries if e.diverged]


def page(result: Comparison, boundaries: Sequence[Picture]) -> Page:
    def cell(entry: Entry, part: str) -> str:
        if len(scores := entry.scores(part)) < 2:
            return "".join(f"{score:.3f}" for score in scores)
        return f"{scores.mean():.3f} ± {scores.std(ddof=1):.3f}"

    parts = _parts(result)
    rows = [[e.name, *(cell(e, part) for part in parts), _outcome(e)] for e in result.entries]
    sections = [
        Section(
            f"{result.measure.replace('_', ' ').capitalize()}: mean ± spread over seeds",
            "The spread is a standard deviation. The ranking uses validation rows alone, and "
            "chance is a 95% interval over seeds and rows.",
            [Table(["model", *parts, "outcome"], rows, text_columns=1)],
        )
    ]
    curves = {}
    for entry in result.entries:
        if epochs := min((len(run.losses) for run in entry.runs), default=0):
            curves[entry.name] = range(1, epochs + 1), [run.losses[:epochs] for run in entry.runs]
    if curves:
        picture = plots.curves("Training loss.", dict([*curves.items()][:_MOST_CURVES]), "loss")
        sections.append(Section("Loss curves", "Lines are means, and bands ranges.", [picture]))
    if boundaries:
        text = "Where each class is the likeliest, for the first seed, under training rows."
        sections.append(Section("Decision boundaries", text, boundaries))
    return Page("A comparison", _verdict(result), sections)


def summary(result: Comparison) -> dict[str, Any]:
    """Return what `--json` prints."""

    def scores(entry: Entry, part: str) -> dict[str, Any] | None:
        runs = entry.scores(part)
        return {"mean": float(runs.mean()), "runs": runs.tolist()} if len(runs) else None

    fields = ("name", "diverged", "behind", "margin", "within_chance")
    return {
        "measure": result.measure,
        "best": result.entries[0].name if result.entries[0].runs and not result.tied else None,
        "models": [
            {field: getattr(entry, field) for field in fields}
            | {part: scores(entry, part) for part in _parts(result)}
            for entry in result.entries
        ],
    }
