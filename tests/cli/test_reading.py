"""A file as people save it gives the clean file's result, or a message that names the cause."""

import csv
import datetime
import itertools
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from anymeans.cli import _limits, _numbers

FIT = ("-k", 3, "-o", "out.csv")


def numbers(rows):
    return np.array([row[3:] for row in rows[1:]], float)


def assert_clean(summary, shops):
    X = numbers(shops)
    groups = np.digitize(X[:, 0], [25, 55])
    assert summary["sizes"] == [30, 20, 10]
    np.testing.assert_allclose(summary["centers"], [X[groups == g].mean(axis=0) for g in range(3)])


def respell(rows, spell):
    return [rows[0], *([*row[:3], *map(spell, row[3:])] for row in rows[1:])]


def european(cell):
    return f"{float(cell):,}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "saving",
    [{"delimiter": mark} for mark in ",;\t|"]
    + [{"encoding": name} for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")]
    + [{"lineterminator": end} for end in ("\r\n", "\r")]
    + [{"quoting": csv.QUOTE_ALL}],
    ids=str,
)
def test_dialects(cli, shops, saving):
    summary = cli.json("fit", cli.save(shops, **saving), "-k", 3, "-o", "out.txt")
    assert_clean(summary, shops)
    assert summary["columns"] == ["staff", "sales", "größe"]
    assert [row[:-2] for row in cli.rows("out.txt", **saving)] == shops


LAYOUTS = {
    "title": lambda rows: [["Shops, 2024"], [], *rows],
    "padded title": lambda rows: [["Shops", *[""] * 5], [""] * 6, *rows],
    "export details": lambda rows: [["Exported by:", "till"], ["Rows:", "60"], [], *rows],
    "comments": lambda rows: [["# made by", *"abcdefg"], *rows],
    "group names": lambda rows: [["", "", "", "figures", "", ""], *rows],
    "units": lambda rows: [rows[0], ["", "", "", "people", "EUR", "m2"], *rows[1:]],
    "blank rows": lambda rows: [*rows[:9], [], [""] * 6, ["  "], *rows[9:], [], [""] * 6],
    "empty columns": lambda rows: [["", *row, "", ""] for row in rows],
    "no header": lambda rows: rows[1:],
    "total": lambda rows: [*rows, ["", "Total", "", 1, 2, 3]],
    "total in any language": lambda rows: [*rows, ["", "Yhteensä", "", *numbers(rows).sum(axis=0)]],
    "footnote": lambda rows: [*rows, ["Source: the tills"]],
    "spaces": lambda rows: [[f" {cell} " for cell in row] for row in rows],
    "numbered header": lambda rows: [[0, 1, 2], *numbers(rows)],
    "years for a header": lambda rows: [["town", 2019, 2020, 2021], *([r[1], *r[3:]] for r in rows[1:])],
    "exponents": lambda rows: respell(rows, lambda cell: f"{float(cell):.8E}"),
    "thousands": lambda rows: respell(rows, lambda cell: f"{float(cell):,}"),
    "money": lambda rows: respell(rows, lambda cell: f"${float(cell):,}"),
    "decimal comma": lambda rows: respell(rows, lambda cell: cell.replace(".", ",")),
    "thousands points": lambda rows: respell(rows, european),
    "thousands spaces": lambda rows: respell(rows, lambda cell: european(cell).replace(".", "\xa0")),
}


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(cli, shops, layout, delimiter):
    summary = cli.json("fit", cli.save(LAYOUTS[layout](shops), delimiter=delimiter), *FIT)
    assert_clean(summary, shops)
    assert summary["rows"] == 60
    unlabelled = [row for row in cli.rows(delimiter=delimiter) if not row[-2]]
    assert len(unlabelled) == layout.startswith(("units", "total", "footnote"))


def test_another_encoding_keeps_its_bytes_and_can_be_named(cli, shops):
    rows = [["id", "town", "opened", "штат", "sales", "size"], *([r[0], "Тверь", *r[2:]] for r in shops[1:])]
    cli("fit", cli.save(rows, encoding="cp1251"), *FIT)
    assert "--encoding" in cli.notes
    assert [row[:-2] for row in cli.rows(encoding="cp1251")] == rows
    assert "штат" in cli.json("fit", "in.csv", "-k", 3, "--encoding", "cp1251")["columns"]
    assert "--encoding" in cli.refuses("fit", "in.csv", "--encoding", "utf-8")
    assert "--encoding" in cli.refuses("fit", "in.csv", "--encoding", "klingon")


def test_bytes_of_no_known_encoding_are_kept(cli):
    Path("in.csv").write_bytes(b"name,x\n\x81\x8d,1.5\n\xe2\x80\x9d\xa0,2.5\n")
    cli("fit", "in.csv", "-k", 1, "-o", "out.csv")
    assert [row[:2] for row in cli.rows(encoding="latin-1")] == cli.rows("in.csv", "latin-1")


def test_late_surprises(cli):
    rows = [["a", "b", "note"], *([i % 7, i % 5, "x"] for i in range(31_000))]
    for last, saving in ((["1.6", 0, "é"], {}), (["1,6", 0, "é"], {"delimiter": ";"})):
        summary = cli.json("fit", cli.save([*rows, last], **saving), "-k", 1)
        assert summary["centers"][0][0] == pytest.approx(
            (sum(row[0] for row in rows[1:]) + 1.6) / 31_001, 1e-12
        )
    assert "Row 31002 has more cells" in cli.refuses("fit", cli.save([*rows, [1, 2, "x", 4]]), *FIT)
    assert "'1x' in row 31002" in cli.refuses("fit", cli.save([*rows, ["1x", 2, "x"]]), *FIT)


def test_stray_quotes_are_text_and_an_open_one_is_named(cli):
    Path("in.csv").write_text('item,x\n5" disk,1.5\n8" disk,2.5\ntape,9\n')
    cli("fit", "in.csv", *FIT)
    assert [row[0] for row in cli.rows()] == ["item", '5" disk', '8" disk', "tape"]
    Path("in.csv").write_text('item,x\ndisk,1.5\n"tape,2.5\ncard,9\n')
    assert "Line 3" in cli.refuses("fit", "in.csv", "-k", 1)


@pytest.mark.parametrize(
    ("text", "option", "mean"),
    [
        ("a;b\n1,234;1\n2,500;5\n", ["--decimal", ","], 1.867),
        ("a;b\n1,234;1\n2,500;5\n", ["--decimal", "."], 1867),
        ("a;b\n1.234;1\n980;5\n", ["--decimal", ","], 1107),
        ("a\n1,5\n2,7\n", ["--delimiter", ";"], 2.1),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(cli, text, option, mean):
    Path("in.csv").write_text(text)
    assert option[0] in cli.refuses("fit", "in.csv", "-k", 1)
    assert cli.json("fit", "in.csv", "-k", 1, *option)["centers"][0][0] == pytest.approx(mean)


def test_another_column_settles_the_decimal_mark(cli):
    Path("in.csv").write_text("a;b\n1.234;1,5\n2.500;5\n")
    assert cli.json("fit", "in.csv", "-k", 1)["centers"] == [[1867, 3.25]]


def test_header_options(cli):
    name = cli.save([[7, 3], [1, 5], [4, 9], [7, 1]])
    assert cli.json("fit", name, "-k", 1)["rows"] == 4
    assert cli.json("fit", name, "-k", 1, "--header", 2)["columns"] == ["1", "5"]
    assert "empty" in cli.refuses("fit", name, "--header", 9)
    name = cli.save([[0, 1], [1.5, 5.5], [4.5, 9.5]])
    assert cli.json("fit", name, "-k", 1, "--no-header")["rows"] == 3


def test_a_title_over_bare_numbers(cli):
    Path("in.csv").write_text("Readings\n1.5,5\n2.5,7\n")
    assert "--no-header" in cli.refuses("fit", "in.csv", "-k", 1)
    assert cli.json("fit", "in.csv", "-k", 1, "--no-header")["centers"] == [[2, 6]]


def test_savetxt(cli, shops):
    np.savetxt("in.txt", numbers(shops))
    assert_clean(cli.json("fit", "in.txt", "-k", 3), shops)


def test_workbook(cli, shops):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Shops")
    sheet.append(["A title"])
    rows = [shops[0]] + [
        [r[0], r[1], datetime.datetime.fromisoformat(r[2]), int(r[3]), r[4], float(r[5])] for r in shops[1:]
    ]
    for row in rows:
        sheet.append(row)
    book.save("in.xlsx")
    assert_clean(cli.json("fit", "in.xlsx", "-k", 3, "-o", "out.xlsx"), shops)
    assert "--sheet" in cli.notes
    assert [list(row[:-2]) for row in openpyxl.load_workbook("out.xlsx").active.values] == rows
    cli("fit", "in.xlsx", "--sheet", "Shops", *FIT)
    assert [row[:5] for row in cli.rows()] == [row[:5] for row in shops]
    cli("fit", "in.xlsx", "-k", 3, "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").dtypes[:4] == [pl.String, pl.String, pl.Date, pl.Float64]
    assert "Shops" in cli.refuses("fit", "in.xlsx", "--sheet", "Other")


def test_parquet(cli, shops):
    frame = pl.read_csv(cli.save(shops), try_parse_dates=True).with_columns(
        pl.col("town").cast(pl.Categorical),
        pl.col("sales").cast(pl.Decimal(10, 2)),
        open=True,
        tags=pl.lit([1]),
    )
    frame.write_parquet("in.parquet")
    assert_clean(cli.json("fit", "in.parquet", "-k", 3, "-o", "out.parquet"), shops)
    assert pl.read_parquet("out.parquet").drop("cluster", "distance").equals(frame)
    assert "tags" in cli.refuses("fit", "in.parquet", *FIT)
    assert "dates" in cli.refuses("fit", "in.parquet", "--columns", "opened")


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet", "in.npy"])
def test_a_truncated_file(cli, shops, name):
    cli("fit", cli.save(shops), "-k", 3, "-o", name)
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    assert "damaged" in cli.refuses("fit", name).replace("cut short", "damaged")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b"a,b\nx,y\nz,w\n", "a (text)"),
        (bytes(range(256)) * 9, "not CSV"),
    ],
)
def test_nothing_to_cluster(cli, content, cause):
    Path("in.csv").write_bytes(content)
    assert cause in cli.refuses("fit", "in.csv", *FIT)


def test_limits(cli, shops, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save("far.xlsx")
    assert "limit" in cli.refuses("fit", "far.xlsx")
    cli("fit", cli.save(shops), "-k", 3, "-o", "in.parquet")
    for limit, name in itertools.product(["MAX_BYTES", "MAX_CELLS"], ["in.csv", "in.parquet"]):
        with monkeypatch.context() as patch:
            patch.setattr(_limits, limit, 300)
            assert "limit" in cli.refuses("fit", name)


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"])
)
def test_numbers_in_any_style(cents, style):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", style)) for n in cents]
    assert _numbers.decimal_mark(pl.Series(cells))[0] == style[1]
    values, bad = _numbers.parse(pl.Series(cells), style[1])
    assert values.tolist() == [n / 100 for n in cents] and not bad.any()


@given(st.lists(st.text("ab0é表 ,;\t\"'\n\\=#", max_size=8), min_size=6, max_size=6), st.sampled_from(",;\t"))
def test_any_text_comes_back_unchanged(cli, texts, delimiter):
    rows = [["x", "note", "y"], *([f"{i}.5", text, f"{i * i}.25"] for i, text in enumerate(texts))]
    cli("fit", cli.save(rows, delimiter=delimiter), "-k", 2, "--columns", "x,y", "-o", "out.txt")
    assert [row[:-2] for row in cli.rows("out.txt", delimiter=delimiter)] == rows


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#VALUE!"])
def test_a_workbooks_error_is_named_and_kept(cli, shops, error):
    book = openpyxl.Workbook()
    for row in [["staff", "sales", "ratio"], *([int(r[3]), float(r[4]), float(r[5])] for r in shops[1:])]:
        book.active.append(row)
    book.active["C5"], book.active["B9"] = error, "#N/A"
    assert book.active["C5"].data_type == "e"
    book.save("in.xlsx")
    assert f"'{error}' in row 5" in cli.refuses("fit", "in.xlsx", *FIT)
    assert cli.json("fit", "in.xlsx", "-k", 3, "--missing", error, "-o", "out.xlsx")["rows_missing"] == 2
    assert [row[:3] for row in openpyxl.load_workbook("out.xlsx").active.values] == list(book.active.values)
    cli("fit", "in.xlsx", "--exclude", "ratio", *FIT)
    assert (cli.rows()[4][2], cli.rows()[8][1]) == (error, "#N/A")


def test_percentages_beside_bare_numbers_are_not_guessed(cli, shops):
    rows = [["sales", "rate"], *([row[4], f"{row[3]}%"] for row in shops[1:])]
    rows[3][1], rows[4][1] = "0", "-999"
    assert cli.json("fit", cli.save(rows), "-k", 3, "--missing", -999)["rows_missing"] == 1
    rows[4][1] = "0.15"
    assert "'0.15' in row 5" in cli.refuses("fit", cli.save(rows), *FIT)


@pytest.mark.parametrize(
    ("cell", "marker"),
    [("9,999", "9,999"), ("9.999", "9.999"), ("9,999", "9.999"), ("-200", "-200,0"), ("-1e30", "-1e30")],
)
def test_a_marker_is_taken_as_the_file_spells_it(cli, shops, cell, marker):
    rows = [[text.replace(".", ",") for text in row[3:]] for row in shops]
    rows[7][2] = cell
    assert cli.json("fit", cli.save(rows, delimiter=";"), "-k", 3, "--missing", marker)["rows_missing"] == 1


def test_a_marker_in_an_array_gets_a_notice(cli, shops):
    X = np.array([row[3:] for row in shops[1:]], np.float32)
    X[7, 2] = 999999
    np.save("in.npy", X)
    cli("fit", "in.npy", "-k", 3)
    assert "999999 in column3" in cli.notes


def test_readings_below_a_limit_are_not_units(cli, shops):
    shops[1][3:] = ["<1", "<0.5", "<0.1"]
    assert "'<1' in row 2" in cli.refuses("fit", cli.save(shops), *FIT)


def test_a_total_above_the_rows_gets_no_cluster(cli, shops):
    sums = np.array([row[3:] for row in shops[1:]], float).sum(axis=0)
    rows = [shops[0], ["", "All", "", *(f"{value:.2f}" for value in sums)], *shops[1:]]
    assert cli.json("fit", cli.save(rows), *FIT)["sizes"] == [30, 20, 10]
    assert cli.rows()[1] == [*rows[1], "", ""]


def test_codes_that_look_like_numbers_stay_as_written(cli, shops):
    rows = [["staff", "version", "well", "price"]]
    rows += [[row[3], f"1.{i}", f"{i + 1}E{i % 9}", row[4]] for i, row in enumerate(shops[1:])]
    for name in ("out.xlsx", "out.parquet"):
        cli("fit", cli.save(rows), "-k", 3, "--columns", "staff", "-o", name)
    expected = [(row[1], row[2], float(row[3])) for row in rows[1:]]
    assert [row[1:4] for row in openpyxl.load_workbook("out.xlsx").active.values][1:] == expected
    assert pl.read_parquet("out.parquet")[:, 1:4].rows() == expected


def test_formulas_without_results_get_a_notice(cli, shops):
    book = openpyxl.Workbook()
    for row in shops:
        book.active.append(row[3:])
    book.active["C5"] = "=A5*2"
    book.save("in.xlsx")
    cli("fit", "in.xlsx", *FIT)
    assert "in C5 have no saved result" in cli.notes
    with xlsxwriter.Workbook("saved.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(shops):
            sheet.write_row(i, 0, row[3:])
        sheet.write_formula("C5", "=1+1.5", None, 2.5)
    cli("fit", "saved.xlsx", *FIT)
    assert (cli.rows()[4][2], cli.notes) == ("2.5", "")


def test_a_row_that_adds_up_by_chance_is_no_total(cli):
    rows = [["change"], *([value] for value in (2, -3, 4, 1, -5, 3, 2))]
    assert sum(cli.json("fit", cli.save(rows), "-k", 2)["sizes"]) == 7
