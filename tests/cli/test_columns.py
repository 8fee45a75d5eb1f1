"""Which columns are used, and what happens to cells that are not numbers."""

import numpy as np
import pytest

N = 40
RNG = np.random.default_rng(0)
BASE = RNG.normal(size=N).round(3).tolist()
WHOLE = RNG.permutation(500)[:N].tolist()


def table(cli, name, cells):
    return cli.save([["base", name], *zip(BASE, cells, strict=True)])


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("town", ["a", "b"] * 20, "text"),
        ("seen", [f"{i % 28 + 1}.01.2024" for i in range(N)], "dates"),
        ("seen", [f"{i % 28 + 1} Jan 2024" for i in range(N)], "dates"),
        ("seen", [20240101 + i % 28 for i in range(N)], "dates"),
        ("start date", [45000 + n for n in WHOLE], "dates"),
        ("created_at", [1_700_000_000 + n for n in WHOLE], "dates"),
        ("flag", [7] * N, "constant"),
        ("flag", [""] * N, "empty"),
        ("rare", [1.5, 2.5] + ["NA"] * 38, "missing in 95%"),
        ("CustomerID", [n % 9 for n in WHOLE], "identifier"),
        ("invoice no", WHOLE, "identifier"),
        ("x", RNG.permutation(N) + 100, "identifier"),
        ("", range(N), "identifier"),
        ("branch", [f"{n:05}" for n in WHOLE], "leading zeros"),
        ("ticket", [n if i % 4 else f"PC {n}" for i, n in enumerate(WHOLE)], "'PC "),
    ],
)
def test_left_out_with_a_reason(cli, name, cells, reason):
    summary = cli.json("fit", table(cli, name, cells), "-k", 2)
    assert summary["columns"] == ["base"]
    assert reason in summary["left_out"][name or "column2"]
    assert reason in cli("fit", "in.csv", "-k", 2)


@pytest.mark.parametrize(
    "name", ["income", "paid", "humid", "number of visits", "phone calls", "sales to date"]
)
def test_distinct_whole_numbers_are_still_measurements(cli, name):
    cells = [20_000 + 100 * n for n in WHOLE]
    assert cli.json("fit", table(cli, name, cells), "-k", 2)["columns"] == ["base", name]


@pytest.mark.parametrize("cell", ["", " ", "NA", "n/a", "#N/A", "NaN", "null", "None", "-", "?", "***", "."])
def test_a_row_with_a_missing_value_is_kept_without_a_label(cli, cell):
    summary = cli.json("fit", table(cli, "x", [*WHOLE[:5], cell, *WHOLE[6:]]), "-k", 2, "-o", "out.csv")
    assert (summary["rows"], summary["rows_missing"], sum(summary["sizes"])) == (N, 1, N - 1)
    assert "row 7" in cli.notes
    assert [i for i, row in enumerate(cli.rows()) if not row[2]] == [6]
    assert cli.rows()[6][1:] == [cell, "", ""]


@pytest.mark.parametrize("at", [0, 20, N - 1])
@pytest.mark.parametrize("cell", ["12o", "about 5", "#DIV/0!", "inf", "1e999", "1.2.3"])
def test_a_stray_cell_is_named(cli, cell, at):
    name = table(cli, "x", [*WHOLE[:at], cell, *WHOLE[at + 1 :]])
    assert f"'x' has '{cell}' in row {at + 2}" in cli.refuses("fit", name, "-k", 2, "-o", "out.csv")
    assert cli.json("fit", name, "-k", 2, "--missing", cell)["rows_missing"] == 1
    assert cli.json("fit", name, "-k", 2, "--exclude", "x")["columns"] == ["base"]


def test_mixed_currencies_are_named(cli):
    assert "'€5' in row 2" in cli.refuses("fit", table(cli, "x", ["€5", *(f"${n}" for n in WHOLE[1:])]))


@pytest.mark.parametrize("marker", [-200, 999999, -1])
def test_a_marker_gets_a_notice_and_can_be_declared(cli, marker):
    name = table(cli, "x", [marker, f"{marker}.0", *WHOLE[2:]])
    assert cli.json("fit", name, "-k", 2)["rows_missing"] == 0
    assert f"--missing {marker}" in cli.notes
    assert cli.json("fit", name, "-k", 2, "--missing", marker, "--model", "m.npz")["rows_missing"] == 2
    assert cli.json("predict", "m.npz", name)["rows_missing"] == 2


def test_ordinary_extremes_get_no_notice(cli):
    cli("fit", table(cli, "x", [99, 99, 0, 0, *(n % 90 for n in WHOLE[4:])]), "-k", 2)
    assert not cli.notes


def test_day_numbers_get_a_notice(cli):
    cli("fit", table(cli, "joined", [45000 + n for n in WHOLE]), "-k", 2)
    assert "'joined' may be dates" in cli.notes


def test_options_override(cli, shops):
    name = cli.save(shops)
    assert cli.json("fit", name, "-k", 2, "--columns", "SALES, id")["columns"] == ["sales", "id"]
    summary = cli.json("fit", name, "-k", 2, "--exclude", "staff", "--exclude", "town")
    assert summary["columns"] == ["sales", "größe"] and summary["left_out"]["staff"] == "--exclude"
    assert "'profit'" in cli.refuses("fit", name, "--columns", "sales,profit")
    assert "'Köln' in row 2" in cli.refuses("fit", name, "--columns", "town")
    assert "No column" in cli.refuses("fit", name, "--columns", "sales", "--exclude", "sales")


def test_equal_names_and_an_earlier_result_are_kept_apart(cli, shops):
    shops[0][3:5] = "x", "x"
    cli("fit", cli.save(shops), "-k", 3, "-o", "once.csv")
    assert cli.json("fit", "once.csv", "-k", 3, "-o", "out.csv")["columns"] == ["x", "x_2", "größe"]
    assert [row[:-2] for row in cli.rows()] == cli.rows("once.csv")
    assert cli.rows()[0][-2:] == ["cluster_2", "distance_2"]
