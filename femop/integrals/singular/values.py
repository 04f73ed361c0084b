"""Evaluates a kernel at offsets from its queries."""

from typing import Any

import numpy as np

from ...kernels.codegen import TILE_BYTES
from ...kernels.cores import PairFunction
from ...runtime.arrays import Array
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
            features, whole = program.sources(points, points), count // _TILE
            packed = np.empty((whole + 1, len(features), _TILE))
            for k, feature in enumerate(features):
                packed[:whole, k] = feature[: whole * _TILE].reshape(whole, _TILE)
                packed[whole, k] = feature[-1]
                packed[whole, k, : count % _TILE] = feature[whole * _TILE :]
            values = np.empty((1, len(packed) * _TILE))
            _run(self._tile.address, self._target.ravel(), packed, self._numbers, values)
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


@compiled
def _run(tile: int, target: Array, packed: Array, numbers: Array, values: Array) -> None:
    width = packed.shape[2]
    for i in range(len(packed)):
        sources = advance(pointer(packed), i * packed.shape[1] * width)
        out = advance(pointer(values), i * width)
        call_address(tile, (pointer(target), 1, sources, width, pointer(numbers), out))
