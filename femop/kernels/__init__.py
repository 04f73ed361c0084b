"""Kernels: the catalogue, and the tracing and compilation of users' own functions."""

from .catalogue import (
    CATALOGUE,
    exponential,
    gaussian,
    helmholtz,
    laplace,
    matern,
    power_law,
    wendland,
    yukawa,
)
from .errors import KernelError
from .factored import FourierKernel as fourier
from .factored import LowRankKernel as low_rank
from .kernel import Kernel, KernelLike, as_kernel
from .mlp_kernel import MLPKernel as mlp
from .mlp_kernel import random_mlp

__all__ = [
    "CATALOGUE",
    "Kernel",
    "KernelError",
    "KernelLike",
    "as_kernel",
    "exponential",
    "fourier",
    "gaussian",
    "helmholtz",
    "laplace",
    "low_rank",
    "matern",
    "mlp",
    "power_law",
    "random_mlp",
    "wendland",
    "yukawa",
]
