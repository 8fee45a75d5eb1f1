"""Rows on disk: telling that they are, and whether memory could hold them."""

import mmap
from pathlib import Path
from typing import Any


def is_mapped(X: Any) -> bool:
    """Whether X is a view of a file. Its class does not tell: copies keep it, and plain views lose it."""
    while X is not None and not isinstance(X, mmap.mmap):
        X = X.obj if isinstance(X, memoryview) else getattr(X, "base", None)
    return X is not None


def room() -> int:
    """The most bytes of rows that can be expected to stay in memory, or in the file cache: half of it."""
    import psutil

    return min([psutil.virtual_memory().total, *_group_limits()]) // 2


def _group_limits(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> list[int]:
    """What Linux control groups allow this process, file cache included. Containers set them."""
    files: list[Path] = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in ("", "memory"):
            group, limit = Path(name.lstrip("/")), "memory.limit_in_bytes" if controller else "memory.max"
            files += [root / controller / level / limit for level in (group, *group.parents)]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdecimal()]
