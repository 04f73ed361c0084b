"""A Riemann sum between finite-element functions: Bᵀ W K W B, for their values B at the tags."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from ..integrals import IntegralOperator
from ..kernels import Kernel
from ..kernels.cores import TracedFunction
from ..kernels.diagonal import Diagonal, diagonal_of
from ..kernels.expansion import Expansion
from ..partitions import Partition
from ..runtime.arrays import Array
from ..runtime.memory import require_memory
from ..runtime.threads import run_in_order, serial_blas
from ..sums.bound import bind
from ..sums.interactions import Interactions

_VALUES_PER_PRODUCT = 3 << 23
_VALUES_PER_TABLE = 1 << 18
_SYMMETRY_SAMPLES = 48


class Projection:
    """The Galerkin matrix that a partition's rule gives.

    `sampling` maps the unknowns to values at the tags, with each tag's components together.
    """

    def __init__(self, kernel: Kernel, part: Partition, sampling: Any, tol: float) -> None:
        self._kernel, self._part, self._tol, self.sampling = kernel, part, tol, sampling
        self._expansion = kernel.expansion(part.tags.shape[1], part.tags.shape[1])
        self._components = sampling.shape[0] // len(part.tags)
        self.weighted = sparse.diags_array(part.weights.repeat(self._components)) @ sampling
        self._is_singular = is_unbounded(self._expansion, part.tags)
        # The correction near a singularity is one-sided, which would spoil a symmetric matrix.
        self._averaged = self._is_singular and is_symmetric(self._expansion, part.tags)

    @functools.cached_property
    def operator(self) -> IntegralOperator:
        return IntegralOperator(self._kernel, self._part, tol=self._tol)

    def multiply(self, block: Array, adjoint: bool = False) -> Array:
        """Return the matrix, or its Hermitian adjoint, times the (unknowns, k) `block`."""
        if not self._averaged:
            return self._one_sided(block, adjoint)
        mirrored = self._one_sided(block.conj(), not adjoint).conj()
        return (self._one_sided(block, adjoint) + mirrored) / 2

    def toarray(self) -> Array:
        """Return the dense matrix."""
        size = self.sampling.shape[1]
        require_memory(
            32.0 * size**2 * (1 + self._expansion.is_complex),
            f"a dense matrix of {size:,} unknowns",
            "use the operator in an iterative solver",
        )
        if not self._is_singular and np.isfinite(matrix := self._from_tables()).all():
            return matrix
        matrix = self._one_sided(np.eye(size), adjoint=False)  # this also explains any NaN
        return (matrix + matrix.T) / 2 if self._averaged else matrix

    def tosparse(self) -> sparse.csr_matrix:
        """Return the nonzero entries."""
        if not all(term.core.radius for term in self._expansion.terms):
            return sparse.csr_matrix(self.toarray())
        entries = self.operator.tosparse()
        if not self._expansion.shape:
            entries = sparse.kron(entries, sparse.eye_array(self._components))
        matrix = self.weighted.T @ (entries @ self.sampling)
        return sparse.csr_matrix((matrix + matrix.T) / 2 if self._averaged else matrix)

    def _one_sided(self, block: Array, adjoint: bool) -> Array:
        operator = self.operator
        before, after = (self.sampling, self.weighted)[:: -1 if adjoint else 1]
        apply = operator.rmatmat if adjoint else operator.matmat
        parts = -(-block.shape[1] * before.shape[0] // _VALUES_PER_PRODUCT)
        results = []
        for columns in np.array_split(block, np.clip(parts, 1, max(block.shape[1], 1)), axis=1):
            values = before @ columns
            sums = apply(values.reshape(operator.shape[1], values.size // operator.shape[1]))
            results.append(after.T @ sums.reshape(values.shape))
        return np.hstack(results)

    def _from_tables(self) -> Array:
        """Project the kernel's values, a few columns at a time, so that each is computed once."""
        tags, count = self._part.tags, self._components
        weighted, size = self.weighted.tocsr(), self.sampling.shape[1]
        gather, table = weighted.T.tocsr(), _Table(self._expansion, tags, count)
        matrix = np.zeros((size, size), complex if self._expansion.is_complex else float)
        step = max(_VALUES_PER_TABLE // (len(tags) * count**2), 16)

        def work(start: int) -> tuple[Array, Array]:
            stop = min(start + step, len(tags))
            rows = weighted[start * count : stop * count]
            touched = np.unique(rows.indices)
            return touched, rows[:, touched].T @ (gather @ table.columns(start, stop)).T

        def add(result: tuple[Array, Array]) -> None:
            matrix[result[0]] += result[1]

        with serial_blas:
            run_in_order(work, range(0, len(tags), step), add)
        return matrix.T


class _Table:
    """The values of a kernel between all tags and some, with `count` components for each."""

    def __init__(self, kernel: Expansion, tags: Array, count: int) -> None:
        self._kernel, self._tags, self._count = kernel, tags, count
        cores = [term.core for term in kernel.terms]
        traced = count == len(cores) == 1 and isinstance(cores[0], TracedFunction)
        self._compiled = bind(cores[0], tags, tags) if traced else None  # type: ignore[arg-type]

    def columns(self, start: int, stop: int) -> Array:
        n, count = len(self._tags), self._count
        if self._compiled:
            groups = np.minimum(np.arange(0, n, 128)[:, None] + [0, 128], n)
            ranges = np.tile([start, stop], (len(groups), 1))
            values = self._compiled.fill(Interactions(groups, np.arange(len(groups) + 1), ranges))
            factor = self._kernel.terms[0].left.item()
            return values.reshape(n, -1) if factor == 1 else values.reshape(n, -1) * factor
        values = self._kernel.values(self._tags, self._tags[start:stop])
        if not self._kernel.shape:
            return np.kron(values, np.eye(count))
        return values.swapaxes(1, 2).reshape(n * count, -1)


def is_unbounded(kernel: Expansion, points: Array) -> bool:
    """Whether the kernel is infinite at x = y."""
    return diagonal_of(kernel, points) is Diagonal.UNBOUNDED


def is_symmetric(kernel: Expansion, points: Array) -> bool:
    """Whether κ(x, y) = κ(y, x)ᵀ, judged by the formula or else on near and far pairs of points."""
    if all(
        getattr(core, "symmetric", False) and np.array_equal(left, left.T)
        for core, left, _ in kernel.terms
    ):
        return True
    sample = points[np.random.default_rng(0).permutation(len(points))[:_SYMMETRY_SAMPLES]]
    near = [np.argsort(np.abs(points - point).sum(axis=1))[1:5] for point in sample[:4]]
    sample = np.concatenate([sample, points[np.concatenate(near)]])
    values = np.nan_to_num(kernel.values(sample, sample), posinf=0, neginf=0)
    mirrored = values.transpose((1, 0, 3, 2)[: values.ndim])
    return bool(np.abs(values - mirrored).max() <= 1e-10 * np.abs(values).max())
