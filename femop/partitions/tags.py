"""Corner tags and random tags: one in each cell."""

import numpy as np

from ..mesh import Group, Mesh, least_per_owner, map_reference, reference_rule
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
    drawn = np.concatenate([_draw(mesh.points, piece, random) for piece in mesh.pieces])
    cells = np.concatenate([piece.cells for piece in mesh.pieces])
    # Of two pieces of one cell, each wins this race in proportion to its measure.
    times = random.exponential(size=len(cells)) / np.concatenate(mesh.piece_volumes)
    return drawn[least_per_owner(cells, times, len(mesh.volumes))]


def _draw(points: Array, piece: Group, random: np.random.Generator) -> Array:
    """Sample the reference cell, and keep points in proportion to the density there."""
    kind, nodes, _ = piece
    ceiling = np.zeros(len(nodes))
    if not kind.is_affine:
        probes = np.vstack([kind.reference, reference_rule(kind.family, 2).points])
        ceiling = 1.2 * map_reference(points, kind, nodes, probes)[1].max(axis=1)
    drawn = np.empty((len(nodes), points.shape[1]))
    waiting = np.arange(len(nodes))
    while len(waiting):
        reference = random.random((len(waiting), 1, kind.dim))
        slanted = reference[..., : kind.simplex_axes]
        slanted[...] = np.diff(np.sort(slanted), prepend=0)
        positions, densities = map_reference(points, kind, nodes[waiting], reference)
        drawn[waiting] = positions[:, 0]
        waiting = waiting[densities[:, 0] < ceiling[waiting] * random.random(len(waiting))]
    return drawn
