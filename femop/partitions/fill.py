"""The fill distance of a set of tags: the radius of the largest gap that they leave."""

import numpy as np

from ..mesh import Mesh, map_reference, split_cells
from ..runtime.arrays import Array
from ..runtime.threads import run_ranges

_ACCURACY = 0.01
_CELLS_PER_BATCH = 1 << 15


def fill_distance(tags: Array, domain: Mesh | Array) -> float:
    """Return the largest distance to the nearest tag, over a mesh or over (m, d) points."""
    from scipy.spatial import KDTree

    tree = KDTree(tags, balanced_tree=False, compact_nodes=False)

    def nearest(points: Array) -> tuple[Array, Array]:
        """Return each point's distance to its nearest tag, and that tag's index."""
        distances, indices = np.empty(len(points)), np.empty(len(points), np.int64)

        def fill(start: int, stop: int) -> None:
            distances[start:stop], indices[start:stop] = tree.query(points[start:stop])

        run_ranges(fill, len(points), 1 << 12)
        return distances, indices

    if not isinstance(domain, Mesh):
        return float(nearest(domain)[0].max(initial=0))

    # Branch and bound: no point of a cell is farther from a tag than the farthest node is, so a
    # cell is split only while that distance could beat the largest gap found.
    gaps, _ = nearest(domain.points)
    best, noise = float(gaps.max()), 4 * np.spacing(np.abs(domain.points).max())

    def may_beat_best(cells: Array, near: Array) -> Array:
        spokes = cells.swapaxes(0, 1) - near
        bounds = np.sqrt(np.einsum("kcd,kcd->kc", spokes, spokes, order="C").max(axis=0))
        return bounds > best * (1 + _ACCURACY) + noise

    stack = []
    for kind, nodes, owners in domain.pieces:
        bounds = gaps[nodes.T].min(axis=0) + domain.diameters[owners]
        stack.append((domain.points, kind, nodes[bounds > best]))
    while stack:
        points, kind, nodes = stack.pop()
        if len(nodes) > _CELLS_PER_BATCH:
            stack += [(points, kind, half) for half in np.array_split(nodes, 2)]
            continue
        cells = points.take(nodes, axis=0)
        gaps, closest = nearest(map_reference(points, kind, nodes, kind.centre[None])[0][:, 0])
        best = max(best, float(gaps.max(initial=0)))
        if (unsure := may_beat_best(cells, near := tags.take(closest, axis=0))).any():
            for child, pieces in split_cells(kind, cells[unsure]):
                # Most children are ruled out by their parent's tag, which saves their queries.
                inherited = near[unsure].repeat(len(pieces) // unsure.sum(), axis=0)
                pieces = pieces[may_beat_best(pieces, inherited)].reshape(-1, tags.shape[1])
                stack.append((pieces, child, np.arange(len(pieces)).reshape(-1, child.nodes)))
    return best
