"""One self-contained HTML page: the verdict in words, then sections of figures and tables."""

import base64
import re
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from ranvier.files import PathLike, replacing
from ranvier.options import with_flags

_OPTION = re.compile(r"(?<![\w-])(--[a-z][a-z0-9-]*|[a-z]+(?:-[a-z]+)+=\S+)")


class Picture(NamedTuple):
    content: bytes
    media_type: str
    caption: str

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.content).decode()}"


class Gallery(NamedTuple):
    """Small pictures side by side."""

    pictures: Sequence[Picture]


class Shaded(NamedTuple):
    """A cell with a `strength` from 0 to 1, drawn as a "bar" or as a "good" or "bad" tint."""

    text: str
    strength: float
    style: str = "bar"

    def __str__(self) -> str:
        return self.text


class Table(NamedTuple):
    """Each row's first cell is its heading. The last `text_columns` hold words, not numbers."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str | Shaded]]
    text_columns: int = 0


class Section(NamedTuple):
    title: str
    text: str
    blocks: Sequence[Picture | Gallery | Table]


class Page(NamedTuple):
    title: str
    verdict: Sequence[str]
    """Plain sentences, the most important first."""
    sections: Sequence[Section]

    def save(self, path: PathLike) -> None:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("ranvier.report", "."),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["flags"] = with_flags
        templates.filters["around_options"] = _OPTION.split
        html = templates.get_template("page.html").render(page=self)
        with replacing(path) as temporary:
            temporary.write_text(html, "utf-8", errors="replace")
