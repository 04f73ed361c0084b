"""The exact sum for a kernel with a radius: streamed once, and stored when it is used again."""

from typing import Any, NamedTuple

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array, aligned_empty, read_only
from ..runtime.compiled import compiled
from ..runtime.memory import available_bytes
from ..runtime.simd import WIDE_BYTES, full_like, lane_count, load_wide, pointer, store
from ..runtime.threads import run_blocks, run_in_order
from .bound import Bound, bind
from .direct import DirectSum
from .interactions import Interactions, members, tasks
from .interface import Sum, put_rows, take_rows, take_scaled
from .neighbours import Neighbours

_SHARE_OF_FREE_MEMORY = 0.25
_STORED_SECONDS = 0.9e-9


class Rows(NamedTuple):
    """Some rows of a sparse matrix in CSR form, over the few sources that they reach.

    Products are bound by memory, and short column numbers save a sixth of it.
    """

    targets: Array
    sources: Array
    offsets: Array
    columns: Array
    values: Array


class SparseSum(Sum):
    name = "sparse"

    def __init__(self, function: PairFunction, neighbours: Neighbours, precision: Any) -> None:
        self.function, self.neighbours, self.precision = function, neighbours, precision
        x, y = neighbours.targets.points, neighbours.sources.points
        lists = neighbours.lists(mirrored=x is y and function.symmetric)
        self._streamed = DirectSum(self.name, function, x, y, lists.bounded(function.seconds))
        self._products = 0
        self._stored: list[Rows] | None = None

    def cost(self, channels: int) -> float:
        return self._streamed.cost(channels) + len(self._streamed.y) * channels * 4e-9

    def apply(self, charges: Array) -> Array:
        return self.apply_weighted(charges[:, None], np.ones(len(charges)))

    def apply_weighted(self, values: Array, weights: Array) -> Array:
        values, order = values.reshape(len(values), -1), self.neighbours.targets.order
        self._products += 1
        if self._products == 2 and self._pays_to_store():
            self._stored = self._rows()
        if self._stored is not None:
            return _multiply(self._stored, np.ascontiguousarray(values, float), weights, len(order))
        charges = take_rows(values, self.neighbours.sources.order, weights)
        return put_rows(self._streamed.apply(charges), order)

    def _pays_to_store(self) -> bool:
        function, streamed = self.function, self._streamed
        if function.shape or function.is_complex or len(streamed.y) >= 2**32:
            return False
        lists = streamed.lists
        sampled = np.unique(np.linspace(0, len(lists.groups) - 1, 32).astype(int))
        values = [streamed.bound.fill(lists[g : g + 1]) for g in sampled if lists.widths[g]]
        density = sum(map(np.count_nonzero, values)) / max(sum(map(len, values)), 1)
        entries = density * lists.pairs * (1 + lists.mirrored)
        faster = 0 < entries * _STORED_SECONDS < streamed.cost(1)
        return faster and 12 * entries < _SHARE_OF_FREE_MEMORY * available_bytes()

    def _rows(self) -> list[Rows]:
        """Return the nonzero values of a real scalar function."""
        lists = self.neighbours.lists()
        bound = bind(self.function, self._streamed.x, self._streamed.y)
        seconds = lists.heights * lists.widths * (self.function.seconds + 2e-9)
        parts: list[Rows] = []
        run_in_order(
            lambda job: self._some_rows(bound, lists[job]), tasks(seconds, 12), parts.append
        )
        return parts

    def _some_rows(self, bound: Bound, lists: Interactions) -> Rows:
        block, ranges = bound.fill(lists), lists.ranges[lists.offsets[0] : lists.offsets[-1]]
        reached = np.sort(members(ranges))
        reached = reached[np.diff(reached, prepend=-1) > 0]
        count, offsets = np.count_nonzero(block), np.zeros(lists.height + 1, np.int64)
        columns = np.empty(count + 1, np.uint16 if len(reached) <= 2**16 else np.uint32)
        values = np.empty(count + 1, self.precision)
        local = np.searchsorted(reached, ranges), lists.offsets - lists.offsets[0]
        _compress(lists.heights, *local, block, offsets, columns, values)
        targets = self.neighbours.targets.order[lists.groups[0, 0] :][: lists.height]
        sources = self.neighbours.sources.order[reached]
        return Rows(targets, sources, offsets, columns[:count], values[:count])

    def _transpose(self) -> Sum:
        if self._streamed.lists.mirrored:
            return self
        return SparseSum(self.function.transposed(), self.neighbours.transposed(), self.precision)


def _multiply(matrix: list[Rows], values: Array, weights: Array, height: int) -> Array:
    kind, channels = matrix[0].values.dtype, values.shape[1]
    padded = channels if channels == 1 else channels + -channels % (WIDE_BYTES // kind.itemsize)
    size = 1.0
    if kind == np.float32:  # in which the weights of tiny cells would underflow
        size = weights.max()
        weights = weights / size
    result = aligned_empty((height, padded), kind)
    loop = _times_vector if channels == 1 else _times_block

    def work(rows: Rows, _: int) -> None:
        charges = aligned_empty((len(rows.sources) + 1, padded), kind)
        take_scaled(read_only(values), read_only(weights), rows.sources, charges)
        loop(rows.offsets, rows.columns, rows.values, charges, rows.targets, result)

    if sum(len(rows.values) for rows in matrix) * channels < 4e5:  # too little to share
        for rows in matrix:
            work(rows, 0)
    else:
        run_blocks(work, matrix)
    result = np.ascontiguousarray(result[:, :channels])
    return result * np.float64(size) if kind == np.float32 else result


@compiled
def _compress(
    heights: Array,
    ranges: Array,
    lists: Array,
    block: Array,
    offsets: Array,
    columns: Array,
    values: Array,
) -> None:
    row = read = written = 0
    for group in range(len(heights)):
        for _ in range(heights[group]):
            for place in range(lists[group], lists[group + 1]):
                for column in range(ranges[place, 0], ranges[place, 1]):
                    value = block[np.uintp(read)]
                    # Writing always and advancing sometimes avoids an unpredictable branch.
                    columns[np.uintp(written)], values[np.uintp(written)] = column, value
                    written += value != 0
                    read += 1
            row += 1
            offsets[row] = written


@compiled(reorder=True)
def _times_vector(
    offsets: Array, columns: Array, values: Array, q: Array, places: Array, out: Array
) -> None:
    charges = pointer(q)
    for row in range(len(offsets) - 1):
        total = values.dtype.type(0)
        for k in range(np.uintp(offsets[row]), np.uintp(offsets[row + 1])):
            total += values[k] * charges[columns[k]]
        out[np.uintp(places[row]), 0] = total


@compiled
def _times_block(
    offsets: Array, columns: Array, values: Array, q: Array, places: Array, out: Array
) -> None:
    charges, channels = pointer(q), q.shape[1]
    zero = full_like(load_wide(charges, 0), 0.0)
    for row in range(len(offsets) - 1):
        for c in range(0, channels, lane_count(zero)):
            total = zero
            for k in range(np.uintp(offsets[row]), np.uintp(offsets[row + 1])):
                total = total + load_wide(charges, columns[k] * channels + c) * values[k]
            store(pointer(out), places[row] * channels + c, total)
