"""The exact sum for a kernel with a radius: streamed once, and stored when it is used again."""

from typing import Any, NamedTuple

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.memory import available_bytes
from ..runtime.simd import VECTOR_BYTES, full_like, lane_count, load, pointer, store
from ..runtime.threads import run_blocks, run_in_order
from .bound import Bound, bind
from .direct import DirectSum
from .interactions import Interactions, tasks
from .interface import Geometry, Reordered, Sum
from .neighbours import Neighbours

_SHARE_OF_FREE_MEMORY = 0.25
_STORED_SECONDS = 0.9e-9


class Rows(NamedTuple):
    """Consecutive rows of a sparse matrix, in CSR form."""

    first: int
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
        return self._streamed.cost(channels)

    def apply(self, charges: Array) -> Array:
        self._products += 1
        if self._products == 2 and self._pays_to_store():
            self._stored = self.rows()
        if self._stored is None:
            return self._streamed.apply(charges)
        return _multiply(self._stored, charges, len(self._streamed.x))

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

    def rows(self) -> list[Rows]:
        """Return the nonzero values of a real scalar function, between the sorted points."""
        lists = self.neighbours.lists()
        bound = bind(self.function, self._streamed.x, self._streamed.y)
        seconds = lists.heights * lists.widths * (self.function.seconds + 2e-9)
        parts: list[Rows] = []
        run_in_order(lambda job: self._rows(bound, lists[job]), tasks(seconds, 8), parts.append)
        return parts

    def _rows(self, bound: Bound, lists: Interactions) -> Rows:
        block = bound.fill(lists)
        count = np.count_nonzero(block)
        offsets = np.zeros(lists.height + 1, np.int64)
        columns, values = np.empty(count + 1, np.uint32), np.empty(count + 1, self.precision)
        _compress(lists.heights, lists.offsets, lists.ranges, block, offsets, columns, values)
        return Rows(int(lists.groups[0, 0]), offsets, columns[:count], values[:count])

    def _transpose(self) -> Sum:
        if self._streamed.lists.mirrored:
            return self
        return SparseSum(self.function.transposed(), self.neighbours.transposed(), self.precision)


def sparse_sum(function: PairFunction, geometry: Geometry, precision: Any) -> Reordered:
    neighbours = Neighbours.of(geometry, function.radius or np.inf)
    inner = SparseSum(function, neighbours, precision)
    return Reordered(inner, neighbours.targets.order, neighbours.sources.order)


def _multiply(matrix: list[Rows], charges: Array, height: int) -> Array:
    kind = matrix[0].values.dtype
    channels = charges.shape[1]
    padding = 0 if channels == 1 else -channels % (VECTOR_BYTES // kind.itemsize)
    charges = np.require(
        np.pad(charges, ((0, 0), (0, padding))) if padding else charges, kind, ["C", "W"]
    )
    result = np.empty((height, channels + padding), kind)
    loop = _times_vector if channels == 1 else _times_block

    def work(rows: Rows, _: int) -> None:
        loop(rows.offsets, rows.columns, rows.values, charges, result[rows.first :])

    if sum(len(rows.values) for rows in matrix) * channels < 4e5:  # too little to share
        for rows in matrix:
            work(rows, 0)
    else:
        run_blocks(work, matrix)
    return np.ascontiguousarray(result[:, :channels])


@compiled
def _compress(
    heights: Array,
    lists: Array,
    ranges: Array,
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
def _times_vector(offsets: Array, columns: Array, values: Array, q: Array, out: Array) -> None:
    charges = pointer(q)
    for row in range(len(offsets) - 1):
        total = values.dtype.type(0)
        for k in range(np.uintp(offsets[row]), np.uintp(offsets[row + 1])):
            total += values[k] * charges[columns[k]]
        out[row, 0] = total


@compiled
def _times_block(offsets: Array, columns: Array, values: Array, q: Array, out: Array) -> None:
    charges, channels = pointer(q), q.shape[1]
    zero = full_like(load(charges, 0), 0.0)
    for row in range(len(offsets) - 1):
        for c in range(0, channels, lane_count(zero)):
            total = zero
            for k in range(np.uintp(offsets[row]), np.uintp(offsets[row + 1])):
                total = total + load(charges, columns[k] * channels + c) * values[k]
            store(pointer(out), row * channels + c, total)
