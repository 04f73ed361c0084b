"""Ways to choose one tag in each cell, other than its centroid."""

import numpy as np

from ..mesh import Group, Mesh, find_reference, map_reference, reference_rule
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
    return drawn[_least_per_owner(cells, times, len(mesh.volumes))]


def nested_tags(mesh: Mesh) -> Array:
    """Return centroids, except that one child of each parent inherits the parent's tag."""
    lineage = []
    while mesh.previous is not None:
        lineage.append((mesh, mesh.previous.parents))
        mesh = mesh.previous.mesh
    tags = mesh.centroids
    for fine, parents in reversed(lineage):
        gaps = np.full(len(parents), np.inf)
        for kind, nodes, cells in fine.pieces:
            _, distances = find_reference(fine.points, kind, nodes, tags[parents[cells]])
            np.minimum.at(gaps, cells, distances)
        # A tag often lies where children meet. Always taking the first would bias the sum.
        noise = 1e-9 * fine.diameters + 4 * np.spacing(np.abs(fine.points).max())
        lots = np.random.default_rng(len(parents)).random(len(parents))
        heirs = _least_per_owner(parents, np.where(gaps < noise, -lots, gaps), len(tags))
        inherited, tags = tags, fine.centroids.copy()
        tags[heirs] = inherited
    return tags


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


def _least_per_owner(owners: Array, scores: Array, count: int) -> Array:
    """Return, for each of `count` owners, the index of its lowest score."""
    least = np.full(count, np.inf)
    np.minimum.at(least, owners, scores)
    winners = np.flatnonzero(scores == least[owners])
    chosen = np.empty(count, np.int64)
    chosen[owners[winners]] = winners
    return chosen
