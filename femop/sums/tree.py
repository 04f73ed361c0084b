"""Adaptive trees over points sorted along the Morton curve."""

import functools
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.curve import morton_bits, morton_codes
from .interactions import lengths
from .interface import take_rows


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in order of depth. Node i holds `points[ranges[i]]` and has the nodes `children[i]`."""

    points: Array
    order: Array  # each sorted point's original row
    ranges: Array
    children: Array
    depths: Array
    prefixes: Array  # the leading bits that the node's Morton codes share

    @functools.cached_property
    def sizes(self) -> Array:
        return lengths(self.ranges)

    @functools.cached_property
    def is_leaf(self) -> Array:
        return lengths(self.children) == 0

    @functools.cached_property
    def extents(self) -> Array:
        """The tight box around each node's points, (nodes, 2, d)."""
        boxes = np.empty((len(self.ranges), 2, self.points.shape[1]))
        _enclose(self.points, self.ranges, self.children, boxes)
        return boxes

    @functools.cached_property
    def cells(self) -> Array:
        """Each node's integer position at its depth, in a tree that halves all axes at once."""
        dim = self.points.shape[1]
        bits = np.arange(self.depths[-1])
        digits = self.prefixes[:, None, None] >> (bits * dim + np.arange(dim)[:, None]) & 1
        return (digits << bits).sum(axis=2)


def build_tree(points: Array, corner: Array, side: float, leaf_size: int, axes: int) -> Tree:
    """Split the cube at `corner`, halving `axes` axes at a time, until the leaves are small."""
    codes = morton_codes(points, corner, side)
    order = np.argsort(codes)
    codes = codes[order]
    unused_bits = morton_bits(points.shape[1]) * points.shape[1]
    ranges, prefixes, fanouts = [np.array([[0, len(points)]])], [np.zeros(1, np.int64)], []
    while len(ranges[-1]):
        unused_bits -= axes
        split = (lengths(ranges[-1]) > leaf_size) & (unused_bits >= 0)
        longer = (prefixes[-1][split, None] << axes) + np.arange(2**axes + 1)
        edges = np.searchsorted(codes, longer << max(unused_bits, 0))
        filled = edges[:, 1:] > edges[:, :-1]
        fanouts.append(np.zeros(len(split), np.int64))
        fanouts[-1][split] = filled.sum(axis=1)
        ranges.append(np.column_stack([edges[:, :-1][filled], edges[:, 1:][filled]]))
        prefixes.append(longer[:, :-1][filled])
    fanout = np.concatenate(fanouts)
    ends = 1 + np.cumsum(fanout)
    return Tree(
        take_rows(points, order),
        order,
        np.concatenate(ranges),
        np.column_stack([ends - fanout, ends]),
        np.repeat(np.arange(len(ranges)), [len(level) for level in ranges]),
        np.concatenate(prefixes),
    )


@compiled
def _enclose(points: Array, ranges: Array, children: Array, boxes: Array) -> None:
    for node in range(len(ranges) - 1, -1, -1):
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for child in range(children[node, 0], children[node, 1]):
                low, high = min(low, boxes[child, 0, axis]), max(high, boxes[child, 1, axis])
            if children[node, 0] == children[node, 1]:
                for i in range(ranges[node, 0], ranges[node, 1]):
                    low, high = min(low, points[i, axis]), max(high, points[i, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
