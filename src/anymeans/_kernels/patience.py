"""When compiled code is worth loading. It gives the same bits, so only the time is at stake."""

import hashlib
import math
import os
from functools import cache
from pathlib import Path

# In estimated seconds of portable work: one call that justifies compiling, and the total of many short calls
# that justifies loading from the cache, or compiling.
LONG, _TO_LOAD, _TO_COMPILE = 1.0, 0.15, 20.0
_spent = 0.0


def is_worth_loading(seconds: float, choice: str, loop: str = "search_tiles") -> bool:
    """`loop` names a compiled function that the work cannot do without."""
    global _spent
    if choice == "portable":
        return False
    _spent += math.inf if choice == "tuned" or seconds > LONG else seconds
    return _spent > _TO_COMPILE or (_spent > _TO_LOAD and _was_compiled(loop))


@cache
def source_digest() -> str:
    """Of every kernel source. The names of cached code hold it."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@cache
def _was_compiled(loop: str) -> bool:
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parent)
    return any(folder.glob(f"*/**/*{loop}*{source_digest()}*.nbi"))
