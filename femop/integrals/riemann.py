"""The Riemann sum of a kernel times values."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..kernels import KernelLike
from ..partitions import Partition
from ..runtime.arrays import Array
from ..sums import Request
from .problem import Problem, as_batch, as_tol, precision_for


def integrate(
    kernel: KernelLike,
    values: ArrayLike | Callable[[Array], ArrayLike],
    part: Partition,
    at: ArrayLike | None = None,
    tol: float = 0.0,
    dtype: DTypeLike | None = None,
    *,
    given: tuple[ArrayLike, ArrayLike] | None = None,
    cut_cells: bool = False,
) -> Array:
    """Return u(x) = Σⱼ ωⱼ κ(x, ξⱼ) v(ξⱼ), over the tags ξ and weights ω of `part`.

    If κ is infinite at x = y and `part` has a mesh, the cells near each x are integrated
    accurately instead. On bare points, the term x = y is dropped.

    Args:
        kernel: a `Kernel`, or a NumPy function of one pair of points. A scalar kernel acts on
            each channel alike.
        values: v at the tags, (n,), (n, c) or (batch, n, c), or a function of (n, d) points.
        at: the (m, d) points x; by default the tags.
        tol: the relative 2-norm error allowed against the exact sum, checked on this input.
        dtype: float32 or float64; by default float32 only for float32 values.
        given: for a kernel that reads a neural operator's input, that input at `at` and the tags.
        cut_cells: integrate accurately the cells that the kernel's radius cuts, where the plain
            sum takes each tag as in or out.

    Returns:
        (m,), (m, c_out) or (batch, m, c_out) sums. A matrix kernel always gives a channel axis.
    """
    problem = Problem(kernel, part, at, given, cut_cells)
    batch, axes = sampled(values, part)
    sums = sums_of(problem, batch, tol, dtype)
    if axes == 3:
        return np.ascontiguousarray(sums.swapaxes(0, 1))
    return sums[:, 0] if axes == 2 or problem.expansion.shape else sums[:, 0, 0]


def sampled(values: ArrayLike | Callable[[Array], ArrayLike], part: Partition) -> tuple[Array, int]:
    """Return the (batch, n, c) values at the tags, and the number of axes that they came with."""
    samples = np.asanyarray(values(part.tags) if callable(values) else values)
    if callable(values) and not samples.ndim:
        samples = np.broadcast_to(samples, len(part.tags))
    return as_batch(samples, len(part.tags)), samples.ndim


def sums_of(problem: Problem, batch: Array, tol: float, dtype: DTypeLike | None) -> Array:
    """Return the (m, batch, c_out) sums of (batch, n, c_in) values."""
    problem.check_channels(len(batch), batch.shape[2])
    precision, shape = precision_for(batch, dtype), problem.expansion.shape
    request = Request(as_tol(tol), precision, len(batch) * (1 if shape else batch.shape[2]))
    sums = problem.composed().checked(request, batch.swapaxes(0, 1)).result
    return problem.finished(sums, precision)
