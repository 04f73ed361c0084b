"""Fills a domain evenly with weighted points, however coarse, fine or graded its mesh is."""

import numpy as np

from ..mesh import Mesh, map_reference
from ..partitions import Partition
from ..runtime.arrays import Array

# The roots of x^(d+1) = x + 1, whose inverse powers step evenly through a d-dimensional cube.
_ROOTS = (1.618033988749895, 1.324717957244746, 1.220744084605760)


def grains(mesh: Mesh, count: int, generator: np.random.Generator) -> Partition:
    """Return `count` points of the domain, with weights that sum to its measure."""
    ends = np.cumsum(np.concatenate(mesh.piece_volumes))
    marks = (np.arange(count) + generator.random(count)) * (ends[-1] / count)
    owners = np.searchsorted(ends[:-1], marks)
    steps = _ROOTS[mesh.dim - 1] ** -np.arange(1.0, mesh.dim + 1)
    cube = (generator.random(mesh.dim) + np.arange(count)[:, None] * steps) % 1

    points, shares, first = np.empty((count, mesh.points.shape[1])), np.empty(count), 0
    for kind, nodes, _ in mesh.pieces:
        rows = slice(*np.searchsorted(owners, [first, first + len(nodes)]))
        reference = cube[rows, None]
        slanted = reference[..., : kind.simplex_axes]
        slanted[...] = np.diff(np.sort(slanted), prepend=0)
        positions, densities = map_reference(
            mesh.points, kind, nodes[owners[rows] - first], reference
        )
        points[rows], shares[rows] = positions[:, 0], densities[:, 0]
        first += len(nodes)
    return Partition(points, _relative_to_owner(shares, owners) * (ends[-1] / count))


def _relative_to_owner(shares: Array, owners: Array) -> Array:
    return shares * np.bincount(owners)[owners] / np.bincount(owners, shares)[owners]
