"""The `anymeans` command. Each subcommand loads its libraries only when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from anymeans._extras import require
from anymeans.cli._options import parser
from anymeans.cli._terminal import notice


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status.

    >>> main(["info"])  # doctest: +ELLIPSIS
    anymeans ...
    0
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An ASCII terminal must not lose a finished fit.
    options = parser().parse_args(argv)
    if argv is None:
        _take_over_the_process()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: notice(str(message))
            require(f"anymeans.cli._{options.command}", "cli").run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails too.
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        notice(_explain(error), "error")
        return 1
    return 0


def _take_over_the_process() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Unwinding removes the drafts.
    # Collecting the libraries' objects would take a tenth of a brief run's time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Save the numbers as .npy, which is read block by block, or use a smaller -k."
    return str(error)
