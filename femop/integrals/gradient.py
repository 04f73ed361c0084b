"""The gradient of a Riemann sum with respect to the query point."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..kernels import (
    KernelError,
    KernelLike,
    as_kernel,
    mlp_derivative,  # noqa: F401  (registers its rule)
)
from ..kernels.derivative import GradientKernel
from ..partitions import Partition
from ..runtime.arrays import Array
from .problem import Problem
from .riemann import sampled, sums_of


def integrate_gradient(
    kernel: KernelLike,
    values: ArrayLike | Callable[[Array], ArrayLike],
    part: Partition,
    at: ArrayLike | None = None,
    tol: float = 0.0,
    dtype: DTypeLike | None = None,
) -> Array:
    """Return ∇u(x) = Σⱼ ωⱼ ∇ₓκ(x, ξⱼ) v(ξⱼ), for the u and the arguments of `integrate`.

    The result has the shape of `integrate`'s, with a last axis for the d coordinates of x. It is
    the gradient of the sum, so a jump in the kernel, at its radius or elsewhere, adds nothing.
    Where κ has a cone at x = y, as exp(-r) does, that term is 0.
    """
    kernel = as_kernel(kernel)
    if kernel.needs_input:
        raise KernelError("a kernel that reads the input a has no gradient by x alone")
    problem = Problem(GradientKernel(kernel), part, at)
    m, dim = problem.geometry.targets.shape
    shape = kernel.shape(dim, part.tags.shape[1])
    batch, axes = sampled(values, part)
    count, n, channels = batch.shape
    if shape and channels != shape[1]:
        raise ValueError(
            f"the kernel has shape {shape}, so it takes {shape[1]} channels, "
            f"but the values have {channels}"
        )
    inputs = batch if shape else batch.swapaxes(1, 2).reshape(-1, n, 1)
    sums = sums_of(problem, inputs, tol, dtype).reshape(m, count, (shape or [channels])[0], dim)
    if axes == 3:
        return np.ascontiguousarray(sums.swapaxes(0, 1))
    return sums[:, 0] if axes == 2 or shape else sums[:, 0, 0]
