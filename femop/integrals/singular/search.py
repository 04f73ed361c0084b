"""Finds the cells near each query."""

import math

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compiled import compiled
from ...runtime.curve import bounds
from ...sums.tree import build_tree
from .mapping import in_space
from .patches import Patch

_CLEARANCE = 1e-3  # of a cell's radius: nearer to a source, a query's far sum would lose digits


class CellSearch:
    """A ball around each cell of a patch, in a tree. A query in a ball is near that cell."""

    def __init__(self, points: Array, patch: Patch, reach: float, beyond: float) -> None:
        corners = points[patch.nodes.T]
        self.centres = in_space(corners[: patch.kind.corners].mean(axis=0))
        corners -= self.centres[:, : points.shape[1]]
        self.radii = np.sqrt(np.einsum("kcd,kcd->kc", corners, corners).max(axis=0))
        low, high = bounds(self.centres)
        tree = build_tree(self.centres, low, float((high - low).max()), 16, axes=1)
        radii = self.radii[tree.order]
        reaches = np.maximum(reach * radii, radii + beyond)
        widest = np.maximum.reduceat(np.append(reaches, 0), tree.ranges.ravel())[::2]
        boxes = np.column_stack([tree.extents.reshape(-1, 6), widest**2])
        balls = np.column_stack([tree.points, reaches**2, _CLEARANCE * radii])
        self._tree = boxes, tree.children, tree.ranges, balls, tree.order, patch.sources

    def __call__(self, x: Array, sources: Array, shifts: Array) -> tuple[Array, Array]:
        """Return the cells near (m, 3) queries, in CSR form as offsets and indices.

        `shifts` rises to a safe step for each query that is nearly, but not exactly, at a source.
        """
        offsets, found = np.zeros(len(x) + 1, np.int64), np.empty(128 * len(x), np.int64)
        while _walk(x, *self._tree, sources, shifts, offsets, found) > len(found):
            found = np.empty(offsets[-1], np.int64)
        return offsets, found[: offsets[-1]]


@compiled
def _walk(
    x: Array, boxes: Array, children: Array, ranges: Array, balls: Array, order: Array,
    rule: Array, sources: Array, shifts: Array, offsets: Array, found: Array,
) -> int:  # fmt: skip
    stack, total = np.empty(128, np.uintp), 0
    for row in range(len(x)):
        a, b, c = x[row, 0], x[row, 1], x[row, 2]
        stack[0], height = 0, 1
        while height:
            height -= 1
            node = stack[height]
            p = max(boxes[node, 0] - a, a - boxes[node, 3], 0.0)
            q = max(boxes[node, 1] - b, b - boxes[node, 4], 0.0)
            r = max(boxes[node, 2] - c, c - boxes[node, 5], 0.0)
            if p * p + q * q + r * r > boxes[node, 6]:
                continue
            for child in range(children[node, 0], children[node, 1]):
                stack[height] = child
                height += 1
            if children[node, 0] < children[node, 1]:
                continue
            for i in range(np.uintp(ranges[node, 0]), np.uintp(ranges[node, 1])):
                p, q, r = balls[i, 0] - a, balls[i, 1] - b, balls[i, 2] - c
                square, step = p * p + q * q + r * r, balls[i, 4]
                if square > balls[i, 3]:
                    continue
                if total < len(found):
                    found[total] = order[i]
                total += 1
                for k in range(rule.shape[1] if math.sqrt(square) * _CLEARANCE < 1.1 * step else 0):
                    j = rule[order[i], k]
                    p, q, r = sources[j, 0] - a, sources[j, 1] - b, sources[j, 2] - c
                    if 0 < p * p + q * q + r * r < 0.25 * step * step:
                        shifts[row] = max(shifts[row], step)
        offsets[row + 1] = total
    return total


@compiled
def rule_offsets(
    sources: Array, rule: Array, cells: Array, x: Array, rows: Array, out: Array
) -> None:
    """Write the offsets from `x[rows]` to the far rules' points on `cells`, one row per axis."""
    for pair in range(len(cells)):
        for k in range(rule.shape[1]):
            source = rule[cells[pair], k]
            for axis in range(3):
                out[axis, pair * rule.shape[1] + k] = sources[source, axis] - x[rows[pair], axis]
