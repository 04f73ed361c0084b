"""Assembles double integrals of kernels that have a radius, as sparse matrices.

∬ dx dy becomes ∫ dz ∫ dx over the bond z = y - x. One rule over the ball serves the whole mesh,
and for each of its bonds the integral over x is exact, on the overlaps of the cells with their
shifted neighbours. So the sphere cuts no cell, x never meets y, and a linear function feels no
force, however coarse the rule.
"""

import itertools
import math
from typing import Any

import numpy as np
from scipy import sparse

from ..integrals.ball import SIMPLICES
from ..integrals.cut_terms import batches, monomials, paired_values
from ..kernels import KernelError
from ..kernels.expansion import Expansion
from ..mesh import reference_rule
from ..runtime.arrays import Array
from ..runtime.curve import morton_order
from ..runtime.memory import require_memory
from ..runtime.threads import run_in_order, serial_blas
from .bonds import bond_rule
from .overlaps import gram_matrices, overlap_points
from .simplices import simplices_of
from .spaces import Space

_POINTS_AT_ONCE = 1 << 15
_POINTS_PER_JOB = 1 << 21
_OVERLAP_PIECES = {1: 2, 2: 15, 3: 200}  # of a shifted cell, roughly


def short_range_matrix(
    kernel: Expansion, radius: float, space: Space, differences: bool
) -> sparse.csr_matrix:
    """Return ∬ φᵢ(x) κ φⱼ(y), or with `differences` ½ ∬ (φᵢ(y) - φᵢ(x)) κ (φⱼ(y) - φⱼ(x))."""
    from scipy.spatial import cKDTree

    form = _Form(kernel, radius, space, differences)
    mesh = form.cells.mesh
    centres, tree = mesh.centroids, cKDTree(mesh.centroids)
    spans = np.linalg.norm(form.corners - centres[:, None], axis=2).max(axis=1)
    # The larger cell of a pair finds it, which keeps the search short on graded meshes.
    ranks, reach = np.argsort(np.argsort(spans, kind="stable")), radius + 2 * spans
    _require_room(space, kernel, tree, radius + spans)
    order = morton_order(centres)

    def work(job: slice) -> Any:
        cells = order[job]
        lists = tree.query_ball_point(centres[cells], reach[cells], return_sorted=False)
        second = np.fromiter(itertools.chain.from_iterable(lists), np.int64)
        first = np.repeat(cells, list(map(len, lists)))
        gaps = np.linalg.norm(centres[first] - centres[second], axis=1)
        kept = (ranks[second] <= ranks[first]) & (gaps <= radius + spans[first] + spans[second])
        return form.matrix(np.column_stack([first[kept], second[kept]]))

    partial_sums: list[Any] = []

    def collect(matrix: Any) -> None:
        while partial_sums and partial_sums[-1].nnz <= 2 * matrix.nnz:
            matrix = partial_sums.pop() + matrix
        partial_sums.append(matrix)

    points = len(form.bonds) / 2 * _OVERLAP_PIECES[mesh.dim] * len(form.rule)
    with serial_blas:
        run_in_order(work, batches(np.full(len(order), points), _POINTS_PER_JOB), collect)
    total: Any = sum(reversed(partial_sums))
    if not np.isfinite(total.data).all():
        raise KernelError("the kernel is not finite between some points of the mesh")
    return sparse.csr_matrix(total)


def _require_room(space: Space, kernel: Expansion, tree: Any, reach: Array) -> None:
    sample = slice(None, None, len(reach) // 256 + 1)
    near = tree.query_ball_point(tree.data[sample], reach[sample], return_length=True).mean()
    entries = near / len(reach) * space.size**2 / (1 if kernel.shape else space.components)
    require_memory(
        entries * (60 if kernel.is_complex else 40),
        f"a sparse matrix of about {entries:,.0f} entries",
        "use a smaller radius or a coarser mesh",
    )


class _Form:
    """Integrates one form over pairs of cells, each pair standing for both of its orders."""

    def __init__(self, kernel: Expansion, radius: float, space: Space, differences: bool) -> None:
        self.cells = simplices_of(space)
        mesh, dim, degree = self.cells.mesh, space.mesh.dim, self.cells.degree
        self.kernel, self.space, self.differences = kernel, space, differences
        self.corners = mesh.points[mesh.groups[0].nodes]
        slopes = np.linalg.inv(self.corners[:, 1:] - self.corners[:, :1]).mT
        self.slopes = np.concatenate([-slopes.sum(axis=1, keepdims=True), slopes], axis=1).copy()
        power = differences * (1 + space.is_continuous)
        self.bonds, self.weights = bond_rule(kernel, radius, mesh, space.degree, power)

        points, weights = reference_rule(SIMPLICES[dim], 2 * degree + (not kernel.stationary))
        self.rule = np.column_stack([1 - points.sum(axis=1), points, weights / weights.sum()])
        if kernel.stationary:  # one table serves all cells, and equal entries are integrated once
            table = self._channels(0 * self.bonds, self.bonds) * self.weights
            self.table, self.entries = np.unique(table, axis=0, return_inverse=True)

    def matrix(self, pairs: Array) -> Any:
        """Return what the (p, 2) pairs of cells add to the matrix."""
        pairs, moments = self._moments(pairs)
        first, second = pairs.T
        n = self.cells.dofs.shape[1]
        halves = np.where(first == second, 0.5, 1.0)
        moments *= (halves * self.cells.mesh.volumes[first])[:, None, None, None]
        if self.kernel.stationary:
            moments = moments[:, self.entries]
        if self.kernel.is_complex:
            real, imaginary = np.split(moments, 2, axis=1)
            moments = real + 1j * imaginary
        if self.differences:
            cells, places = np.unique(pairs.T, return_inverse=True)
            own = np.concatenate([moments[..., :n, :n], moments[..., n:, n:]])
            gather = sparse.csr_array((np.ones(len(own)), (places.ravel(), np.arange(len(own)))))
            own = (gather @ own.reshape(len(own), -1)).reshape(-1, *own.shape[1:])
            forth, back = -moments[..., :n, n:], -moments[..., n:, :n]
            blocks = [(cells, cells, own)]
        else:
            forth, back = np.split(moments, 2, axis=1)
            forth, back, blocks = forth[..., :n, n:], back[..., n:, :n], []
        blocks += [(first, second, forth), (second, first, back)]
        return self._scatter(*map(np.concatenate, zip(*blocks, strict=True)))

    def _scatter(self, first: Array, second: Array, blocks: Array) -> Any:
        """Add up (p, entries of the kernel, i, j) blocks between the unknowns of two cells."""
        rows, columns = (self.cells.dofs[cells].swapaxes(1, 2) for cells in (first, second))
        if self.kernel.shape:
            count = self.space.components
            rows, columns = rows.repeat(count, axis=1), np.tile(columns, (1, count, 1))
        arrays = np.broadcast_arrays(blocks, rows[:, :, :, None], columns[:, :, None])
        values, i, j = (array.ravel() for array in arrays)
        return sparse.csr_matrix((values, (i, j)), (self.space.size,) * 2)

    def _moments(self, pairs: Array) -> tuple[Array, Array]:
        """Return the pairs that a bond joins, and their products of both cells' functions."""
        dim, degree = self.cells.mesh.dim, self.cells.degree
        room, found = _POINTS_AT_ONCE, []
        stops = np.empty(len(pairs) + 1, np.int64)
        while len(pairs):
            coordinates = np.empty((2 * dim + 2, room + 8))  # the padding avoids cache conflicts
            shares, chosen = np.empty(room), np.empty(room, np.int64)
            geometry = (0,) * dim, self.corners, self.slopes, pairs, self.bonds, self.rule
            done = overlap_points(*geometry, coordinates, shares, chosen, stops)
            joined, count = np.flatnonzero(np.diff(stops[: done + 1])), stops[done]
            ends, linked, pairs = np.append(stops[joined], count), pairs[joined], pairs[done:]
            room *= 1 if done else 2
            if not count:
                continue
            shapes = coordinates
            if degree != 1:
                sides = np.split(coordinates[:, :count], 2)
                shapes = np.concatenate([monomials(side, degree) for side in sides])
            if self.kernel.stationary:
                values = self.table.take(chosen[:count], axis=1)
            else:
                corners = self.corners[np.repeat(linked[:, 0], np.diff(ends))]
                x = np.einsum("vn,nvd->nd", coordinates[: dim + 1, :count], corners)
                values = self._channels(x, x + self.bonds[chosen[:count]])
                values *= self.weights[chosen[:count]]
            values *= shares[:count]
            moments = np.empty((len(linked), len(values), len(shapes), len(shapes)))
            gram_matrices(shapes, values, ends, moments)
            found.append((linked, moments))
        pairs, moments = map(np.concatenate, zip(*found, strict=True))
        _, functions, terms = self.cells.coefficients.shape
        change = np.zeros((len(pairs), 1, 2 * functions, 2 * terms))
        change[:, 0, :functions, :terms] = self.cells.coefficients[pairs[:, 0]]
        change[:, 0, functions:, terms:] = self.cells.coefficients[pairs[:, 1]]
        return pairs, change @ moments @ change.mT

    def _channels(self, x: Array, y: Array) -> Array:
        """Return the real (channels, n) numbers that the form needs of κ(x, y) and κ(y, x)."""
        forth, back = (
            paired_values(self.kernel, a, b[:, None]).reshape(-1, math.prod(self.kernel.shape)).T
            for a, b in ((x, y), (y, x))
        )
        values = (forth + back) / 2 if self.differences else np.concatenate([forth, back])
        parts = [values.real, values.imag] if self.kernel.is_complex else [values]
        return np.ascontiguousarray(np.concatenate(parts))
