"""The entries of an integral operator, as a diagonal or as a dense or sparse matrix."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.expansion import mixed
from ..runtime.arrays import Array
from ..runtime.memory import require_memory
from ..runtime.threads import run_ranges, serial_blas
from ..sums.interactions import enumerated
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
        total = self._near()
        for part in self._parts:
            means, charges = (
                sparse.kron(points, sparse.eye_array(channels), "csr")
                for points, channels in zip(_maps(part), self._channels, strict=True)
            )
            total = total + means @ self._within_radius(part) @ charges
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

        def fill(start: int, stop: int) -> None:
            block = paired_values(part.kernel, x[rows[start:stop]], y[columns[start:stop], None])
            values[start:stop] = block.reshape(-1, *self._channels)

        run_ranges(fill, len(rows), _VALUES_AT_ONCE // (4 * math.prod(self._channels)) + 1)
        return values

    def _within_radius(self, part: Part) -> Any:
        """Return the kernel's values between a part's own points."""
        from scipy.spatial import cKDTree

        x, y = part.geometry.targets, part.geometry.sources
        radius = max((term.core.radius or np.inf for term in part.kernel.terms), default=0.0)
        reach, count = radius * (1 + 1e-9), len(x) * len(y) * bool(radius)
        if 0 < radius < np.inf and count:
            tree, few = cKDTree(y), x[:: len(x) // 512 + 1]
            count = int(len(x) * tree.query_ball_point(few, reach, return_length=True).mean())
        size = count * (48 + 3 * (self._kind.itemsize + 8) * math.prod(self._channels))
        require_memory(size, f"a sparse matrix over {count:,} pairs of points", _ADVICE)
        if 0 < radius < np.inf and len(x):
            pairs = cKDTree(x).sparse_distance_matrix(tree, reach, output_type="ndarray")
            order = np.argsort(pairs["i"])
            rows, columns = pairs["i"][order], pairs["j"][order]
        else:
            rows, columns = np.divmod(np.arange(count), len(y))
        offsets = np.searchsorted(rows, np.arange(len(x) + 1))
        shape = len(x) * self._channels[0], len(y) * self._channels[1]
        blocks = self._paired(part, rows, columns)
        return sparse.bsr_array((blocks, columns, offsets), shape, blocksize=self._channels).tocsr()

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
