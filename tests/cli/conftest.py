import csv
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from anymeans.cli import main


@dataclass
class Command:
    """The command, run in this process in an empty folder."""

    capture: pytest.CaptureFixture
    notes: str = ""

    def status(self, *arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        self.out, self.notes = self.capture.readouterr()
        return status

    def __call__(self, *arguments):
        assert self.status(*arguments) == 0, self.notes
        return self.out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def refuses(self, *arguments):
        """The one line of error. No file may have appeared or changed."""
        before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
        assert self.status(*arguments) in (1, 2)
        assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
        (error,) = (line for line in self.notes.splitlines() if not line.startswith("note: "))
        assert error.startswith("error: ") and not self.out
        return error

    @staticmethod
    def save(rows, name="in.csv", encoding="utf-8", **dialect):
        with open(name, "w", newline="", encoding=encoding) as file:
            csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
        return name

    @staticmethod
    def rows(name="out.csv", encoding="utf-8", **dialect):
        with open(name, newline="", encoding=encoding) as file:
            return list(csv.reader(file, **dialect))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def shops():
    """A header and 60 rows of text, in three plain groups of 30, 20 and 10."""
    rng = np.random.default_rng(0)
    rows = [["id", "town", "opened", "staff", "sales", "größe"]]
    for i, group in enumerate(rng.permutation(np.repeat([0, 1, 2], [30, 20, 10]))):
        staff, sales, size = rng.normal([[10, 9000, 2], [40, 2000, 5], [70, 30000, 3]][group], [2, 300, 0.1])
        town = ["Köln", "Saint-Étienne, Loire", 'Vila "Nova"'][i % 3]
        rows.append(
            [f"{i:04}", town, f"2024-03-{i % 28 + 1:02}", f"{staff:.0f}", f"{sales:.2f}", f"{size:.2f}"]
        )
    return rows
