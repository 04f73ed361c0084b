"""Fredholm equations of the second kind, by Nyström's method and GMRES."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, gmres

from ..fields import Field, reconstruct
from ..integrals import IntegralOperator, integrate
from ..integrals.problem import Problem, as_batch, as_tol
from ..kernels import Kernel, KernelLike
from ..kernels.snapshot import snapshot
from ..partitions import Partition
from ..runtime.arrays import Array, as_numbers, as_points, frozen
from ..runtime.memory import require_memory
from .errors import ConvergenceError

_MOST_ITERATIONS = 1000
_KRYLOV_NUMBERS = 1 << 26
_LARGEST_GAIN = 1e7  # of the inverse; beyond it, `scale` counts as being at an eigenvalue
_PROBE_TOL = 1e-5
_ROUNDING = 1e-14


class FredholmSolution(Field):
    """The field u(x) = f(x) + scale · Σⱼ ωⱼ κ(x, ξⱼ) uⱼ, whose `values` at the tags are the uⱼ."""

    def __init__(
        self, kernel: Kernel, f: Any, part: Partition, scale: complex, values: Array, tol: float
    ) -> None:
        self._kernel, self._f, self._part, self._scale, self._tol = kernel, f, part, scale, tol
        self._values = frozen(values)

    @property
    def values(self) -> Array:
        """The solution at the tags, shaped like the samples of f."""
        return self._values

    def __call__(self, points: ArrayLike) -> Array:
        """Return the (m,), (m, c) or (batch, m, c) values at (m, d) points."""
        points = as_points(points, dim=self._part.tags.shape[1])
        f = self._f if callable(self._f) or not self._f.ndim else reconstruct(self._f, self._part)
        given = _samples(f, points)
        sums = integrate(self._kernel, self._values, self._part, at=points, tol=self._tol)
        return given + self._scale * sums.reshape(given.shape)


def solve_fredholm(
    kernel: KernelLike,
    f: Callable[[Array], ArrayLike] | ArrayLike,
    part: Partition,
    scale: complex = 1.0,
    tol: float = 1e-8,
) -> FredholmSolution:
    """Return the field u with u(x) - scale · ∫ κ(x, y) u(y) dy = f(x).

    Args:
        f: a function of (n, d) points, a number, or (n,), (n, c) or (batch, n, c) samples at the
            tags, which are reconstructed in between.
        tol: the relative L² error allowed against the exact solution on this partition. It
            covers the fast sums and the iteration; the partition's own error comes on top.

    Raises:
        ConvergenceError: if the iteration fails, or if 1 / scale is an eigenvalue.
    """
    problem, tol = Problem(kernel, part, None), as_tol(tol)
    if as_numbers(scale, "scale").ndim:
        raise ValueError(f"scale must be one number, not an array of shape {np.shape(scale)}")
    f = snapshot(f) if callable(f) and not isinstance(f, Field) else f
    f = f if callable(f) else frozen(as_numbers(f, "f"))
    samples = _samples(f, part.tags)
    batch = as_batch(samples, len(part.tags), "f")
    problem.check_channels(len(batch), batch.shape[2])
    if len(set(shape := problem.expansion.shape)) > 1:
        raise ValueError(f"an integral equation needs a square kernel, not one of shape {shape}")

    system = _System(problem.kernel, part, scale, tol / 10)
    gain = system.gain()
    if gain > 5 and tol:
        system = _System(problem.kernel, part, scale, tol / (2 * gain))
    by_tag = batch.transpose(1, 2, 0)
    columns = by_tag.reshape(system.size, -1).T
    solved = np.column_stack([system.solve(column, tol, gain) for column in columns])
    values = solved.reshape(by_tag.shape).transpose(2, 0, 1).reshape(samples.shape)
    # Where f and the integral nearly cancel, the integral needs the more digits.
    share = np.linalg.norm(values) / (np.linalg.norm(values - samples) or 1.0)
    return FredholmSolution(problem.kernel, f, part, scale, values, tol * min(share, 1) / 2)


def _samples(f: Any, points: Array) -> Array:
    values = as_numbers(f(points) if callable(f) else f, "f")
    return values if values.ndim else np.full(len(points), values)


class _System:
    """I - scale · K on values times the roots of the weights, so that norms are those of L²."""

    def __init__(self, kernel: Kernel, part: Partition, scale: complex, tol: float) -> None:
        self._operator = IntegralOperator(kernel, part, tol=tol if tol > 10 * _ROUNDING else 0.0)
        self._scale, self.size = scale, self._operator.shape[0]
        self._roots = np.sqrt(part.weights).repeat(self.size // len(part.weights))
        self._restart = int(np.clip(_KRYLOV_NUMBERS // self.size, 30, _MOST_ITERATIONS // 2))
        require_memory(
            16.0 * self.size * self._restart, "the Krylov iteration", "use a coarser partition"
        )

    def gain(self) -> float:
        """Estimate the norm of the inverse, and raise if there is none.

        The right-hand side alone would not show an eigenfunction that it is orthogonal to.
        """
        probe = self._integral(np.random.default_rng(0).standard_normal(self.size))
        if not probe.any():
            return 1.0
        first = self._iterate(probe, None, _PROBE_TOL * np.linalg.norm(probe))
        gain = np.linalg.norm(first) / np.linalg.norm(probe)
        if gain > 2:  # a step of inverse iteration sharpens the estimate
            second = self._iterate(first, None, 1e-2 * np.linalg.norm(first))
            gain = np.linalg.norm(second) / np.linalg.norm(first)
        if gain > _LARGEST_GAIN:
            raise ConvergenceError(
                f"the equation has no unique solution: 1 / scale = {1 / self._scale:.8g} is an "
                "eigenvalue of the integral operator"
            )
        return max(float(gain), 1.0)

    def solve(self, f: Array, tol: float, gain: float) -> Array:
        """Return u at the tags, to a relative error of `tol`."""
        right = f * self._roots
        solution, size = None, np.linalg.norm(right)
        floor = _ROUNDING * gain * size
        while True:
            solution = self._iterate(right, solution, max(tol * size / (4 * gain), floor))
            if np.linalg.norm(solution) >= size / 2:
                return solution / self._roots
            size = np.linalg.norm(solution)

    def _integral(self, vector: Array) -> Array:
        return self._scale * self._roots * (self._operator @ (vector / self._roots))

    def _iterate(self, right: Array, start: Array | None, residual: Any) -> Array:
        kind = np.result_type(self._operator.dtype, self._scale, right)
        matrix = LinearOperator(self._operator.shape, lambda v: v - self._integral(v), dtype=kind)
        solution, failed = gmres(
            matrix,
            right.astype(kind),
            start,
            rtol=0.0,
            atol=residual,
            restart=self._restart,
            maxiter=_MOST_ITERATIONS // self._restart + 1,
        )
        if failed:
            left = np.linalg.norm(right - matrix @ solution) / np.linalg.norm(right)
            raise ConvergenceError(
                f"GMRES did not converge, and stopped at a relative residual of {left:.1e}: "
                f"1 / scale = {1 / self._scale:.8g} may be at or near an eigenvalue"
            )
        return solution
