"""A pair function bound to its points, ready to be evaluated over interaction lists."""

import abc
import functools
import math
from typing import Any

import numpy as np

from ..kernels.cores import PairFunction
from ..kernels.expression import Evaluator
from ..runtime.arrays import Array, read_only
from ..runtime.curve import bounds
from ..runtime.threads import run_blocks
from . import loops
from .interactions import Interactions, cut, tasks

_NUMPY_BLOCK = 1 << 15  # values at a time, which keeps NumPy's temporaries in cache
_SINGLE_ERROR = 2e-6
_FEWEST_BOXED_PAIRS = 8e6  # to repay the search for the ranges of a tile's arguments


class Bound(abc.ABC):
    """Evaluates `function` between `x` and `y`."""

    precision: Any = np.float64

    def __init__(self, function: PairFunction, x: Array, y: Array) -> None:
        self.function, self.x, self.y = function, x, y

    @abc.abstractmethod
    def multiply(self, lists: Interactions, charges: Array) -> tuple[Array, Array]:
        """Return the groups' sums and their mirrored effects, as `loops.collect` takes them."""

    @abc.abstractmethod
    def fill(self, lists: Interactions) -> Array:
        """Return the groups' matrices of a scalar function, flat, one after another."""


class _Compiled(Bound):
    def __init__(self, function: PairFunction, x: Array, y: Array, precision: Any) -> None:
        super().__init__(function, x, y)
        program: Any = function.program
        self.precision = precision
        targets, sources = _features(program.targets, x), _features(program.sources, y)
        if precision == np.float32:  # a common origin, so that differences survive the cast
            targets, sources = targets.copy(), sources.copy()
            for f, g, sign in program.differences:
                middle = (sources[:, g].min() + sources[:, g].max()) / 2
                targets[:, f] -= sign * middle
                sources[:, g] -= middle
        large = program.calls and len(x) * len(y) > _FEWEST_BOXED_PAIRS
        boxes = (np.array(bounds(x)), np.array(bounds(y))) if large else None
        self._tile = program.compiled(precision.__name__, boxes)
        with np.errstate(over="ignore"):
            arrays = [
                read_only(np.asarray(a, precision)) for a in (program.numbers, targets, sources)
            ]
        self._arguments = (self._tile.address, *arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Compiled, (
            self.function,
            self.x,
            self.y,
            self.precision,
        )  # an address cannot travel

    def multiply(self, lists: Interactions, charges: Array) -> tuple[Array, Array]:
        channels = charges.shape[1]
        sums = np.zeros((lists.height + 3, channels))
        mirrored = np.empty((lists.width if lists.mirrored else 0, channels), self.precision)
        loops.multiply(
            *self._arguments, lists.groups, lists.offsets, lists.ranges, charges, sums, mirrored
        )
        return sums, mirrored

    def fill(self, lists: Interactions) -> Array:
        values = np.empty(lists.pairs, self.precision)
        loops.fill(
            *self._arguments, lists.groups, lists.offsets, lists.ranges, lists.widths, values
        )
        return values


def _features(evaluate: Evaluator, points: Array) -> Array:
    if evaluate.axes == list(range(points.shape[1])):
        return points
    columns = evaluate(points, points)
    features = np.empty((len(points), len(columns)))
    for place, column in enumerate(columns):
        features[:, place] = column
    return features


class _Interpreted(Bound):
    def multiply(self, lists: Interactions, charges: Array) -> tuple[Array, Array]:
        c_out, c_in = self.function.shape or (1, 1)
        batch = charges.shape[1] // c_in
        kind = complex if self.function.is_complex else float
        sums, mirrored = [], [np.empty((0, batch * c_out), kind)]
        for rows, sources in lists:
            x = self.x[rows]
            total = np.zeros((len(x), c_out, batch), kind)
            step = max(_NUMPY_BLOCK // (len(x) * math.isqrt(c_out * c_in)), 16)
            for start in range(0, len(sources), step):
                columns = sources[start : start + step]
                block = self.function.values(x, self.y[columns]).reshape(len(x), -1, c_out, c_in)
                with np.errstate(all="ignore"):
                    q = charges[columns].reshape(-1, batch, c_in)
                    total += np.tensordot(block, q, ([1, 3], [0, 2]))
                    if lists.mirrored:
                        mirrored.append(block[:, :, 0, 0].T @ charges[rows])
            sums.append(total.swapaxes(1, 2).reshape(len(x), -1))
        return np.concatenate(sums), np.concatenate(mirrored)

    def fill(self, lists: Interactions) -> Array:
        blocks = [self.function.values(self.x[i], self.y[j]) for i, j in lists if len(j)]
        return np.concatenate([np.empty(0), *blocks], axis=None)


def bind(function: PairFunction, x: Array, y: Array, precision: Any = np.float64) -> Bound:
    """Bind `function` to points, in float32 only if that is asked for and is accurate."""
    if function.program is None:
        return _Interpreted(function, x, y)
    if precision == np.float32 and not (function.apart or function.program.has_jumps):
        single = _Compiled(function, x, y, np.float32)
        if _is_accurate(single):
            return single
    return _Compiled(function, x, y, np.float64)


def _is_accurate(single: Bound) -> bool:
    """Compare some whole rows with float64, which shows narrow peaks and lost phases alike."""
    m, n = len(single.x), len(single.y)
    rows = np.unique(np.linspace(0, m - 1, 6).astype(np.int64))
    lists = Interactions(
        np.column_stack([rows, rows + 1]), np.arange(len(rows) + 1), np.tile([0, n], (len(rows), 1))
    )
    exact = single.function.values(single.x[rows], single.y)
    with np.errstate(all="ignore"):
        error = np.abs(single.fill(lists).reshape(exact.shape) - exact).sum(axis=1)
        return bool((error <= _SINGLE_ERROR * np.abs(exact).sum(axis=1)).all())


def matrices(function: PairFunction, x: Array, y: Array) -> Array:
    """Return a scalar function's (batch, m, n) values at x (batch, m, dx) and y (batch, n, dy)."""
    (batch, m, dx), (_, n, dy) = x.shape, y.shape
    bound = bind(function, x.reshape(-1, dx), y.reshape(-1, dy))
    lists = _diagonal_blocks(batch, m, n)
    values = np.empty((batch * m, n))

    def work(task: slice, _: int) -> None:
        part = lists[task]
        values[part.groups[0, 0] : part.groups[-1, 1]] = bound.fill(part).reshape(-1, n)

    run_blocks(work, tasks(lists.heights * n * (function.seconds + 1e-9)))
    return values.reshape(batch, m, n)


@functools.lru_cache(maxsize=32)
def _diagonal_blocks(batch: int, m: int, n: int) -> Interactions:
    steps = np.arange(batch)[:, None] + [0, 1]
    groups, owners = cut(m * steps, max(_NUMPY_BLOCK // n, 32))
    return Interactions(groups, np.arange(len(groups) + 1), n * steps[owners])
