"""The entries of an integral operator, as a diagonal or as a dense or sparse matrix."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.expansion import mixed
from ..kernels.mlp_network import Ball
from ..runtime.arrays import Array
from ..runtime.memory import require_memory
from ..runtime.threads import run_ranges, serial_blas
from ..sums.interactions import enumerated
from ..sums.pairs import Block, Pairs
from .cut_terms import paired_values
from .parts import Composition, Correction, Part

_VALUES_AT_ONCE = 1 << 17
_ADVICE = "multiply by the operator instead, which stores no matrix"


class Entries:
    """Evaluates a composition exactly, with each point's channels together."""

    def __init__(self, composition: Composition, is_complex: bool) -> None:
        self._parts, self._corrections = composition.parts, composition.corrections
        self._channels = c_out, c_in = composition.shape or (1, 1)
        self._sizes = m, n = len(composition.geometry.targets), len(composition.geometry.sources)
        self._shape, self._kind = (m * c_out, n * c_in), np.dtype(complex if is_complex else float)

    def dense(self, dtype: Any) -> Array:
        job = "a dense matrix of {:,} × {:,} entries".format(*self._shape)
        require_memory(math.prod(self._shape) * np.dtype(dtype).itemsize, job, _ADVICE)
        matrix = np.empty(self._shape, dtype)
        (c_out, c_in), (m, n) = self._channels, self._sizes
        maps, near = [_maps(part) for part in self._parts], self._near()

        def fill(start: int, stop: int) -> None:
            rows = slice(start * c_out, stop * c_out)
            total = near[rows].toarray()
            for part, (means, charges) in zip(self._parts, maps, strict=True):
                chosen, y = means[start:stop], part.geometry.sources
                used = np.unique(chosen.indices)
                values = part.kernel.values(part.geometry.targets[used], y)
                values = (chosen[:, used] @ values.reshape(len(used), -1)).reshape(
                    -1, len(y), c_out * c_in
                )
                block = charges.T @ values.swapaxes(0, 1).reshape(len(y), -1)
                total += block.reshape(n, -1, c_in).swapaxes(0, 1).reshape(-1, n * c_in)
            matrix[rows] = total

        with serial_blas:
            run_ranges(fill, m, max(_VALUES_AT_ONCE // (n * c_out * c_in), 8))
        return matrix

    def sparse(self) -> Any:
        matrices = [self._near()] if self._corrections or not self._parts else []
        for part in self._parts:
            matrix = self._within_radius(part)
            if part.means is not None:
                means, samples = (
                    sparse.kron(points, sparse.eye_array(channels), "csr")
                    for points, channels in zip(
                        (part.means, part.samples), self._channels, strict=True
                    )
                )
                matrix = means @ matrix @ samples
            matrices.append(matrix)
        total = sum(matrices[1:], matrices[0])
        total.eliminate_zeros()
        total.sort_indices()
        return total

    def diagonal(self) -> Array:
        (c_out, c_in), index = self._channels, np.arange(min(self._shape))
        total = self._near().diagonal()
        for part in self._parts:
            means, charges = _maps(part)
            columns = charges.T.tocsr()
            for start in range(0, len(index), 1 << 12):
                chosen = index[start : start + (1 << 12)]
                first, targets, shares = _expanded(means, chosen // c_out)
                second, sources, weights = _expanded(columns, chosen[first] // c_in)
                owners = chosen[first[second]]
                values = self._paired(part, targets[second], sources)
                values = values[np.arange(len(owners)), owners % c_out, owners % c_in]
                np.add.at(total, owners, values * weights * shares[second])
        return total

    def _paired(self, part: Part, rows: Array, columns: Array) -> Array:
        x, y = part.geometry.targets, part.geometry.sources
        values = np.empty((len(rows), *self._channels), self._kind)
        step = _VALUES_AT_ONCE // (4 * math.prod(self._channels)) + 1
        for start in range(0, len(rows), step):
            some = slice(start, start + step)
            block = paired_values(
                part.kernel, x.take(rows[some], 0), y.take(columns[some], 0)[:, None]
            )
            values[some] = block.reshape(-1, *self._channels)
        return values

    def _within_radius(self, part: Part) -> Any:
        """Return the kernel's values between a part's own points, times the weights."""
        (c_out, c_in), (x, y) = self._channels, (part.geometry.targets, part.geometry.sources)
        radius = max((term.core.radius or np.inf for term in part.kernel.terms), default=0.0)
        if not radius or not len(x):
            return sparse.csr_array((len(x) * c_out, len(y) * c_in), dtype=self._kind)
        pairs = Pairs(part.geometry, Ball(cut=radius * (1 + 1e-9)))
        size = pairs.count * 3 * (self._kind.itemsize + 8) * c_out * c_in
        require_memory(size, f"a sparse matrix over {pairs.count:,.0f} pairs of points", _ADVICE)
        index = np.int32 if len(y) < 2**31 else np.int64

        def rows_of(block: Block) -> tuple[Array, Any]:
            values = self._paired(part, block.targets[block.rows], block.columns)
            values *= block.weights[:, None, None]
            offsets = np.searchsorted(block.rows, np.arange(len(block.targets) + 1))
            arrays = values, block.columns.astype(index), offsets.astype(index)
            shape = len(block.targets) * c_out, len(y) * c_in
            rows = sparse.bsr_array(arrays, shape, blocksize=self._channels).tocsr()
            rows.sort_indices()
            return (block.targets[:, None] * c_out + np.arange(c_out)).ravel(), rows

        found: list[tuple[Array, Any]] = []
        pairs.run(rows_of, found.append, 0)
        places, blocks = zip(*found, strict=True)
        owners, stacked = np.concatenate(places), sparse.vstack(blocks, format="csr")
        if len(owners) == len(x) * c_out:
            return stacked[np.argsort(owners)]
        # A large ball comes in several blocks.
        return sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners))))) @ stacked

    def _near(self) -> Any:
        zero = sparse.csr_array(self._shape, dtype=self._kind)
        return sum(map(self._spelled_out, self._corrections), zero)

    def _spelled_out(self, correction: Correction) -> Any:
        (core, left, right), matrix, order = correction
        (m, n), (c_out, c_in) = self._sizes, core.shape or (1, 1)
        queries = sparse.eye_array(m, format="csc")[:, slice(None) if order is None else order]
        if not core.shape:
            return sparse.kron(queries @ matrix, np.atleast_2d(left), "csr")
        after = sparse.kron(queries, mixed(left, np.eye(c_out)), "csr")
        return after @ matrix @ sparse.kron(sparse.eye_array(n), mixed(np.eye(c_in), right), "csr")


def _maps(part: Part) -> tuple[Any, Any]:
    identity = sparse.eye_array(len(part.geometry.targets), format="csr")
    return identity if part.means is None else part.means, part.charges


def _expanded(matrix: Any, rows: Array) -> tuple[Array, Array, Array]:
    """Return the place in `rows`, the column and the value of each entry in those CSR rows."""
    owners, ranks = enumerated(matrix.indptr[rows + 1] - matrix.indptr[rows])
    places = matrix.indptr[rows][owners] + ranks
    return owners, matrix.indices[places], matrix.data[places]
