"""Corner tags and random tags: one in each cell."""

import numpy as np

from ..mesh import Group, Mesh, joined, least_per_owner, map_reference, reference_rule
from ..runtime.arrays import Array

# No edge of an ordinary mesh is perpendicular to this, so corners do not tie.
_DOWNHILL = np.array([1.0, 2**-0.5, 5**-0.5])


def corner_tags(mesh: Mesh) -> Array:
    """Return each cell's lowest corner along one fixed direction, so errors cannot cancel."""
    heights = (mesh.points - mesh.points[0]) @ _DOWNHILL[: mesh.points.shape[1]]
    chosen = np.empty(len(mesh.volumes), np.int64)
    for kind, nodes, cells in mesh.groups:
        lowest = heights[nodes[:, : kind.corners]].argmin(axis=1)
        chosen[cells] = nodes[np.arange(len(nodes)), lowest]
    return mesh.points[chosen]


def random_tags(mesh: Mesh, seed: int) -> Array:
    """Return a point drawn uniformly from each cell."""
    random = np.random.default_rng(seed)
    drawn = joined([_draw(mesh.points, piece, random) for piece in mesh.pieces])
    cells = joined([piece.cells for piece in mesh.pieces])
    if (cells[1:] > cells[:-1]).all():
        return drawn
    # Of two pieces of one cell, each wins this race in proportion to its measure.
    times = random.exponential(size=len(cells)) / np.concatenate(mesh.piece_volumes)
    return drawn[least_per_owner(cells, times, len(mesh.volumes))]


def _draw(points: Array, piece: Group, random: np.random.Generator) -> Array:
    """Sample the reference cell, and keep points in proportion to the density there."""
    kind, nodes, _ = piece

    def attempt(cells: Array) -> tuple[Array, Array]:
        reference = random.random((kind.dim, len(cells)))
        left = np.ones(len(cells))
        for axis in range(kind.simplex_axes):  # each takes a beta-distributed share of the rest
            reference[axis] = left * (1 - reference[axis] ** (1 / (kind.simplex_axes - axis)))
            left -= reference[axis]
        positions, densities = map_reference(points, kind, cells, reference.T[:, None])
        return positions[:, 0], densities[:, 0]

    drawn, densities = attempt(nodes)
    if kind.is_affine:
        return drawn
    probes = np.vstack([kind.reference, reference_rule(kind.family, 2).points])
    ceiling = 1.2 * map_reference(points, kind, nodes, probes)[1].max(axis=1)
    waiting = np.arange(len(nodes))
    while len(waiting := waiting[densities < ceiling[waiting] * random.random(len(waiting))]):
        drawn[waiting], densities = attempt(nodes[waiting])
    return drawn
