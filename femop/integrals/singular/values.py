"""Evaluates a kernel at offsets from its queries."""

from typing import Any

import numpy as np

from ...kernels.codegen import TILE_BYTES
from ...kernels.cores import PairFunction
from ...runtime.arrays import Array, read_only
from ...runtime.compiled import compiled
from ...runtime.simd import advance, call_address, pointer
from ...sums.bound import bind
from ...sums.interactions import Interactions

_TILE = TILE_BYTES // 8


class OffsetKernel:
    """κ(x, x + offset). A stationary kernel never sees x, so small offsets keep their digits."""

    def __init__(self, core: PairFunction, dim: int) -> None:
        self.core, self._origin = core, np.zeros((1, dim))
        if program := core.program:
            self._tile = program.compiled("float64")
            self._numbers = np.array(program.numbers, float)
            self._target = np.array(program.targets(self._origin, self._origin), float)

    def __call__(self, x: Array, rows: Array, ends: Array, offsets: Array) -> Array:
        """Return (entries, points) values. The offsets up to `ends[i]` are from x[rows[i]]."""
        dim, count = self._origin.shape[1], int(ends[-1])
        points = offsets[:dim, :count].T
        program: Any = self.core.program
        if self.core.stationary and program:
            features = tuple(map(read_only, program.sources(points, points)))
            values = np.empty((1, count + _TILE))
            _run(self._tile.address, self._target.ravel(), features, self._numbers, values)
            return values[:, :count]
        if self.core.stationary:
            return self.core.values(self._origin, points)
        last = np.append(np.flatnonzero(np.diff(rows)), len(rows) - 1)
        edges, steps = np.append(0, ends[last]), np.arange(len(last) + 1)
        targets = x[rows[last], :dim]
        lists = Interactions(_ranges(steps), steps, _ranges(edges))
        bound = bind(self.core, targets, np.repeat(targets, np.diff(edges), axis=0) + points)
        return bound.fill(lists).reshape(count, -1).T


def _ranges(edges: Array) -> Array:
    return np.column_stack([edges[:-1], edges[1:]])


def pair_sums(values: Array, weights: Array, ends: Array) -> Array:
    """Return the (entries, terms, pairs) sums of values times weights over each pair's points."""
    sums = np.empty((len(values), len(weights), len(ends)), values.dtype)
    for entry, row in zip(sums, values, strict=True):
        _add_up(np.ascontiguousarray(row), weights, ends, entry)
    return sums


@compiled
def _run(tile: int, target: Array, features: Any, numbers: Array, values: Array) -> None:
    packed, count = np.empty((len(features), _TILE)), len(features[0])
    for start in range(0, count, _TILE):
        size = min(_TILE, count - start)
        for k in range(len(features)):
            feature = advance(pointer(features[k]), start)
            for j in range(size):
                packed[k, j] = feature[j]
            for j in range(size, _TILE):
                packed[k, j] = feature[0]
        out = advance(pointer(values), start)
        call_address(tile, (pointer(target), 1, pointer(packed), _TILE, pointer(numbers), out))


@compiled(reorder=True)
def _add_up(values: Array, weights: Array, ends: Array, sums: Array) -> None:
    for term in range(len(weights)):
        start = np.uintp(0)
        for pair in range(len(ends)):
            total = values.dtype.type(0)
            for k in range(start, np.uintp(ends[pair])):
                total += values[k] * weights[term, k]
            sums[term, pair], start = total, np.uintp(ends[pair])
