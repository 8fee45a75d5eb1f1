"""`fit` and `predict`, against plain NumPy."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import anymeans
from anymeans.cli import _fit, _write

COMMAND = [sys.executable, "-m", "anymeans"]


def numbers(rows):
    return np.array([row[3:6] for row in rows[1:]], float)


def distances(X, centers, metric):
    if metric == "cosine":
        return 1 - (X @ centers.T) / np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(centers, axis=1))
    return np.linalg.norm(X[:, None] - centers, 1 if metric == "manhattan" else 2, axis=2)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_labels_distances_and_summary_agree(cli, shops, metric, scale):
    options = ["-k", 5, "--metric", metric, "-o", "out.csv", "--model", "m.npz"] + ["--no-scale"] * (
        not scale
    )
    summary = cli.json("fit", cli.save(shops), *options)
    X, centers = numbers(shops), np.array(summary["centers"])
    if scale:
        X, centers = (X - X.mean(0)) / X.std(0), (centers - X.mean(0)) / X.std(0)
    expected, out = distances(X, centers, metric), pd.read_csv("out.csv")
    assert out.cluster.tolist() == expected.argmin(1).tolist()
    np.testing.assert_allclose(out.distance, expected.min(1), atol=1e-9)
    costs = np.bincount(out.cluster, expected.min(1) ** (2 if metric == "euclidean" else 1))
    np.testing.assert_allclose(summary["cluster_inertia"], costs, rtol=1e-6, atol=1e-12)
    assert summary["inertia"] == pytest.approx(costs.sum())
    assert summary["sizes"] == np.bincount(out.cluster).tolist() == sorted(summary["sizes"], reverse=True)

    cli("predict", "m.npz", "in.csv", "-o", "again.csv")
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()
    for raw in (pd.read_csv("in.csv").iloc[:, ::-1], pl.read_csv("in.csv"), numbers(shops)):
        assert anymeans.load("m.npz").predict(raw).tolist() == out.cluster.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_tied_rows_get_the_label_that_predict_gives(cli, seed):
    np.save("in.npy", np.random.default_rng(seed).integers(0, 5, (200, 2)))
    summary = cli.json("fit", "in.npy", "-k", 6, "--metric", "manhattan", "-o", "out.npy")
    labels = distances(np.load("in.npy"), np.array(summary["centers"]), "manhattan").argmin(1)
    assert np.load("out.npy").tolist() == labels.tolist()
    assert summary["sizes"] == np.bincount(labels).tolist() == sorted(summary["sizes"], reverse=True)


def test_loading_the_kernel_early_changes_nothing(cli, shops, monkeypatch):
    expected, loads = cli.json("fit", cli.save(shops), "-k", 3), []
    monkeypatch.setattr(_fit, "_LARGE", 0)
    monkeypatch.setattr(_fit, "preload", lambda load=_fit.preload: loads.append(load()))
    assert cli.json("fit", "in.csv", "-k", 3)["centers"] == expected["centers"] and loads == [None]


def test_the_summary_says_what_sets_clusters_apart(cli, shops):
    lines = cli("fit", cli.save(shops), "-k", 3).splitlines()
    assert "high sales, high staff" in next(line for line in lines if "16.7%" in line)
    assert cli("fit", "in.csv", "-k", 3).splitlines() == lines


@pytest.mark.parametrize("k", [[], ["-k", "2-6"], ["-k", "2..9"]])
def test_k_is_chosen(cli, shops, k):
    summary = cli.json("fit", cli.save(shops), *k)
    assert summary["sizes"] == [30, 20, 10] and "3" in summary["choice"]["verdict"]


def test_no_clear_clusters(cli):
    np.save("in.npy", np.random.default_rng(0).normal(size=(300, 2)))
    assert cli.json("fit", "in.npy")["k"] == 1
    summary = cli.json("fit", "in.npy", "-k", "3-5")
    assert 3 <= summary["k"] <= 5 and "no clear clusters" in summary["choice"]["verdict"].lower()


def test_weights_act_as_repeated_rows(cli, shops):
    counts = [1 + i % 4 for i in range(60)]
    repeated = [shops[0], *(row for row, n in zip(shops[1:], counts, strict=True) for _ in range(n))]
    expected = cli.json("fit", cli.save(repeated), "-k", 3)
    weighted = [[*row, n] for row, n in zip(shops, ["n", *counts], strict=True)]
    summary = cli.json("fit", cli.save(weighted), "-k", 3, "--weights", "n")
    np.testing.assert_allclose(sorted(summary["centers"]), sorted(expected["centers"]))
    assert summary["inertia"] == pytest.approx(expected["inertia"])
    weighted[4][-1] = -1
    assert "row 5" in cli.refuses("fit", cli.save(weighted), "--weights", "n")


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_extreme_units_change_nothing(cli, shops, size):
    expected = cli.json("fit", cli.save(shops), "-k", 3)
    summary = cli.json("fit", cli.save([["a", "b", "c"], *(numbers(shops) * size)]), "-k", 3)
    assert summary["inertia"] == pytest.approx(expected["inertia"])


def test_arrays_are_not_scaled(cli):
    np.save("in.npy", np.array([[0, 0], [0, 2], [np.nan, 1], [100, 0], [0, 4], [-9, 0]], np.float32))
    np.save("w.npy", [1, 1, 1, 1, 2, 1])
    summary = cli.json("fit", "in.npy", "-k", 2, "--missing", -9, "--weights", "w.npy", "-o", "out.npy")
    assert summary["centers"] == [[0, 2.5], [100, 0]] and summary["rows_missing"] == 2
    assert np.load("out.npy").tolist() == [0, 0, -1, 1, 0, -1]
    cli("fit", "in.npy", "-k", 2, "--metric", "cosine", "-o", "out.csv")
    assert cli.rows()[1][1] == "1.0" and cli.rows()[3] == ["", ""]
    np.save("in.npy", np.array([{}], object))
    assert "plain numbers" in cli.refuses("fit", "in.npy")


def test_predict_matches_columns_by_name(cli, shops):
    cli("fit", cli.save(shops), "-k", 3, "--model", "m.npz", "-o", "fit.csv")
    expected = cli.rows("fit.csv")[1][-2:]
    cli(
        "predict",
        "m.npz",
        cli.save([[name.upper() for name in shops[0][::-1]], shops[1][::-1]]),
        "-o",
        "out.csv",
    )
    assert cli.rows()[1][-2:] == expected
    cli("predict", "m.npz", cli.save([shops[1][3:]]), "-o", "out.csv")
    assert cli.rows()[1][-2:] == expected and "by position" in cli.notes
    cli("predict", "m.npz", cli.save([shops[0], [*shops[1][:5], ""]]), "-o", "out.csv")
    assert cli.rows()[1][-2:] == ["", ""]
    assert "'sales', 'größe'" in cli.refuses("predict", "m.npz", cli.save([row[:4] for row in shops]))
    assert "not an anymeans model" in cli.refuses("predict", "in.csv", "m.npz")


def test_predict_with_a_model_from_python(cli, shops):
    result = anymeans.kmeans(numbers(shops), 3, random_state=0)
    result.save("m.npz")
    cli("predict", "m.npz", cli.save(shops), "-o", "out.npy")
    assert np.load("out.npy").tolist() == result.labels.tolist()
    assert "needs 3 columns" in cli.refuses("predict", "m.npz", cli.save([row[4:] for row in shops]))


def test_init_keeps_the_numbers_when_the_sizes_change(cli, shops):
    before = cli.json("fit", cli.save(shops), "-k", 3, "--model", "m.npz")
    grown = shops + [row for row in shops[1:] if int(row[3]) > 55] * 4
    after = cli.json("fit", cli.save(grown), "--init", "m.npz")
    assert after["sizes"] == [30, 20, 50]
    np.testing.assert_allclose(after["centers"], before["centers"])
    for option in (["-k", 4], ["--no-scale"], ["--metric", "cosine"], ["--columns", "staff"]):
        assert option[0] in cli.refuses("fit", "in.csv", "--init", "m.npz", *option)


def test_text_stays_text(cli, shops, monkeypatch):
    shops[0][4] = "=1+1 $\\frac$ \x1b[2J"
    for row, text in zip(shops[1:], ["=SUM(A1)", "mailto:a", "12345678901234567890", "TRUE"], strict=False):
        row[1] = text
    out = cli("fit", cli.save(shops), "-k", 3, "-o", "out.xlsx", "--plot", "plot.png")
    assert "\x1b" not in out + cli.notes and "\\x1b[2J" in out
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True)
    assert "\\x1b[2J,größe,cluster" in cli("fit", "in.csv", "-k", 3, "-o", "-")
    with Image.open("plot.png") as image:
        assert image.width > 1000
    cells = list(openpyxl.load_workbook("out.xlsx").active.rows)
    assert {cell.data_type for row in cells for cell in row[:3]} == {"s"} == {cells[0][4].data_type}
    assert [[cell.value for cell in row[:5]] for row in cells[1:]] == [
        [*row[:3], int(row[3]), float(row[4])] for row in shops[1:]
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "in.csv"], "overwrite an input"),
        (["-o", "link.csv"], "overwrite an input"),
        (["--model", "hard.csv"], "overwrite an input"),
        (["-o", "a.csv", "--model", "./a.csv"], "overwrite the file of -o"),
        (["-o", "old.csv", "--model", "absent/m.npz"], "absent/m.npz"),
        (["-o", "old.csv", "--model", "."], "not a file"),
        (["-o", "old.csv", "--plot", "plot.doc"], ".png"),
        (["-o", "out.doc"], ".xlsx"),
        (["-o", "old.csv", "-k", 61], "smaller -k"),
        (["-k", "0"], "-k"),
        (["-k", "9-2"], "range"),
        (["--colour"], "--colour"),
    ],
)
def test_a_mistake_leaves_every_file_as_it_was(cli, shops, arguments, cause):
    os.symlink(cli.save(shops), "link.csv")
    os.link("in.csv", "hard.csv")
    Path("old.csv").write_text("last month")
    assert cause in cli.refuses("fit", "in.csv", *arguments)


def test_a_late_failure_leaves_no_output(cli, shops, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", full)
    assert "No space" in cli.refuses("fit", cli.save(shops), "-k", 3, "-o", "out.csv", "--model", "m.npz")
    monkeypatch.setattr(_write, "_SHEET_ROWS", 60)
    assert "worksheet" in cli.refuses("fit", "in.csv", "-o", "out.xlsx")


def test_a_missing_library_names_its_extra(cli, shops, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert ".[cuda12]" in cli.refuses("fit", cli.save(shops), "--device", "cuda")


def test_cuda_gives_the_same_clusters(cli, shops, cupy):
    summary = cli.json("fit", cli.save(shops), "-k", 3, "--device", "cuda", "--model", "m.npz")
    assert (
        summary["sizes"]
        == cli.json("predict", "m.npz", "in.csv", "--device", "cuda")["sizes"]
        == [30, 20, 10]
    )


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_terminated_run_leaves_nothing(cli):
    with subprocess.Popen([*COMMAND, "fit", "-o", "out.csv"], stdin=subprocess.PIPE) as process:
        while not os.listdir() and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.2)  # It now waits for its input.
        process.terminate()
        assert process.wait() == 143
    assert not os.listdir()


def test_pipes_and_light_imports(cli, shops):
    cli("fit", cli.save(shops), "-o", "out.csv")
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*COMMAND, "fit", "-o", "-"], input=Path("in.csv").read_bytes(), capture_output=True, env=env
    )
    assert done.stdout == Path("out.csv").read_bytes() and b"60 rows in 3 clusters" in done.stderr
    assert not any(
        b" %s\n" % name in done.stderr for name in (b"numba", b"sklearn", b"matplotlib", b"pandas")
    )
    done = subprocess.run([*COMMAND, "--help"], capture_output=True, env=env)
    assert b"quantize" in done.stdout and b" numpy\n" not in done.stderr
    with open("in.csv") as file:
        done = subprocess.run([*COMMAND, "fit", "-o", "in.csv"], stdin=file, capture_output=True)
    assert done.returncode == 1 and b"overwrite" in done.stderr
