"""Each centre's nearest fellows. Only their drift need loosen its rows' bounds: the rest are far anyway.

Exponion (Newling and Fleuret 2016) uses the distances between centres in a like way.
"""

import numpy as np
from numba import float32, int64

from .codes import FAR
from .jit import task
from .limits import panel_floors, probe
from .panels import Panels
from .processor import LANES
from .scratch import STEP, Scratch
from .structs import F32, Struct, aligned
from .team import Team
from .vectors import bits, least, load, lowest_bit, minimum, select, splat, store

_NEAR = 4  # fellows, roughly
_CENTERS_A_TASK = 32


class Neighbours(Struct):
    panels: Panels
    # Four numbers a centre: its own drift; the greatest among its near fellows; and lower limits on the
    # distances to the far ones, and to all.
    records: F32

    def __init__(self, panels: Panels) -> None:
        super().__init__(panels=panels, records=aligned(4 * panels.k, np.float32))

    def survey(self, team: Team[Scratch]) -> None:
        k = self.panels.k
        cycles = k * (k / LANES * (self.panels.codes.width + 20) + 400)
        team.run(_survey, self, -(-k // _CENTERS_A_TASK), cycles)


@task
def _survey(job: Neighbours, scratch: Scratch, index: int) -> None:
    panels, floors = job.panels, scratch.bounds
    for j in range(index * _CENTERS_A_TASK, min((index + 1) * _CENTERS_A_TASK, panels.k)):
        code = probe(panels, scratch, panels.centers, j, floors)
        for slot in range(0, (panels.k + STEP - 1) & -STEP, LANES):
            centers, found = (
                load(panels.order + slot, LANES),
                panel_floors(panels, slot, floors + slot, code, 0),
            )
            store(floors + slot, select((centers >= 0) & (centers != j), found, FAR))

        lowest = splat(FAR, float32, STEP)
        for slot in range(0, panels.k, STEP):
            lowest = minimum(lowest, load(floors + slot, STEP))
        nearest = edge = least(lowest)
        for _ in range(_NEAR):
            edge = least(select(lowest > edge, lowest, FAR))

        drift = float32(0)
        for slot in range(0, panels.k, STEP):
            near = bits(load(floors + slot, STEP) < edge)
            while near:
                drift = max(drift, panels.drift[int64(panels.order[slot + lowest_bit(near)])])
                near &= near - 1
        record = job.records + 4 * j
        record[0], record[1], record[2], record[3] = panels.drift[j], drift, edge, nearest
