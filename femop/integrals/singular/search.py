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
_MOST_TOGETHER, _FEW_CANDIDATES = 16, 512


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
        balls = np.column_stack([tree.points, reaches**2, radii**2])
        self._tree = boxes, tree.children, tree.ranges, balls, tree.order, patch.sources

    def __call__(self, x: Array, sources: Array, shifts: Array) -> tuple[Array, Array]:
        """Return the cells near (m, 3) queries, in CSR form as offsets and indices.

        `shifts` rises to a safe step for each query that is nearly, but not exactly, at a source.
        """
        offsets, found = np.zeros(len(x) + 1, np.int64), np.empty(256 * len(x) + 4096, np.int64)
        while not _search(x, *self._tree, sources, shifts, offsets, found):
            found = np.empty(4 * len(found), np.int64)
        return offsets, found[: offsets[-1]]


@compiled(inline=True)
def _candidates(
    x: Array, first: int, last: int, boxes: Array, children: Array, ranges: Array, balls: Array,
    stack: Array, listed: Array,
) -> int:  # fmt: skip
    """List the balls that reach the box around some queries. Return -1 if they do not fit."""
    low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
    for row in range(first, last):
        low = min(low[0], x[row, 0]), min(low[1], x[row, 1]), min(low[2], x[row, 2])
        high = max(high[0], x[row, 0]), max(high[1], x[row, 1]), max(high[2], x[row, 2])
    stack[0], height, count = 0, 1, 0
    while height:
        height -= 1
        node = stack[height]
        p = max(boxes[node, 0] - high[0], low[0] - boxes[node, 3], 0.0)
        q = max(boxes[node, 1] - high[1], low[1] - boxes[node, 4], 0.0)
        r = max(boxes[node, 2] - high[2], low[2] - boxes[node, 5], 0.0)
        if p * p + q * q + r * r > boxes[node, 6]:
            continue
        for child in range(children[node, 0], children[node, 1]):
            stack[height] = child
            height += 1
        if children[node, 0] < children[node, 1]:
            continue
        if count + ranges[node, 1] - ranges[node, 0] > len(listed):
            return -1
        for i in range(np.uintp(ranges[node, 0]), np.uintp(ranges[node, 1])):
            p = max(balls[i, 0] - high[0], low[0] - balls[i, 0], 0.0)
            q = max(balls[i, 1] - high[1], low[1] - balls[i, 1], 0.0)
            r = max(balls[i, 2] - high[2], low[2] - balls[i, 2], 0.0)
            listed[np.uintp(count)] = i
            count += p * p + q * q + r * r <= balls[i, 3]
    return count


@compiled
def _search(
    x: Array, boxes: Array, children: Array, ranges: Array, balls: Array, order: Array,
    rule: Array, sources: Array, shifts: Array, offsets: Array, found: Array,
) -> bool:  # fmt: skip
    """Return whether `found` had room. Queries that lie together share one walk of the tree."""
    stack, listed = np.empty(128, np.uintp), np.empty(len(found), np.uintp)
    around = np.empty(len(found), np.uintp)
    first, together, total = 0, _MOST_TOGETHER, 0
    while first < len(x):
        last = min(first + together, len(x))
        room = listed[: 4 * _FEW_CANDIDATES] if together > 1 else listed
        count = _candidates(x, first, last, boxes, children, ranges, balls, stack, room)
        if count < 0 and together > 1:
            together //= 2
            continue
        for row in range(first, last):
            if count < 0 or total + count > len(found):
                return False
            a, b, c, close = x[row, 0], x[row, 1], x[row, 2], 0
            for j in range(count):  # writing always and advancing sometimes avoids branches
                i = listed[j]
                p, q, r = balls[i, 0] - a, balls[i, 1] - b, balls[i, 2] - c
                square = p * p + q * q + r * r
                found[np.uintp(total)], around[np.uintp(close)] = order[i], i
                total += square <= balls[i, 3]
                close += square < 1.21 * balls[i, 4]
            offsets[row + 1] = total
            for j in range(close):
                step = _CLEARANCE * math.sqrt(balls[around[j], 4])
                for k in range(rule.shape[1]):
                    i = np.uintp(rule[np.uintp(order[around[j]]), k])
                    p, q, r = sources[i, 0] - a, sources[i, 1] - b, sources[i, 2] - c
                    if 0 < p * p + q * q + r * r < 0.25 * step * step:
                        shifts[row] = max(shifts[row], step)
        first = last
        if count > 2 * _FEW_CANDIDATES:
            together = max(together // 2, 1)
        elif count < _FEW_CANDIDATES:
            together = min(2 * together, _MOST_TOGETHER)
    return True


@compiled
def rule_points(
    sources: Array, rule: Array, weights: Array, cells: Array, x: Array, rows: Array, out: Array
) -> None:
    """Write the far rules on `cells`: offsets from `x[rows]` in three rows, and the weights."""
    for pair in range(len(cells)):
        cell, row = np.uintp(cells[pair]), np.uintp(rows[pair])
        a, b, c = x[row, 0], x[row, 1], x[row, 2]
        for k in range(rule.shape[1]):
            i, j = np.uintp(rule[cell, k]), np.uintp(pair * rule.shape[1] + k)
            out[0, j], out[1, j], out[2, j] = (
                sources[i, 0] - a,
                sources[i, 1] - b,
                sources[i, 2] - c,
            )
            out[3, j] = weights[cell, k]
