"""Corrects a Riemann sum in the cells that a kernel's radius cuts."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..kernels.expansion import Expansion
from ..mesh import Mesh, reference_rule
from ..partitions import Partition
from ..runtime.arrays import Array
from ..runtime.memory import require_memory
from ..runtime.threads import run_in_order, serial_blas
from .ball import SIMPLICES, ball_rules, may_touch
from .cut_terms import batches, monomials, paired_values, simplex_nodes

_HIGHEST_FIT = 4
_PAIRS_SEARCHED = 1 << 16
_PAIRS_INTEGRATED = 1 << 11


def cut_correction(kernel: Expansion, part: Partition, at: Array) -> sparse.csr_array:
    """Return the matrix to add to ωⱼ κ(xᵢ, ξⱼ), so that cut cells are integrated accurately.

    Call it as `cut_correction(problem.expansion, part, problem.geometry.targets)`. The result is
    (m, n), or (m·c_out, n·c_in) with each point's channels together, and multiplies the values at
    the tags; the weights are in it. In each cell that is cut, it takes back the tags' terms and
    integrates the kernel over the part within the radius, times the polynomial that fits that
    cell's values. The kernel must be bounded, and its terms without a radius are left alone.
    """
    if part.mesh is None:
        raise ValueError("cut cells need a mesh: use femop.partition(mesh), not bare points")
    radii = sorted({term.core.radius for term in kernel.terms if term.core.radius})
    if not radii:
        raise ValueError("cut cells need a kernel with a radius: use femop.Kernel(f, radius=...)")
    cells = _Cells(part, part.mesh)
    c_out, c_in = kernel.shape or (1, 1)
    total = sparse.csr_array((len(at) * c_out, len(part.tags) * c_in))
    for radius in radii:
        terms = Expansion(kernel.shape, (t for t in kernel.terms if t.core.radius == radius))
        total += _one_radius(terms, radius, cells, at)
    return total


def _is_cut(mesh: Mesh, points: Array, cells: Array, radius: float) -> Array:
    """Return which of the (p,) `cells` count as cut by the spheres around their (p, d) `points`."""
    nodes = simplex_nodes(mesh, "cut cells")[cells]
    corners = (mesh.points[nodes] - points[:, None]) / radius
    return (np.einsum("pvd,pvd->pv", corners, corners).max(axis=1) > 1) & may_touch(corners)


class _Cells:
    """The simplices of a partition, their tags, and the fit of a polynomial to the tags' values."""

    def __init__(self, part: Partition, mesh: Mesh) -> None:
        self.part, self.mesh, self.nodes = part, mesh, simplex_nodes(mesh, "cut cells")
        if part.cells is None:
            self.tags, self.degree, self.fit = self.nodes, 1, np.eye(mesh.dim + 1)
            self.shares = np.full(mesh.dim + 1, 1 / (mesh.dim + 1))
            return
        self.tags = np.arange(len(part.tags)).reshape(len(self.nodes), -1)
        self.degree = min((part.degree or 0) // 2, _HIGHEST_FIT)
        points, weights = reference_rule(SIMPLICES[mesh.dim], part.degree or 0)
        self.shares = weights / weights.sum()
        values = monomials(np.vstack([1 - points.sum(axis=1), points.T]), self.degree)
        self.fit = np.linalg.pinv(values.T * np.sqrt(weights)[:, None]) * np.sqrt(weights)


def _one_radius(kernel: Expansion, radius: float, cells: _Cells, at: Array) -> sparse.csr_array:
    c_out, c_in = kernel.shape or (1, 1)
    jobs = list(_cut_pairs(cells.mesh, at, radius, 60 * cells.tags.shape[1] * c_out * c_in))
    found: list[tuple[Array, Array, Array]] = [(np.empty(0), np.empty(0, int), np.empty(0, int))]

    def work(job: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        queries, chosen = job
        values = _corrections(kernel, radius, cells, at[queries], chosen)
        pair, tag, row, column = index = np.nonzero(values)
        return (
            values[index],
            queries[pair] * c_out + row,
            cells.tags[chosen[pair], tag] * c_in + column,
        )

    with serial_blas:
        run_in_order(work, jobs, found.append)
    values, rows, columns = map(np.concatenate, zip(*found, strict=True))
    shape = len(at) * c_out, len(cells.part.tags) * c_in
    return sparse.csr_array((values, (rows, columns)), shape)


def _cut_pairs(mesh: Mesh, at: Array, radius: float, size: int) -> Iterator[tuple[Array, Array]]:
    """Yield the queries and cells of cut pairs, in batches. Each pair will take `size` bytes."""
    from scipy.spatial import cKDTree

    tree, reach = cKDTree(at), radius + mesh.diameters * mesh.dim / (mesh.dim + 1)
    counts = tree.query_ball_point(mesh.centroids, reach, return_length=True)
    shell = np.minimum(mesh.dim * mesh.diameters / reach, 1)
    require_memory(
        size * float(counts @ shell),
        "the correction of cut cells",
        "ask for fewer points at a time",
    )
    busy = np.flatnonzero(counts)
    for batch in batches(counts[busy], _PAIRS_SEARCHED):
        cells = busy[batch]
        lists = tree.query_ball_point(mesh.centroids[cells], reach[cells], return_sorted=False)
        queries = np.fromiter(itertools.chain.from_iterable(lists), int)
        cells = np.repeat(cells, counts[cells])
        cut = _is_cut(mesh, at[queries], cells, radius)
        queries, cells = queries[cut], cells[cut]
        pieces = np.clip(2 * mesh.diameters[cells] / radius, 1, 4) ** mesh.dim
        yield from ((queries[job], cells[job]) for job in batches(pieces, _PAIRS_INTEGRATED))


def _corrections(kernel: Expansion, radius: float, cells: _Cells, x: Array, chosen: Array) -> Array:
    """Return the (p, tags, c_out, c_in) corrections for the points x and their cells."""
    mesh, tags = cells.mesh, cells.tags[chosen]
    corners = (mesh.points[cells.nodes[chosen]] - x[:, None]) / radius
    inverses = np.linalg.inv(corners[:, 1:] - corners[:, :1])
    plain = paired_values(kernel, x, cells.part.tags[tags]).reshape(*tags.shape, -1)
    moments = np.zeros((len(x), len(cells.fit), plain.shape[2]), plain.dtype)
    degree = max(2 * cells.degree, 2)
    for owners, points, weights in ball_rules(corners, degree):
        values = paired_values(kernel, x[owners], x[owners, None] + radius * points)
        local = np.moveaxis((points - corners[owners, :1]) @ inverses[owners], 2, 0)
        shapes = monomials(np.concatenate([1 - local.sum(axis=0)[None], local]), cells.degree)
        sums = (shapes * weights).swapaxes(0, 1) @ values.reshape(*weights.shape, -1)
        np.add.at(moments, owners, sums)
    plain *= np.outer(mesh.volumes[chosen], cells.shares)[:, :, None]
    difference = radius**mesh.dim * cells.fit.T @ moments - plain
    return difference.reshape(*tags.shape, *(kernel.shape or (1, 1)))
