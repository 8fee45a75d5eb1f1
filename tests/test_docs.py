"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import shlex
import sys
import types
from pathlib import Path

import pytest

from anymeans.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(^ *<!-- not run -->\n)?^( *)```(\w*)\n(.*?)^\2```", re.MULTILINE | re.DOTALL)


def examples(text):
    """The language, first line number and code of each block that is to run."""
    for match in BLOCK.finditer(text):
        excused, indent, language, code = match.groups()
        if not excused and language in ("python", "sh"):
            yield language, text.count("\n", 0, match.start(4)) + 1, re.sub(f"(?m)^{indent}", "", code)


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("anymeans ")]


def test_examples_are_found_as_they_are_written():
    text = "```python\na\n```\n\n<!-- not run -->\n```python\nb\n```\n```text\nc\n```\n  ```sh\n  d\n  ```\n"
    assert list(examples(text)) == [("python", 2, "a\n"), ("sh", 13, "d\n")]
    assert commands("cd x\nanymeans fit 'a b.csv' \\\n  -k 3  # three\n") == [["fit", "a b.csv", "-k", "3"]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    script = types.ModuleType("example")  # importable, so that what a page defines can be pickled
    monkeypatch.setitem(sys.modules, script.__name__, script)
    for language, line, code in examples(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile("\n" * (line - 1) + code, str(page), "exec"), vars(script))
            continue
        for arguments in commands(code):
            try:
                status = main(arguments)
            except SystemExit as stop:
                status = stop.code
            assert not status, f"{page.name}, near line {line}: anymeans {shlex.join(arguments)}"
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
