"""Shepard's reconstruction: φⱼ(x) is proportional to ωⱼ (1 - |x - ξⱼ| / ρⱼ)₊²."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from ..mesh import Mesh
from ..mesh.location import BoxTree
from ..partitions import Partition
from ..runtime.arrays import Array, read_only
from ..runtime.compiled import compiled
from ..runtime.curve import morton_order
from ..runtime.threads import run_ranges, thread_count
from .recovery import incidence
from .scheme import Receiver, Scheme

_BATCH = 1 << 10


class Shepard(Scheme):
    """Blends the samples of the tags whose balls hold a point."""

    method = "shepard"
    order = 1
    gradient_converges = False

    def __init__(self, part: Partition) -> None:
        self._mesh: Mesh | None = part.mesh
        self._tags, self._weights = read_only(part.tags), read_only(part.weights)
        self.coefficient_count = len(part.tags)
        self.domain = "the support of the samples" if part.mesh is None else "the mesh"
        self._radii = read_only(self._choose_radii(part))
        reach = self._radii[:, None]
        self._balls = BoxTree(np.stack([self._tags - reach, self._tags + reach], axis=1))

    def _choose_radii(self, part: Partition) -> Array:
        if part.mesh is None:
            # Enough neighbours to close the gaps of random points and to reach a domain's corners.
            places = self._places
            if places.n < 2:
                raise ValueError("Shepard's reconstruction needs at least two different tags")
            rank = min(4 * places.m + 1, places.n)
            workers = thread_count() if places.n > 10_000 else 1
            return 2 * places.query(self._tags, [rank], workers=workers)[0][:, 0]
        if part.cells is not None:
            return 1.5 * part.mesh.diameters[part.cells]
        around = incidence(part.mesh).T.tocsr()
        return 1.5 * np.maximum.reduceat(part.mesh.diameters[around.indices], around.indptr[:-1])

    @functools.cached_property
    def _places(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(np.unique(self._tags, axis=0), balanced_tree=False)

    def weigh(self, points: Array, nearest: bool, gradient: bool, receive: Receiver) -> Array:
        outside = np.ones(len(points), bool)
        rows = np.arange(len(points))
        if self._mesh is not None:
            locator = self._mesh.locator
            lost = locator.locate(points) < 0
            if nearest and lost.any():
                points = points.astype(np.float64)
                points[lost] = locator.nearest(points[lost])
            else:
                rows = rows[~lost]
        self._blend(points[rows], rows, gradient, receive, outside)
        if nearest and self._mesh is None and outside.any():
            rows = np.flatnonzero(outside)
            moved = self._places.data[self._places.query(points[rows])[1]]
            self._blend(moved, rows, gradient, receive, outside)
        return outside

    def _blend(
        self, points: Array, rows: Array, gradient: bool, receive: Receiver, outside: Array
    ) -> None:
        points = np.asarray(points, np.float64)
        if len(points) > _BATCH:
            order = morton_order(points)
            points, rows = points[order], rows[order]
        points = read_only(points)
        width = points.shape[1] if gradient else 1
        balls = self._tags, self._weights, self._radii

        def batch(start: int, stop: int) -> None:
            some = points[start:stop]
            for pairs in self._balls.near(some, np.zeros(len(some))):
                first, last = pairs.points[[0, -1]]
                starts = np.searchsorted(pairs.points, np.arange(first, last + 2))
                size = width * len(pairs.items)
                entries = np.empty(size), np.empty(size, np.int64)
                ends = np.zeros(width * (len(starts) - 1) + 1, np.int64)
                _normalise(*balls, some[first:], starts, pairs.items, gradient, *entries, ends)
                weights = sparse.csr_array((*entries, ends), (len(ends) - 1, len(self._tags)))
                chosen = rows[start + first : start + last + 1]
                outside[chosen] = np.diff(ends[::width]) == 0
                receive(chosen, weights)

        run_ranges(batch, len(points), _BATCH)


@compiled
def _normalise(
    tags: Array,
    weights: Array,
    radii: Array,
    points: Array,
    starts: Array,
    near: Array,
    gradient: bool,
    entries: Array,
    columns: Array,
    ends: Array,
) -> None:
    """Write the compressed rows of φ, or of its derivatives, from each point's candidates."""
    dim = points.shape[1]
    distances = np.empty(len(near))
    count = row = 0
    for i in range(len(starts) - 1):
        start = stop = starts[i]
        total = 0.0
        for pair in range(start, starts[i + 1]):
            tag, squared = near[pair], 0.0
            for axis in range(dim):
                squared += (points[i, axis] - tags[tag, axis]) ** 2
            near[stop], distances[stop] = tag, np.sqrt(squared)
            closeness = max(1 - distances[stop] / radii[tag], 0.0)
            total += weights[tag] * closeness * closeness
            stop += closeness > 0
        for axis in range(dim if gradient else 1):
            rise = 0.0
            for sweep in range(2 if gradient else 1):  # the first sums the quotient rule's term
                for pair in range(start, stop):
                    tag, distance = near[pair], distances[pair]
                    closeness = 1 - distance / radii[tag]
                    entry = weights[tag] * closeness * closeness / total
                    if gradient:
                        way = (points[i, axis] - tags[tag, axis]) / distance if distance else 0.0
                        slope = -2 * entry / closeness / radii[tag] * way
                        if sweep == 0:
                            rise += slope
                        entry = slope - entry * rise
                    entries[count + pair - start], columns[count + pair - start] = entry, tag
            count += stop - start
            row += 1
            ends[row] = count
