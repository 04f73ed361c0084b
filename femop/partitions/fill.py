"""The fill distance of a set of tags: the radius of the largest gap that they leave."""

import numpy as np

from ..mesh import Mesh, split_cells
from ..runtime.arrays import Array
from ..runtime.threads import run_ranges

_ACCURACY = 0.01
_CELLS_PER_BATCH = 1 << 13


def fill_distance(tags: Array, domain: Mesh | Array) -> float:
    """Return the largest distance to the nearest tag, over a mesh or over (m, d) points."""
    from scipy.spatial import KDTree

    tree = KDTree(tags, balanced_tree=False)

    def nearest(points: Array) -> tuple[float, Array]:
        """Return the largest distance to a nearest tag, and each point's nearest tag."""
        distances, indices = np.empty(len(points)), np.empty(len(points), np.int64)

        def fill(start: int, stop: int) -> None:
            distances[start:stop], indices[start:stop] = tree.query(points[start:stop])

        run_ranges(fill, len(points), 1 << 12)
        return float(distances.max(initial=0)), indices

    if not isinstance(domain, Mesh):
        return nearest(domain)[0]

    # Branch and bound: no point of a cell is farther from a tag than the farthest node is, so a
    # cell is split only while that distance could beat the largest gap found.
    best, _ = nearest(domain.points)
    stack = [(domain.points, kind, nodes) for kind, nodes, _ in domain.pieces]
    while stack:
        points, kind, nodes = stack.pop()
        if len(nodes) > _CELLS_PER_BATCH:
            stack += [(points, kind, half) for half in np.array_split(nodes, 2)]
            continue
        cells = points[nodes]
        gap, closest = nearest(cells[:, 0] + kind.shape(kind.centre) @ (cells - cells[:, :1]))
        best = max(best, gap)
        bounds = np.linalg.norm(cells - tags[closest, None], axis=-1).max(axis=1)
        cells = cells[bounds > best * (1 + _ACCURACY) + 4 * np.spacing(np.abs(cells).max())]
        if len(cells):
            for child, coordinates in split_cells(kind, cells):
                indices = np.arange(len(coordinates) * child.nodes).reshape(-1, child.nodes)
                stack.append((coordinates.reshape(indices.size, -1), child, indices))
    return best
