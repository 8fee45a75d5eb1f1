"""The command line. Only the standard library loads here, so that `--help` is quick."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

import anymeans
from anymeans.cli._terminal import notice

_EXAMPLES = """examples:
  anymeans fit customers.csv -o labelled.csv --model segments.npz --plot segments.png
  anymeans fit embeddings.npy -k 1024 --metric cosine -o labels.npy
  anymeans predict segments.npz new_customers.csv -o labelled.csv
  anymeans quantize photo.jpg -k 16 -o poster.png"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # argparse takes a marker such as -1e30, -200,0 or -inf for an option.
        self._negative_number_matcher = re.compile(r"(?i)-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        notice(f"{message}. See '{self.prog} --help'.", "error")
        sys.exit(2)


def _whole(low: int, high: int = sys.maxsize) -> Any:
    def convert(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            span = f"from {low} to {high}" if high < sys.maxsize else f"of at least {low}"
            raise argparse.ArgumentTypeError(f"needs a whole number {span}, not '{text}'")
        return int(text)

    return convert


def _number_or_range(text: str) -> int | range:
    match = re.fullmatch(r"(\d{1,12})(?:(?:-|\.\.|:)(\d{1,12}))?", text)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise argparse.ArgumentTypeError(f"needs a number such as 5 or a range such as 2-12, not '{text}'")
    if int(match[2] or 0) - int(match[1]) >= 10_000:
        raise argparse.ArgumentTypeError("a range holds at most 10,000 values")
    return range(int(match[1]), int(match[2]) + 1) if match[2] else int(match[1])


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text.encode(errors="replace")) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"needs one ASCII character, 'tab' or 'space', not '{text}'")
    return text


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        "anymeans",
        description="Fast, exact k-means, from a file to segments.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"anymeans {anymeans.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")

    fit = command("fit", "cluster the rows of a table or array")
    _add_rows(fit)
    add = fit.add_argument
    add("-k", type=_number_or_range, help="a number of clusters, or a range such as 2-12 (default: choose)")
    add("--model", type=Path, metavar="FILE", help="save the model (.npz), for predict and --init")
    add("--plot", type=Path, metavar="FILE", help="draw the clusters (.png, .svg, .pdf, .jpg)")
    add("--init", type=Path, metavar="MODEL", help="start from an earlier model and keep its cluster numbers")
    add("--metric", choices=["euclidean", "cosine", "manhattan"], help="default: euclidean")
    add = fit.add_argument_group("columns").add_argument
    add("--columns", action="append", default=[], metavar="A,B", help="use exactly these")
    add("--exclude", action="append", default=[], metavar="A,B", help="leave these out")
    add("--weights", metavar="COLUMN", help="weigh each row by this column (for an array, a .npy file)")
    add("--no-scale", action="store_true", help="do not standardise a table's columns")

    predict = command("predict", "label new rows with a saved model")
    predict.add_argument("model", type=Path, help="a file from 'fit --model' or Clustering.save")
    _add_rows(predict)
    predict.set_defaults(columns=[], exclude=[], weights=None)

    quantize = command("quantize", "reduce a picture to k colours")
    add = quantize.add_argument
    add("input", type=Path, help="a picture: JPEG, PNG, WebP, TIFF, ...")
    add("-k", type=_whole(1, 256), default=16, help="colours, at most 256 (default: 16)")
    add("-o", "--output", type=Path, metavar="FILE", help="write the picture (.png, .gif, .bmp, .tif)")

    demo = command("demo", "cluster a textbook table and a photo, and draw both")
    demo.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: anymeans-demo.png")

    info = command("info", "show the backends, kernels and threads found here")

    for each in (fit, quantize):
        each.add_argument("--seed", type=_whole(0), default=0, metavar="N", help="default: 0")
    for each in (fit, predict, quantize, info):
        each.add_argument("--json", action="store_true", help="print the summary as JSON")
    return top


def _add_rows(command: argparse.ArgumentParser) -> None:
    """The options of the commands that read rows and label them."""
    add = command.add_argument
    add(
        "input",
        type=Path,
        nargs="?",
        default="-",
        help="CSV, TSV, xlsx, Parquet or .npy; - is standard input",
    )
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="write the rows with their cluster and distance (.csv, .tsv, .xlsx, .parquet; - is standard "
        "output), or the labels alone (.npy)",
    )
    add("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")
    add("--threads", type=_whole(1, 4096), metavar="N", help="default: the cores this process may use")
    add = command.add_argument_group("reading a table (the defaults come from the file)").add_argument
    add("--missing", action="append", default=[], metavar="VALUE", help="a marker such as -200; may repeat")
    add("--header", type=_whole(0), metavar="ROW", help="the row with the column names, counting from 1")
    add("--no-header", dest="header", action="store_const", const=0, help="the first row is data")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="one character, 'tab' or 'space'")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    add("--sheet", metavar="NAME", help="the worksheet to read")
