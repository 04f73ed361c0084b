"""The map from a reference cell to the cells of a mesh, and its inverse."""

from collections.abc import Callable, Sequence

import numpy as np

from ..runtime.arrays import Array
from ..runtime.threads import run_ranges, serial_blas
from .blocks import Group, joined
from .cells import CellType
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


def map_reference(
    points: Array, kind: CellType, nodes: Array, reference: Array
) -> tuple[Array, Array]:
    """Map reference points into the (n, k) cells `nodes`.

    `reference` is (q, dim) for all cells alike, or (n, q, dim). Returns the (n, q, d) positions
    and the (n, q) densities: length, area or volume per unit of reference measure.
    """
    count = reference.shape[-2]
    positions = np.empty((len(nodes), count, points.shape[1]))
    densities = np.empty((len(nodes), count))
    shared = (kind.shape(reference), kind.gradients(reference)) if reference.ndim == 2 else None

    def fill(rows: slice) -> None:
        shape, slopes = shared or (kind.shape(reference[rows]), kind.gradients(reference[rows]))
        origin, offsets = _offsets(points, nodes[rows])
        positions[rows] = origin + shape @ offsets
        if kind.is_affine:
            densities[rows] = _density(offsets[:, None, 1:])
        else:
            tangents = slopes.reshape(*slopes.shape[:-3], -1, kind.nodes) @ offsets
            densities[rows] = _density(tangents.reshape(len(offsets), count, kind.dim, -1))

    if len(nodes):
        for_ranges(fill, len(nodes), count * kind.nodes)
    return positions, densities


def is_undistorted(points: Array, kind: CellType, nodes: Array) -> Array:
    """Return which cells are affine images of the ideal cell, such as parallelograms."""
    undistorted = np.ones(len(nodes), bool)
    if kind.is_affine:
        return undistorted
    ideal = np.column_stack([np.ones(kind.nodes), kind.to_solid(kind.reference)])
    misfit = np.eye(kind.nodes) - ideal @ np.linalg.pinv(ideal)

    def fill(rows: slice) -> None:
        origin, offsets = _offsets(points, nodes[rows])
        noise = 1e-12 * _largest(offsets) + 4 * np.spacing(_largest(origin))
        undistorted[rows] = _largest(misfit @ offsets) <= noise

    for_ranges(fill, len(nodes), kind.nodes)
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
    centroids = np.empty((len(nodes), points.shape[1]))
    shape = kind.shape(kind.centre)

    def fill_plain(rows: slice) -> None:
        origin, offsets = _offsets(points, nodes[rows])
        centroids[rows] = origin[:, 0] + shape @ offsets

    for_ranges(fill_plain, len(nodes), kind.nodes)
    distorted = np.flatnonzero(~is_undistorted(points, kind, nodes))
    if not len(distorted):
        return centroids
    rule = reference_rule(kind.family, kind.jacobian_degree + kind.order)

    def fill_distorted(rows: slice) -> None:
        cells = distorted[rows]
        positions, densities = map_reference(points, kind, nodes[cells], rule.points)
        weights = densities * rule.weights
        weights /= weights.sum(axis=1, keepdims=True)
        centroids[cells] += (weights[:, None] @ (positions - centroids[cells, None]))[:, 0]

    for_ranges(fill_distorted, len(distorted), len(rule.weights) * kind.nodes)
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


def _density(tangents: Array) -> Array:
    """Return the measure that (..., dim, d) tangent vectors span."""
    a, *others = np.moveaxis(tangents, -2, 0)
    if not others:
        return np.linalg.norm(a, axis=-1)
    b = others[0]
    if a.shape[-1] == 2:
        return np.abs(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
    if len(others) == 1:
        return np.linalg.norm(np.cross(a, b), axis=-1)
    return np.abs(np.einsum("...i,...i->...", np.cross(a, b), others[1]))
