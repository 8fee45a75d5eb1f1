"""The tuned CPU kernel. Its modules import Numba; docs/kernel.md explains the design."""

SLACK = 32 * 2**20  # bytes, of the fixed part of the memory promise
PULL_BYTES = 10  # a row, for the mask and the pulls of a block with blank rows
