"""The manual's examples run, unless they need a download or the user's own file."""

import re
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OFFLINE = re.compile(r"ranvier .*(?<![-\w])(digits|circles)\b")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, ranvier):
    text, names = page.read_text("utf-8"), {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in filter(OFFLINE.match, code.replace("\\\n", "").splitlines()):
            if ".nir" in line and sys.version_info >= (3, 15):
                continue
            finished = ranvier(*shlex.split(line, comments=True)[1:])
            assert finished.status == ("# exits 1" in line), finished.err
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", text):
        content = (page.parent / target).read_bytes().lower()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n".encode() in content
