import json

import pytest

from bench import suites
from bench.__main__ import main
from bench.options import Options
from bench.report import Table

PEERS = ("slow", "fast")


@pytest.fixture
def table():
    table = Table("Example")
    for case, times in {"a": (1, 9, 2), "b": (1, 8, 20)}.items():
        for library, seconds in zip(("ours", *PEERS), times, strict=True):
            table.add(case, library, {"seconds": seconds})
    return table


@pytest.mark.parametrize(
    ("rule", "measured", "status", "short"),
    [
        ({"at_least": 3}, 2, "missed", "a"),
        ({"at_least": 2}, 2, "met", ""),
        ({"at_most": 3}, 8, "missed", "b"),
        ({"at_least": 3, "over": "geometric mean"}, 4, "met", ""),
        ({"at_most": 4, "over": "mean"}, 5, "missed", "b"),
    ],
)
def test_targets_are_held_against_the_fastest_peer(table, rule, measured, status, short):
    table.target("speed-up", table.ratios(PEERS, "ours"), **rule)
    (target,) = table.targets
    assert (target["measured"], target["status"], target["short on"]) == (
        pytest.approx(measured),
        status,
        short,
    )


@pytest.mark.parametrize("crashed", ["ours", "fast"])
def test_a_crash_cannot_meet_a_target(table, crashed):
    for library in ("ours", *PEERS):
        table.add("c", library, {"failed": "boom"} if library == crashed else {"seconds": 1})
    table.target("speed-up", table.ratios(PEERS, "ours"), at_least=1)
    assert table.targets[0]["status"] == "missed"
    assert f"Failed: boom [{crashed}; c]" in table.markdown()


def test_a_skipped_peer_leaves_its_target_unmeasured(table):
    table.add("a", "absent", {"skipped": "install it"})
    table.target("speed-up", table.ratios("absent", "ours"), at_least=1)
    assert table.targets[0]["status"] == "not measured"
    assert "Skipped: install it [absent; a]" in table.markdown()


def test_options_select_cases_and_libraries():
    assert [w.name for w in Options(quick=True).workloads()] == ["points", "noise"]
    assert [w.name for w in Options(quick=True, only=("pixels",)).workloads()] == ["pixels"]
    names = ["anymeans", "anymeans cosine", "anymeans-portable", "faiss"]
    assert Options(libraries=("anymeans",)).pick(names) == names[:2]


@pytest.mark.parametrize("name", suites.names())
def test_every_suite_can_be_run_and_described(name):
    suite = suites.load(name)
    assert callable(suite.run)
    assert suite.__doc__


def test_the_runner_writes_a_table_json_and_a_chart(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    libraries = "anymeans-portable,scikit-learn"  # Neither waits for a compiler.
    assert main(["--quick", "--only", "points", "--libraries", libraries, "--out", str(tmp_path)]) == 0
    (table,) = json.loads((tmp_path / "same-work.json").read_text())["tables"]
    ours, theirs = table["rows"]
    assert ours["cost"] == pytest.approx(theirs["cost"])
    assert table["targets"][-1]["measured"] == ours["seconds"] / theirs["seconds"]
    assert (tmp_path / "same-work.md").read_text(encoding="utf-8") in capsys.readouterr().out
    assert (tmp_path / "same-work.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("argv", "message"), [(["nope"], "no suite named nope"), (["--only", "nope"], "nothing ran")]
)
def test_a_wrong_name_is_refused(argv, message, capsys):
    with pytest.raises(SystemExit):
        main(argv)
    assert message in capsys.readouterr().err
