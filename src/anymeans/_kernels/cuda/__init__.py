"""The tuned kernel for CuPy arrays, written in Triton. Neither library is imported until it is needed."""

from .device import on_device, why_not
from .kernel import CudaKernel

__all__ = ["CudaKernel", "on_device", "why_not"]
