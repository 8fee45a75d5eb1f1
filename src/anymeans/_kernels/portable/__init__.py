"""The kernel made of Array API calls alone: the reference, the fallback, and the tuned kernels' base."""

from .kernel import PortableKernel

__all__ = ["PortableKernel"]
