"""What a search leaves for the sums to follow."""

import numpy as np

from .rows import Rows
from .structs import F64, I32, Struct


class Trail(Struct):
    rows: Rows
    tile: int
    labels: I32  # padded to whole tiles
    centers: F64  # (k, pitch)
    moves: I32  # for each tile: old label * MOST_ROWS + row, for the rows that moved
    move_counts: I32

    def make_room(self, tiles: int) -> None:
        self.moves, self.move_counts = np.empty(tiles * self.tile, np.int32), np.zeros(tiles, np.int32)

    def forget(self) -> None:
        self.replace(moves=None)
