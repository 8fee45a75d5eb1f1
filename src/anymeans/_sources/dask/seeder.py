"""k-means++ across shards."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.arrays import Array
from .shard import Shard


class SpreadSeeder:
    """See `Seeder`. `each(function, *args)` lists `function(shard, *args)` for the shards at `starts`."""

    def __init__(self, each: Callable[..., list[Any]], starts: np.ndarray, number: int) -> None:
        self._each, self._starts, self._number = each, starts, number
        self._centers: list[Array] = []

    @cached_property
    def _masses(self) -> np.ndarray:
        return np.array(self._each(_mass, self._number, self._centers))

    def mass(self) -> float:
        return float(self._masses.sum())

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        running = np.cumsum([0, *self._masses])
        targets = np.minimum(fractions * running[-1], np.nextafter(running[-1], 0))
        owners = np.searchsorted(running, targets, side="right") - 1
        within = np.minimum((targets - running[owners]) / self._masses[owners], np.nextafter(1, 0))
        return np.sum(self._each(_draw, self._number, self._centers, self._starts[owners], within), axis=0)

    def costs(self, rows: np.ndarray) -> np.ndarray:
        owners = self._starts[np.searchsorted(self._starts, rows, side="right") - 1]
        return np.sum(self._each(_costs, self._number, self._centers, owners, rows), axis=0)

    def gains(self, candidates: Array, places: np.ndarray | None = None) -> np.ndarray:
        return np.sum(self._each(_gains, self._number, self._centers, candidates), axis=0)

    def add(self, candidates: Array, index: int) -> None:
        # The shards catch up in the next call, which saves a round trip.
        self._centers = [*self._centers, candidates[index : index + 1, :]]
        self.__dict__.pop("_masses", None)


def _mass(shard: Shard, number: int, centers: list[Array]) -> float:
    return shard.seeder(number, centers).mass()


def _draw(shard: Shard, number: int, centers: list[Array], owners: np.ndarray, within: np.ndarray) -> Array:
    rows, here = np.zeros(len(owners), np.int64), owners == shard.start
    if here.any():
        rows[here] = shard.start + shard.seeder(number, centers).draw(within[here])
    return rows


def _costs(shard: Shard, number: int, centers: list[Array], owners: np.ndarray, rows: np.ndarray) -> Array:
    costs, here = np.zeros(len(rows)), owners == shard.start
    if here.any():
        costs[here] = shard.seeder(number, centers).costs(rows[here] - shard.start)
    return costs


def _gains(shard: Shard, number: int, centers: list[Array], candidates: Array) -> np.ndarray:
    return shard.seeder(number, centers).gains(candidates)
