"""Each row's cost to one centre that is named for it."""

from .jit import task
from .rows import Rows, gap, read_rows
from .scratch import Scratch
from .structs import F64, I32, Struct


class OwnCosts(Struct):
    rows: Rows
    tile: int
    labels: I32
    centers: F64  # as the metric sees them, `rows.pitch` apart
    out: F64


@task
def own_costs(job: OwnCosts, scratch: Scratch, index: int) -> None:
    rows = job.rows
    stop = min((index + 1) * job.tile, rows.n)
    for start in range(index * job.tile, stop, rows.batch):
        batch = min(rows.batch, stop - start)
        read_rows(rows, start, scratch.counting, batch, scratch.rows, scratch.blank)
        for i in range(batch):
            cost = gap(rows, scratch.rows + i * rows.pitch, job.centers + job.labels[start + i] * rows.pitch)
            if rows.unit:
                cost = 1.0 if scratch.blank[i] else cost * 0.5
            job.out[start + i] = cost
