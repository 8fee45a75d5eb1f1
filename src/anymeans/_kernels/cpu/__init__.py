"""The tuned CPU kernel. Its modules import Numba; docs/kernel.md explains the design."""
