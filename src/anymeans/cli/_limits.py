"""The largest inputs that the command takes. docs/command.md lists them."""

MAX_BYTES = 2**31
MAX_CELLS = 250_000_000
MAX_WORKBOOK_CELLS = 20_000_000
MAX_COLUMNS = 16_384
MAX_PIXELS = 120_000_000
_REMEDY = "Save the numbers as .npy, which has no limit, or split the file."


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"The table is over the limit of {MAX_BYTES / 2**30:g} GiB. {_REMEDY}")


def check_shape(rows: int, columns: int, workbook: bool = False) -> None:
    limit = MAX_WORKBOOK_CELLS if workbook else MAX_CELLS
    if rows * columns > limit or columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {rows:,} rows and {columns:,} columns, over this format's limit of {limit:,} "
            f"cells or {MAX_COLUMNS:,} columns. {_REMEDY}"
        )
