"""A tree of bounding boxes, which lists the items that may be near a point."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array, read_only
from ...runtime.compiled import compiled
from ...runtime.curve import bounds, morton_codes

_LEAF = 4
_LONGEST_TIE = 32
_MOST_PAIRS = 1 << 16
# The columns of a node's row. Its children are neighbours; a leaf has child 0.
_START, _STOP, _CHILD, _DEPTH, _TILT = range(5)


class Pairs(NamedTuple):
    """Points, ascending, with items near them and the least distance that each pair can have."""

    points: Array
    items: Array
    gaps: Array


class BoxTree:
    """A binary tree over (n, 2, d) boxes, each a lowest and a highest corner, for any d."""

    def __init__(self, boxes: Array) -> None:
        count, _, dim = boxes.shape
        self._order, jumps = _along_curve(boxes[:, 0] + boxes[:, 1])
        self._items = boxes.take(self._order, axis=0)
        nodes = np.empty((2 * count, 5), np.int32)
        self._nodes = nodes[: _split(jumps, nodes)].copy()
        self._depth = int(self._nodes[:, _DEPTH].max())
        self._boxes = np.empty((len(self._nodes), 2, dim))
        _enclose(self._nodes, self._items, self._boxes)
        self._tilted = np.empty((0, dim, dim + 2))

    def tilt(self, thin: Array, centres: Array, axes: Array, reaches: Array) -> None:
        """Add tilted boxes around the items `thin`, whose upright boxes are mostly empty.

        Each has a centre (k, d), orthonormal rows `axes` (k, d, d) and half-widths (k, d).
        Without this, a point in a slanted boundary layer would meet all its cells.
        """
        rows = np.full(len(self._order), -1)
        rows[thin] = np.arange(len(thin))
        rows = rows[self._order]
        before = np.concatenate([[0], np.cumsum(rows >= 0)])
        start, stop = self._nodes[:, _START], self._nodes[:, _STOP]
        chosen = np.flatnonzero(2 * (before[stop] - before[start]) > stop - start)
        middle = (before[start[chosen]] + before[stop[chosen]]) // 2
        dim = centres.shape[1]
        self._tilted = np.empty((len(chosen), dim, dim + 2))
        self._tilted[:, :, :dim] = axes[rows[rows >= 0][middle]]
        self._nodes[chosen, _TILT] = np.arange(len(chosen))
        shapes = rows, self._items, centres, axes * reaches[:, :, None]
        work = np.cumsum(stop[chosen] - start[chosen], dtype=np.int64) >> 22
        for some in np.split(chosen, np.flatnonzero(np.diff(work)) + 1):
            _enclose_tilted(self._nodes[some], *shapes, self._tilted)

    def near(self, points: Array, radii: Array, closing_in: bool = False) -> Iterator[Pairs]:
        """Yield, in batches, the items whose boxes are within each point's radius.

        With `closing_in` each hit shrinks the radius, so a point's last item has the nearest box.
        All the pairs of one point come in one batch.
        """
        tables = self._nodes, self._boxes, self._tilted, self._items, self._order
        points, radii = read_only(points), read_only(radii)
        stack = np.empty(self._depth + 2, np.int64), np.empty(self._depth + 2)
        done, room = 0, min(64 * len(points), _MOST_PAIRS)
        while done < len(points):
            pairs = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
            reached, count = _search(*tables, points, radii, done, closing_in, *stack, *pairs)
            if reached == done:
                room *= 4
            elif count:
                yield Pairs(*(column[:count] for column in pairs))
            done = reached


def _along_curve(centres: Array) -> tuple[Array, Array]:
    """Return the Morton order, and a rank of the jump between each item and the next."""
    low, high = bounds(centres)
    side = float((high - low).max())
    codes = morton_codes(centres, low, side)
    order = np.argsort(codes)
    codes = codes[order]
    jumps = (codes[1:] ^ codes[:-1]).astype(np.float64)
    if not jumps.all() and jumps.any():
        # A strongly graded mesh has clusters that are finer than the codes.
        edges = np.concatenate([[0], np.flatnonzero(jumps) + 1, [len(order)]])
        for run in np.flatnonzero(np.diff(edges) > _LONGEST_TIE):
            start, stop = edges[run : run + 2]
            inner, inner_jumps = _along_curve(centres[order[start:stop]])
            order[start:stop] = order[start:stop][inner]
            jumps[start : stop - 1] = inner_jumps * 2.0**-64
    return order, jumps


@compiled
def _split(jumps: Array, nodes: Array) -> int:
    """Split each range at its largest jump, and return the number of nodes."""
    nodes[0, _START], nodes[0, _STOP], nodes[0, _DEPTH] = 0, len(jumps) + 1, 0
    node, count = 0, 1
    while node < count:
        start, stop = nodes[node, _START], nodes[node, _STOP]
        nodes[node, _CHILD], nodes[node, _TILT] = 0, -1
        if stop - start > _LEAF:
            cut, largest = (start + stop) // 2, 0.0
            for i in range(start, stop - 1):
                if jumps[i] > largest:
                    cut, largest = i + 1, jumps[i]
            nodes[node, _CHILD] = count
            nodes[count, _START], nodes[count, _STOP] = start, cut
            nodes[count + 1, _START], nodes[count + 1, _STOP] = cut, stop
            nodes[count, _DEPTH] = nodes[count + 1, _DEPTH] = nodes[node, _DEPTH] + 1
            count += 2
        node += 1
    return count


@compiled
def _enclose(nodes: Array, items: Array, boxes: Array) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, _CHILD]
        for axis in range(items.shape[2]):
            if child:
                low = min(boxes[child, 0, axis], boxes[child + 1, 0, axis])
                high = max(boxes[child, 1, axis], boxes[child + 1, 1, axis])
            else:
                low, high = np.inf, -np.inf
                for i in range(nodes[node, _START], nodes[node, _STOP]):
                    low, high = min(low, items[i, 0, axis]), max(high, items[i, 1, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high


@compiled
def _enclose_tilted(
    nodes: Array, rows: Array, items: Array, centres: Array, arms: Array, tilted: Array
) -> None:
    """Append to each axis of a tilted box the range that the node's items cover along it."""
    dim = centres.shape[1]
    for node in range(len(nodes)):
        box = nodes[node, _TILT]
        for axis in range(dim):
            low, high = np.inf, -np.inf
            for i in range(nodes[node, _START], nodes[node, _STOP]):
                row, middle, reach = rows[i], 0.0, 0.0
                for j in range(dim):
                    along = tilted[box, axis, j]
                    if row < 0:
                        middle += along * (items[i, 1, j] + items[i, 0, j]) / 2
                        reach += abs(along) * (items[i, 1, j] - items[i, 0, j]) / 2
                    else:
                        middle += along * centres[row, j]
                        arm = 0.0
                        for k in range(dim):
                            arm += tilted[box, axis, k] * arms[row, j, k]
                        reach += abs(arm)
                low, high = min(low, middle - reach), max(high, middle + reach)
            tilted[box, axis, dim], tilted[box, axis, dim + 1] = low, high


@compiled(inline=True)
def _squared_gap(boxes: Array, box: int, points: Array, i: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        x = points[i, axis]
        gap = max(max(boxes[box, 0, axis] - x, x - boxes[box, 1, axis]), 0.0)
        total += gap * gap
    return total


@compiled
def _search(
    nodes: Array,
    boxes: Array,
    tilted: Array,
    items: Array,
    order: Array,
    points: Array,
    radii: Array,
    first: int,
    closing_in: bool,
    stack: Array,
    stack_gaps: Array,
    pair_points: Array,
    pair_items: Array,
    pair_gaps: Array,
) -> tuple[int, int]:
    """List pairs until there is no room, and return the next point and the number of pairs."""
    dim = points.shape[1]
    count = 0
    for i in range(first, len(points)):
        limit, complete = radii[i] * radii[i], count
        stack[0], stack_gaps[0], top = 0, 0.0, 1
        while top:
            top -= 1
            node, gap = stack[top], stack_gaps[top]
            box = nodes[node, _TILT]
            if box >= 0:
                total = 0.0
                for axis in range(dim):
                    x = 0.0
                    for j in range(dim):
                        x += tilted[box, axis, j] * points[i, j]
                    x = max(max(tilted[box, axis, dim] - x, x - tilted[box, axis, dim + 1]), 0.0)
                    total += x * x
                gap = max(gap, total)
            if gap > limit:
                continue
            child = np.int64(nodes[node, _CHILD])
            if child:
                left = max(gap, _squared_gap(boxes, child, points, i))
                right = max(gap, _squared_gap(boxes, child + 1, points, i))
                stack[top], stack_gaps[top] = child + (left <= right), max(left, right)
                top += max(left, right) <= limit
                stack[top], stack_gaps[top] = child + (left > right), min(left, right)
                top += min(left, right) <= limit
                continue
            for item in range(np.int64(nodes[node, _START]), np.int64(nodes[node, _STOP])):
                own = max(gap, _squared_gap(items, item, points, i))
                if own <= limit:
                    if count == len(pair_points):
                        return i, complete
                    pair_points[count], pair_items[count] = i, order[item]
                    pair_gaps[count] = np.sqrt(own)
                    count += 1
                    if closing_in:
                        limit = own * (1 - 1e-9) if own else -1.0
    return len(points), count
