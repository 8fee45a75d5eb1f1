"""Pictures of clusterings, drawn with matplotlib (the `plot` extra) from arrays of any backend.

Each function draws on `ax` if given and on a new figure otherwise, and returns what it drew on.
"""

from .._extras import require

require("matplotlib", "plot")

from ._curves import choose_k, cost, silhouettes  # noqa: E402
from ._profile import profile  # noqa: E402
from ._scatter import clusters, compare  # noqa: E402
from ._steps import animate, steps  # noqa: E402

__all__ = ["animate", "choose_k", "clusters", "compare", "cost", "profile", "silhouettes", "steps"]
