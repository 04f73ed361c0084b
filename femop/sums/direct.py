"""The exact sum over the listed pairs of points, with no matrix ever stored."""

import contextlib
import functools
from typing import Any

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from ..runtime.threads import run_in_order, serial_blas
from . import loops
from .bound import Bound, bind
from .interactions import Interactions, all_pairs, tasks
from .interface import Geometry, Sum, by_columns

_MOST_COLUMNS = 64
# Below this many pairs, float32 saves less time than the check of its accuracy takes.
_FEWEST_SINGLE_PAIRS = 2e6
_FEWEST_SINGLE_ROWS = 500


def pair_seconds(function: PairFunction, channels: int, mirrored: bool = False) -> float:
    """Estimate the time to evaluate one pair and multiply by its charges."""
    return function.seconds + 0.06e-9 * channels * (1 + mirrored)


class DirectSum(Sum):
    def __init__(
        self,
        name: str,
        function: PairFunction,
        x: Array,
        y: Array,
        lists: Interactions,
        precision: Any = np.float64,
    ) -> None:
        self.name, self.function, self.x, self.y, self.lists = name, function, x, y, lists
        self._precision = precision

    @functools.cached_property
    def bound(self) -> Bound:
        worthwhile = self.lists.pairs > _FEWEST_SINGLE_PAIRS and len(self.x) > _FEWEST_SINGLE_ROWS
        return bind(self.function, self.x, self.y, self._precision if worthwhile else np.float64)

    def _seconds(self, pairs: Any, sources: Any, channels: int) -> Any:
        packing = 2e-9 + 1e-9 * channels * (1 + self.lists.mirrored)
        return (
            pairs * pair_seconds(self.function, channels, self.lists.mirrored) + sources * packing
        )

    def cost(self, channels: int) -> float:
        return self._seconds(self.lists.pairs, self.lists.width, channels)

    def apply(self, charges: Array) -> Array:
        most = _MOST_COLUMNS * (self.function.shape[1] if self.function.shape else 1)
        if self.bound.precision == np.float64:
            return by_columns(self._apply, charges, most)
        # Weights of nanometre cells would underflow in float32.
        size = max(charges.max(), -charges.min()) or 1.0
        return by_columns(self._apply, charges / size, most) * size

    def _apply(self, charges: Array) -> Array:
        bound, lists = self.bound, self.lists
        charges = np.require(charges, bound.precision, ["C", "W"])
        c_out, c_in = self.function.shape or (1, 1)
        kind = complex if self.function.is_complex else float
        result = np.zeros((len(self.x), charges.shape[1] // c_in * c_out), kind)
        if not lists.pairs:
            return result
        if self.cost(charges.shape[1]) < 6e-4:
            _collect(lists, *bound.multiply(lists, charges), result)
            return result

        jobs = tasks(self._seconds(lists.heights * lists.widths, lists.widths, charges.shape[1]))
        with contextlib.nullcontext() if self.function.program else serial_blas:
            run_in_order(
                lambda part: (part, *bound.multiply(part, charges)),
                [lists[job] for job in jobs],
                lambda done: _collect(*done, result),
            )
        return result

    def _transpose(self) -> Sum:
        if self.lists.mirrored:
            return self
        function = self.function.transposed()
        if self.lists.pairs == len(self.x) * len(self.y):
            lists = all_pairs(len(self.y), len(self.x), function.seconds, False)
        else:
            lists = Interactions.between(self.lists.ranges, self.lists.targets, function.seconds)
        return DirectSum(self.name, function, self.y, self.x, lists, self._precision)


def _collect(lists: Interactions, sums: Array, mirrored: Array, result: Array) -> None:
    if result.dtype.kind == "c":
        sums, mirrored, result = (array.view(float) for array in (sums, mirrored, result))
    loops.collect(lists.groups, lists.offsets, lists.ranges, sums, mirrored, result)


def dense_sum(function: PairFunction, geometry: Geometry, precision: Any = np.float64) -> DirectSum:
    """Return the sum over every pair."""
    x, y = geometry.targets, geometry.sources
    mirrored = geometry.same_points and function.symmetric
    lists = all_pairs(len(x), len(y), function.seconds, mirrored)
    return DirectSum("dense", function, x, y, lists, precision)
