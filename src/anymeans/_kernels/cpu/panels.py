"""The centres, packed for the filter: a panel holds one centre a lane, and a group is a run of panels."""

import numpy as np
from numba import float32, int8, int32

from .codes import FAR, FLOOR, ROUNDOFF, Codes
from .encoding import code_at, encode
from .jit import task
from .processor import INT8_SPAN, LANES, ROW_BIAS
from .rows import Rows, gap, length, read_rows
from .scratch import Scratch
from .structs import F32, F64, I32, Struct
from .team import Team
from .vectors import convert, load, splat, store, total, view

UNUSED = 3e37  # the squared norm of an empty lane
GROW, SHRINK = 1 + 4 * ROUNDOFF, 1 - 4 * ROUNDOFF  # round a bound outward
_BY_SLOT = ("drift", "group_of", "order", "bias", "factor", "norm", "square", "error")
_BY_GROUP = ("group_drift", "group_error", "group_ratio")


class Panels(Struct):
    codes: Codes
    centers: Rows
    k: int
    groups: int
    size: int  # slots in a group
    index_mask: int  # the low bits of a key, which hold a slot's place in its group
    blur: float  # a key's relative error
    fresh: bool
    least_keys: int  # the addresses of the loops that suit the codes
    row_keys: int
    # By centre.
    exact: F64
    drift: F32  # at least how far it moved when last packed
    group_of: I32
    # By slot.
    order: I32  # the centre, or -1
    words: I32
    bias: I32
    factor: F32
    norm: F32
    square: F32  # added to every key
    error: F32
    # The largest in each group.
    group_drift: F32
    group_error: F32
    group_ratio: F32  # error over norm

    def __init__(self, codes: Codes, centers: Rows, groups: int, order: np.ndarray | None = None) -> None:
        k = centers.n
        size, groups = group_shape(k, groups)
        bits = (size - 1).bit_length()
        super().__init__(codes=codes, centers=centers, k=k, groups=groups, size=size, fresh=True)
        self.kind, self.grouped = codes.kind, order is not None
        self.index_mask, self.blur = (
            2**bits - 1,
            (2 ** (bits + 1) + 48 + 2 * centers.d * codes.floating) * ROUNDOFF,
        )
        slots = -(-k // 16) * 16
        sizes = {"exact": k * centers.pitch, "words": slots * codes.width}
        self.allocate(sizes | dict.fromkeys(_BY_SLOT, slots) | dict.fromkeys(_BY_GROUP, groups))
        self.order[:k], self.order[k:], self.square[k:] = np.arange(k) if order is None else order, -1, UNUSED
        if groups > 1:
            self.group_of[self.order[:k]] = np.arange(k) // size

    def pack(self, team: Team[Scratch], centers: np.ndarray) -> None:
        self.centers.point_at(centers)
        team.run(_pack_group, self, self.groups, self.k * (self.centers.d + 100))
        self.fresh = False


def group_shape(k: int, groups: int) -> tuple[int, int]:
    """The size and number of groups, given the most that are wanted."""
    size = -(-k // (groups * LANES)) * LANES
    return size, -(-k // size)


@task
def _pack_group(panels: Panels, scratch: Scratch, group: int) -> None:
    codes, centers = panels.codes, panels.centers
    code = code_at(scratch.words, scratch.stats, codes.tile)
    first, stop = group * panels.size, min((group + 1) * panels.size, panels.k)
    growth = 1 + 2 * (centers.d + 32) * ROUNDOFF  # covers the rounding of the norms
    span = INT8_SPAN if codes.narrow else 1
    drift, error, ratio = float32(0), float32(0), float32(0)
    for slot in range(first, stop):
        j = panels.order[slot]
        exact = panels.exact + j * centers.pitch
        read_rows(centers, j, scratch.counting, 1, scratch.rows, scratch.blank)
        moved = gap(centers, scratch.rows, exact)
        for f in range(0, centers.d, 8):
            store(exact + f, load(scratch.rows + f, 8))
        panels.drift[j] = min(length(centers, moved) * codes.gain * GROW + FLOOR, FAR) if moved else 0
        if moved or panels.fresh:
            encode(codes, scratch, 0, code)
            words = panels.words + (slot // LANES * LANES * codes.width + slot % LANES * span)
            for w in range(0, codes.width, span):
                words[w * LANES], words[w * LANES + span - 1] = code.words[w], code.words[w + span - 1]
            if codes.narrow:
                excess = splat(0, int32, 16)
                for f in range(0, centers.d, 16):
                    excess += convert(load(view(code.words, int8) + f, 16), int32)
                panels.bias[slot] = -ROW_BIAS * total(excess)
            norm = panels.norm[slot] = code.norm[0]
            panels.factor[slot], panels.error[slot] = -2 * code.scale[0], code.error[0]
            panels.square[slot] = 0 if codes.floating else norm * norm
        drift, error = max(drift, panels.drift[j]), max(error, panels.error[slot])
        ratio = max(ratio, float32(panels.error[slot] * growth / (panels.norm[slot] + FLOOR)))
    panels.group_drift[group], panels.group_error[group], panels.group_ratio[group] = drift, error, ratio
