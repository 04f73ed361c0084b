"""Finds the blocks of sources that lie within a radius of each block of targets."""

from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.curve import bounds
from ..runtime.threads import run_in_order
from .interactions import MOST_ROWS, Interactions
from .interface import Geometry
from .tree import Tree, build_tree

MOST_DIMENSIONS = 16
_LEAVES_AT_ONCE = 512


class Neighbours(NamedTuple):
    """Binary trees over the targets and the sources. Lists index their sorted points."""

    targets: Tree
    sources: Tree
    radius: float
    leaf_size: int

    @classmethod
    def of(cls, geometry: Geometry, radius: float) -> "Neighbours":
        x, y = geometry.targets, geometry.sources
        # Larger leaves for larger balls, or the lists would outgrow the points.
        few_x, few_y = x[:: len(x) // 16 + 1], y[:: len(y) // 1024 + 1]
        near = sum((a[:, None] - b) ** 2 for a, b in zip(few_x.T, few_y.T, strict=True))
        count = np.mean(near <= radius * radius) * len(y) - len(y) / len(few_y) / len(few_x)
        leaf_size = int(np.clip(2 * np.sqrt(max(count, 0)), 32, MOST_ROWS))

        def tree(points: Array) -> Tree:
            low, high = bounds(points)
            return build_tree(points, low, float((high - low).max()), leaf_size // 2, axes=1)

        sources = tree(y)
        return cls(sources if geometry.same_points else tree(x), sources, radius, leaf_size)

    def transposed(self) -> "Neighbours":
        return self._replace(targets=self.sources, sources=self.targets)

    def lists(self, mirrored: bool = False) -> Interactions:
        """Return lists that cover every pair within the radius, with each target in one group."""
        targets, sources = self.targets, self.sources
        parent_sizes = np.append(np.inf, np.repeat(targets.sizes, np.diff(targets.children)[:, 0]))
        small = (targets.sizes <= self.leaf_size) | targets.is_leaf
        nodes = np.flatnonzero(small & (parent_sizes > self.leaf_size))
        nodes = nodes[np.argsort(targets.ranges[nodes, 0])]
        groups, boxes = targets.ranges[nodes], targets.extents[nodes]
        earliest = groups[:, 0] * mirrored
        reach = self.radius * self.radius * (1 + 1e-12)
        walked = sources.ranges, sources.children, sources.extents, reach

        def search(start: int) -> tuple[Array, Array]:
            chunk = slice(start, start + _LEAVES_AT_ONCE)
            counts = np.empty(len(boxes[chunk]), np.int64)
            found = np.empty((64 * len(counts), 2), np.int64)
            while (needed := _walk(boxes[chunk], earliest[chunk], *walked, counts, found)) > len(
                found
            ):
                found = np.empty((needed, 2), np.int64)
            return counts, found[:needed]

        parts: list[tuple[Array, Array]] = []
        run_in_order(search, range(0, len(groups), _LEAVES_AT_ONCE), parts.append)
        counts, ranges = map(np.concatenate, zip(*parts, strict=True))
        return Interactions(groups, np.append(0, np.cumsum(counts)), ranges, mirrored)


@compiled
def _walk(
    boxes: Array,
    earliest: Array,
    ranges: Array,
    children: Array,
    extents: Array,
    reach: float,
    counts: Array,
    found: Array,
) -> int:
    """List the source ranges near each box, as far as `found` has room; return their number."""
    stack = np.empty(128, np.int64)
    total = 0
    for box in range(len(boxes)):
        before, previous_stop = total, -1
        stack[0], height = 0, 1
        while height:
            height -= 1
            node = np.uintp(stack[height])
            nearest = farthest = 0.0
            for axis in range(boxes.shape[2]):
                left = boxes[box, 0, axis] - extents[node, 1, axis]
                right = extents[node, 0, axis] - boxes[box, 1, axis]
                gap, span = max(left, right, 0.0), min(left, right)
                nearest += gap * gap
                farthest += span * span
            if nearest > reach or ranges[node, 1] <= earliest[box]:
                continue
            if farthest > reach and children[node, 0] < children[node, 1]:
                for child in range(children[node, 1] - 1, children[node, 0] - 1, -1):
                    stack[height] = child
                    height += 1
                continue
            if ranges[node, 0] != previous_stop:
                total += 1
                if total <= len(found):
                    found[total - 1, 0] = max(ranges[node, 0], earliest[box])
            previous_stop = ranges[node, 1]
            if total <= len(found):
                found[total - 1, 1] = previous_stop
        counts[box] = total - before
    return total
