"""Ordering the centres so that a group holds those that the same rows are near. It affects speed only."""

import numpy as np

from .jit import task
from .limits import probe
from .panels import Panels
from .scratch import Scratch
from .structs import F32, Struct
from .team import Team

_MOST_PROBES = 256


class _Probes(Struct):
    panels: Panels
    stride: int  # rows between probes
    slots: int
    keys: F32


@task
def _probe(job: _Probes, scratch: Scratch, index: int) -> None:
    probe(job.panels, scratch, job.panels.codes.rows, index * job.stride, job.keys + index * job.slots)


def shared_order(team: Team[Scratch], panels: Panels, size: int) -> np.ndarray:
    """An order for the centres now in `panels`, to be cut into groups of `size`."""
    n, k, work = panels.codes.rows.n, panels.k, panels.codes.width + 8
    count = min(n, max(16, min(_MOST_PROBES, n * work // 4000, 2**19 // k)))
    keys = np.empty((count, len(panels.order)), np.float32)
    team.run(
        _probe,
        _Probes(panels=panels, stride=n // count, slots=keys.shape[1], keys=keys),
        count,
        count * k * work / 8,
    )
    lags = np.sqrt(np.abs(keys[:, :k]))
    lags -= lags.min(axis=1, keepdims=True)
    # Each probe votes for roughly the nearest tenth of the centres.
    votes = np.exp(-np.minimum(lags / (np.partition(lags, k // 10, axis=1)[:, k // 10, None] + 1e-12), 20))
    return panels.order[np.concatenate(_split(votes.T.copy(), np.arange(k), size))]


def _split(points: np.ndarray, members: np.ndarray, size: int) -> list[np.ndarray]:
    """Halve along the main axis, again and again. BLAS is avoided: its threads would spin on beside ours."""
    if len(members) <= size:
        return [members]
    cloud = points[members]
    cloud -= cloud.mean(axis=0)
    along = np.einsum("ij,j->i", cloud, cloud[0])
    for _ in range(3):
        axis = np.einsum("ij,i->j", cloud, along / (np.abs(along).max() + 1e-30))
        along = np.einsum("ij,j->i", cloud, axis)
    members, half = members[np.argsort(along)], -(-len(members) // size) // 2 * size
    return _split(points, members[:half], size) + _split(points, members[half:], size)
