"""The centres of cells, and the inverse of the map from a reference cell."""

from collections.abc import Callable, Sequence

import numpy as np

from ..runtime.arrays import Array
from ..runtime.threads import run_ranges, serial_blas
from .blocks import Group, joined
from .cells import CellType
from .jacobians import map_reference, map_rule
from .quadrature import reference_rule

_NUMBERS_PER_RANGE = 1 << 18
_NEWTON_STEPS = 12


def for_ranges(task: Callable[[slice], object], count: int, cost: int) -> None:
    """Call `task(rows)` on all cores, in ranges that suit `cost` numbers for each row."""
    step = max(_NUMBERS_PER_RANGE // cost, 1)
    if count <= step:
        task(slice(0, count))
        return
    with serial_blas:
        run_ranges(lambda start, stop: task(slice(start, stop)), count, step)


def is_undistorted(points: Array, kind: CellType, nodes: Array) -> Array:
    """Return which cells are affine images of the ideal cell, such as parallelograms."""
    undistorted = np.ones(len(nodes), bool)
    if kind.is_affine:
        return undistorted
    ideal = np.column_stack([np.ones(kind.nodes), kind.to_solid(kind.reference)])
    misfit = np.eye(kind.nodes) - ideal @ np.linalg.pinv(ideal)

    def fill(rows: slice) -> None:
        # With the cells along the last axis, each step is one long NumPy loop.
        corners = np.stack([axis[nodes[rows].T] for axis in points.T], axis=1)
        offsets = (corners - corners[0]).reshape(kind.nodes, -1)
        size, gap, origin = (
            np.abs(array).reshape(-1, corners.shape[2]).max(axis=0)
            for array in (offsets, misfit @ offsets, corners[0])
        )
        undistorted[rows] = gap <= 1e-12 * size + 4 * np.spacing(origin)

    if len(nodes):
        for_ranges(fill, len(nodes), 8 * kind.nodes)
    return undistorted


def find_reference(
    points: Array, kind: CellType, nodes: Array, targets: Array
) -> tuple[Array, Array]:
    """Return, for each cell, the point in it that Newton's method finds nearest its target.

    `targets` is (n, d). Returns (n, dim) reference coordinates and the (n,) distances left.
    """
    found = np.tile(kind.centre, (len(nodes), 1))
    distances = np.empty(len(nodes))

    def fill(rows: slice) -> None:
        origin, offsets = _offsets(points, nodes[rows])
        size = _largest(offsets)[:, None, None]
        offsets, goals = offsets / size, (targets[rows, None] - origin) / size
        reference = found[rows, None]
        active = np.arange(len(offsets))
        for _ in range(1 if kind.is_affine else _NEWTON_STEPS):
            here, cells = reference[active], offsets[active]
            tangents = kind.gradients(here[:, 0]) @ cells
            miss = goals[active] - kind.shape(here) @ cells
            gram = tangents @ tangents.mT
            # The slight damping keeps the system regular where a cell collapses.
            gram += np.eye(kind.dim) * (1e-15 * gram + 1e-30)
            step = np.linalg.solve(gram, tangents @ miss.mT).mT
            reference[active] = moved = _clamp(kind, here + step)
            active = active[_largest(moved - here) > 1e-8]
            if not len(active):
                break
        miss = (goals - kind.shape(reference) @ offsets)[:, 0]
        distances[rows] = np.linalg.norm(miss, axis=1) * size.ravel()

    for_ranges(fill, len(nodes), 4 * kind.nodes)
    return found, distances


def cell_centroids(points: Array, pieces: Sequence[Group], volumes: Sequence[Array]) -> Array:
    """Return a (cells, d) point inside each cell: its centroid, wherever that is inside."""
    centres = joined([_inner_centroids(points, piece) for piece in pieces])
    cells = joined([piece.cells for piece in pieces])
    if (cells[1:] > cells[:-1]).all():
        return centres
    centroids = np.empty((cells.max() + 1, points.shape[1]))
    centroids[cells] = centres
    if len(cells) == len(centroids):
        return centroids
    # A non-convex quad is two triangles. Failing its centroid, it takes the larger one's.
    measures = joined(volumes)
    halves = np.flatnonzero(np.bincount(cells)[cells] > 1)
    small, large = halves[np.lexsort((measures[halves], cells[halves]))].reshape(-1, 2).T
    share = measures[small] / (measures[small] + measures[large])
    means = centres[large] + share[:, None] * (centres[small] - centres[large])
    starts = np.cumsum([0, *map(len, volumes)])
    index = next(i for i, piece in enumerate(pieces) if piece.kind.name == "triangle")
    kind, nodes, _ = pieces[index]
    _, gaps = find_reference(points, kind, nodes[large - starts[index]], means)
    inside = gaps <= 1e-9 * np.sqrt(measures[large])
    centroids[cells[large]] = np.where(inside[:, None], means, centres[large])
    return centroids


def _inner_centroids(points: Array, group: Group) -> Array:
    """Return each cell's (n, d) centroid, or where that is off the cell a near point in it."""
    kind, nodes, _ = group
    centroids = map_reference(points, kind, nodes, kind.centre[None])[0][:, 0]
    distorted = np.flatnonzero(~is_undistorted(points, kind, nodes))
    if not len(distorted):
        return centroids
    rule = reference_rule(kind.family, kind.jacobian_degree + kind.order)

    def fill(rows: slice) -> None:
        cells = distorted[rows]
        centres, ones = centroids.take(cells, axis=0), np.ones(len(cells))
        positions, shares = map_rule(points, kind, nodes.take(cells, axis=0), ones, rule)
        for axis, middle in enumerate(centres.T):
            offsets = positions[..., axis] - middle[:, None]
            centroids[cells, axis] = middle + np.einsum("nq,nq->n", shares, offsets)

    for_ranges(fill, len(distorted), len(rule.weights) * kind.nodes)
    if kind.name == "quad" and points.shape[1] == 2:  # a convex cell holds its centroid
        return centroids
    bent = nodes[distorted]
    reference, _ = find_reference(points, kind, bent, centroids[distorted])
    on_rim = kind.margin(reference) < 1e-3
    reference[on_rim] += 0.1 * (kind.centre - reference[on_rim])
    centroids[distorted] = map_reference(points, kind, bent, reference[:, None])[0][:, 0]
    return centroids


def _offsets(points: Array, nodes: Array) -> tuple[Array, Array]:
    """Return each cell's first node and all its nodes relative to that, which keeps digits."""
    coordinates = points.take(nodes, axis=0)
    return coordinates[:, :1], coordinates - coordinates[:, :1]


def _largest(array: Array) -> Array:
    return np.abs(array).max(axis=(1, 2))


def _clamp(kind: CellType, reference: Array) -> Array:
    inside = np.clip(reference, 0, 1)
    slanted = inside[..., : kind.simplex_axes]
    slanted /= np.maximum(slanted.sum(axis=-1, keepdims=True), 1)
    return inside
