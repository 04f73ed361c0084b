"""The geometry that the a-priori bound needs: boxes, cell sizes and distances to the tags."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..mesh import CellType, Mesh
from ..partitions import Partition, partition
from ..runtime.arrays import Array

_SAMPLES = 4096
_GRID = 16


@dataclass(frozen=True)
class Region:
    """A (2, d) box around a set, and a way to draw (2, n, d) pairs of near points of the set."""

    box: Array
    pairs: Callable[[], Array]

    def __or__(self, other: "Region") -> "Region":
        ends = np.concatenate([self.box, other.box])
        box = np.array([ends.min(axis=0), ends.max(axis=0)])
        return Region(box, lambda: np.concatenate([self.pairs(), other.pairs()], axis=1))


def region_of_mesh(mesh: Mesh) -> Region:
    """Return the region of a mesh. Curved cells may reach beyond the box of their nodes."""
    bulge = bulges(mesh).max()

    def pairs() -> Array:
        fine = mesh
        while len(fine.volumes) < _SAMPLES:
            fine = fine.refined()
        return np.array([partition(fine, "random", seed=seed).tags for seed in (1, 2)])

    box = np.array([mesh.points.min(axis=0) - bulge, mesh.points.max(axis=0) + bulge])
    return Region(box, functools.cache(pairs))


def region_of_points(points: Array) -> Region:
    """Return the region of (m, d) points."""
    box = np.array([points.min(axis=0), points.max(axis=0)])
    return Region(box, lambda: np.array([points, np.roll(points, 1, axis=0)]))


def region_of_values(box: Array) -> Region:
    """Return the region that fills a (2, c) box."""

    def pairs() -> Array:
        first, other = np.random.default_rng(0).uniform(box[0], box[1], (2, _SAMPLES, box.shape[1]))
        return np.array([first, first + 1e-3 * (other - first)])

    return Region(box, pairs)


def collapsed(kind: CellType, cube: Array) -> tuple[Array, Array]:
    """Map (n, dim) points of the unit cube onto a reference cell, with the map's Jacobians."""
    points, jacobians = cube.copy(), np.ones(len(cube))
    for axis in range(1, kind.simplex_axes):
        points[:, :axis] *= 1 - cube[:, axis, None]
        jacobians *= (1 - cube[:, axis]) ** axis
    return points, jacobians


@functools.cache
def lebesgue_constant(kind: CellType) -> float:
    """Return an upper bound on the sum of the absolute shape functions over the cell."""
    if kind.order == 1:
        return 1.0
    line = (np.polynomial.chebyshev.chebpts1(_GRID) + 1) / 2
    grid = np.stack(np.meshgrid(*[line] * kind.dim), axis=-1).reshape(-1, kind.dim)
    grid, _ = collapsed(kind, grid)
    # No cubic exceeds its values at Chebyshev points by more than this factor per axis.
    between = 1 / np.cos(3 * np.pi / (2 * _GRID))
    return float(np.abs(kind.shape(grid)).sum(axis=1).max() * between**kind.dim)


def bulges(mesh: Mesh) -> Array:
    """Return how far each cell can reach beyond the convex hull of its corners."""
    result = np.zeros(len(mesh.volumes))
    for kind, nodes, cells in mesh.groups:
        if kind.order > 1:
            offsets = mesh.points[nodes] - mesh.points[nodes[:, :1]]
            straight = kind.linear.shape(kind.reference) @ offsets[:, : kind.corners]
            bends = np.linalg.norm(offsets - straight, axis=2).max(axis=1)
            result[cells] = lebesgue_constant(kind) * bends
    return result


def widths(mesh: Mesh) -> Array:
    """Return an upper bound on the distance between two points of each cell."""
    return mesh.diameters + 2 * bulges(mesh)


def transport(part: Partition, mesh: Mesh) -> float:
    """Return μ: a bound on the integral of the distance from each point to its tag."""
    distances = widths(mesh)
    if part.cells is not None and len(part.cells) == len(distances):
        bulge = bulges(mesh)
        for kind, nodes, cells in mesh.groups:
            arms = mesh.points[nodes[:, : kind.corners]] - part.tags[cells, None]
            if kind.is_affine:  # the root of the mean square, in closed form
                centre = arms.mean(axis=1, keepdims=True)
                spread = np.sum((arms - centre) ** 2, (1, 2)) / (kind.dim + 1) / (kind.dim + 2)
                distances[cells] = np.sqrt(np.sum(centre**2, (1, 2)) + spread)
            else:
                distances[cells] = np.linalg.norm(arms, axis=2).max(axis=1) + bulge[cells]
    return float(mesh.volumes @ distances)


def reconstruction_reach(mesh: Mesh, method: str) -> tuple[float, bool]:
    """Return ρ with ‖Ra - a‖ ≤ ρ Lip(a), and whether Ra can leave the range of a."""
    width = float(widths(mesh).max())
    if method == "nodal":
        gain = max(lebesgue_constant(group.kind) for group in (*mesh.groups, *mesh.pieces))
        return gain * width, gain > 1
    return {"mean": 2.0, "shepard": 1.5}[method] * width, False
