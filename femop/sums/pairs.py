"""Streams the pairs of points within a ball, with their weights, in blocks of bounded size."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..kernels.cores import squared_reach
from ..kernels.errors import KernelError
from ..kernels.mlp_network import Ball
from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.simd import pointer
from ..runtime.threads import run_in_order
from .interactions import Interactions, all_pairs, members, tasks
from .interface import Geometry
from .neighbours import MOST_DIMENSIONS, Neighbours

_LEAST_SECONDS = 4e-7  # per pair, which bounds the size of a block
_WORTH_A_JOB = 5e-3  # seconds, against which its set-up in Python is small
_SHARE_IN_BALL = 0.25  # of the pairs that a neighbour search lists, roughly


class Block(NamedTuple):
    """Pair p joins target `targets[rows[p]]` to source `columns[p]`. Rows ascend."""

    targets: Array
    rows: Array
    columns: Array
    weights: Array


class Pairs:
    """The pairs of a geometry that lie within a ball. Only one block at a time is ever listed."""

    def __init__(self, geometry: Geometry, ball: Ball) -> None:
        self.geometry, self.ball = geometry, ball
        x, y = geometry.targets, geometry.sources
        self._orders = np.arange(len(x)), np.arange(len(y))
        self.searched = ball.reach < np.inf and x.shape[1] <= MOST_DIMENSIONS and len(x) > 0
        if ball.reach == np.inf:
            x, y = x[:, :0], y[:, :0]
        elif not geometry.same_space:
            raise KernelError(
                f"a radius needs points of one dimension, not {x.shape[1]} and {y.shape[1]}"
            )
        if self.searched:
            near = Neighbours.of(geometry, ball.reach)
            self._lists, self._orders = near.lists(), (near.targets.order, near.sources.order)
            x, y = near.targets.points, near.sources.points
        else:
            self._lists = all_pairs(len(x), len(y), _LEAST_SECONDS, False)
        self._points = np.require(x, float, ["C", "W"]), np.require(y, float, ["C", "W"])

    @property
    def count(self) -> float:
        """The number of pairs, roughly."""
        return self._lists.pairs * (_SHARE_IN_BALL if self.searched else 1)

    def jobs(self, per_pair: float, per_target: float = 0.0) -> list[Interactions]:
        """Split the work into short jobs, given its seconds for each pair and each target."""
        per_pair = max(per_pair, _LEAST_SECONDS) * (_SHARE_IN_BALL if self.searched else 1)
        lists = self._lists.bounded(per_pair)
        seconds = lists.heights * (lists.widths * per_pair + per_target)
        count = int(np.clip(seconds.sum() / _WORTH_A_JOB, 2, 32))
        return [lists[task] for task in tasks(seconds, count)]

    def block(self, job: Interactions) -> Block:
        """List one job's pairs. Their weights include the mollifier and the normalisation."""
        block = self._unnormalised(job)
        if self.ball.normalize:
            return block._replace(weights=block.weights / self._masses[block.targets][block.rows])
        return block

    def run(
        self, task: Callable[[Block], Any], collect: Callable[[Any], object], *seconds: float
    ) -> None:
        """Run `task` on all blocks and cores, and `collect` its results in a fixed order."""
        if self.ball.normalize:
            _ = self._masses  # once, before the threads ask for them
        run_in_order(lambda job: task(self.block(job)), self.jobs(*seconds), collect)

    def _unnormalised(self, job: Interactions) -> Block:
        room = job.pairs + 1
        rows, columns, squares = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
        reach = squared_reach(self.ball.reach)
        lists = job.groups, job.offsets, job.ranges, int(job.widths.max())
        count = _list(*lists, *self._points, self._orders[1], reach, rows, columns, squares)
        rows, columns = rows[:count], columns[:count]
        weights = self.ball.mollified(self.geometry.weights.take(columns), squares[:count])
        targets = self._orders[0][members(job.groups)]
        if len(np.unique(job.groups[:, 0])) < len(job.groups):  # a large ball comes in pieces
            return _merged(Block(targets, rows, columns, weights))
        return Block(targets, rows, columns, weights)

    @functools.cached_property
    def _masses(self) -> Array:
        masses = np.zeros(len(self.geometry.targets))

        def weigh(job: Interactions) -> tuple[Array, Array]:
            block = self._unnormalised(job)
            return block.targets, np.bincount(block.rows, block.weights, len(block.targets))

        run_in_order(weigh, self.jobs(0), lambda part: np.add.at(masses, *part))
        return np.where(masses == 0, np.inf, masses)


def _merged(block: Block) -> Block:
    """Return the block with each target listed once."""
    targets, places = np.unique(block.targets, return_inverse=True)
    order = np.argsort(places[block.rows], kind="stable")
    return Block(targets, places[block.rows[order]], block.columns[order], block.weights[order])


@compiled
def _list(
    groups: Array,
    offsets: Array,
    ranges: Array,
    widest: int,
    x: Array,
    y: Array,
    order: Array,
    reach: float,
    rows: Array,
    columns: Array,
    squares: Array,
) -> int:
    """Write the pairs whose squared distance is within `reach`, and return their number."""
    dim = x.shape[1]
    box, near = np.empty((2, dim)), np.empty((dim + 2, widest + 1))
    index = np.empty(widest + 1, np.int64)
    out_rows, out_columns, out_squares = pointer(rows), pointer(columns), pointer(squares)
    row = count = 0
    for group in range(len(groups)):
        first, last = groups[group, 0], groups[group, 1]
        for axis in range(dim):
            low = high = x[first, axis]
            for i in range(first, last):
                low, high = min(low, x[i, axis]), max(high, x[i, axis])
            box[0, axis], box[1, axis] = low, high
        # Writing always and advancing sometimes avoids unpredictable branches.
        kept = 0
        for place in range(offsets[group], offsets[group + 1]):
            for j in range(np.uintp(ranges[place, 0]), np.uintp(ranges[place, 1])):
                square = 0.0
                for axis in range(dim):
                    gap = max(box[0, axis] - y[j, axis], y[j, axis] - box[1, axis], 0.0)
                    square += gap * gap
                    near[axis, np.uintp(kept)] = y[j, axis]
                index[np.uintp(kept)] = order[j]
                kept += square <= reach * (1 + 1e-12)
        for i in range(first, last):
            for k in range(kept):
                near[dim, k] = 0.0
            for axis in range(dim):
                # Two loops, since a fused multiply-add would break ties unlike NumPy.
                own = x[i, axis]
                for k in range(kept):
                    near[dim + 1, k] = (own - near[axis, k]) * (own - near[axis, k])
                for k in range(kept):
                    near[dim, k] += near[dim + 1, k]
            for k in range(kept):
                square = near[dim, k]
                out_rows[count], out_columns[count], out_squares[count] = row, index[k], square
                count += square <= reach
            row += 1
    return count
