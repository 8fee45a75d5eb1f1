"""Where results go. Every destination is checked before the work, and all appear together after it."""

import os
import sys
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

from anymeans._store import atomic

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


class Outputs(ExitStack):
    def __init__(self, inputs: Iterable[Path | str | None]) -> None:
        super().__init__()
        self._taken = {_identity(Path(path)): "an input" for path in inputs if path}
        self._files: list[BinaryIO] = []

    def __exit__(self, *error: Any) -> bool | None:
        for file in self._files:
            self.callback(file.flush)  # So that a full disk shows before the first file is replaced.
        return super().__exit__(*error)

    def open(self, option: str, path: Path | None, suffixes: Collection[str] = ()) -> BinaryIO | None:
        if path is None:
            return None
        if str(path) == "-" and "-" in suffixes:
            return sys.stdout.buffer
        if str(path) == "-" or (suffixes and path.suffix.lower() not in suffixes):
            endings = ", ".join(suffix for suffix in suffixes if suffix != "-") or ".npz"
            raise ValueError(f"{option} {path}: give a file name that ends in {endings}.")
        if (identity := _identity(path)) in self._taken:
            raise ValueError(f"{option} {path} would overwrite {self._taken[identity]}. Choose another name.")
        self._taken[identity] = f"the file of {option}"
        self._files.append(self.enter_context(atomic(path)))
        return self._files[-1]


def _identity(path: Path) -> object:
    """The same for every name of one file, links and redirected standard input included."""
    with suppress(OSError):
        status = os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)
