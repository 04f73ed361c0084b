"""Sums a stationary kernel between equal boxes, with one matrix product per offset."""

import functools
from dataclasses import dataclass

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.threads import run_in_order
from .bound import Bound, bind
from .interactions import Interactions, tasks

ENTRY_SECONDS = 0.065e-9  # per entry of a translation matrix, pair of boxes and channel
_BOXES_AT_ONCE = 1024
_ROWS_AT_ONCE = 192


@dataclass(frozen=True, eq=False)
class Translations:
    """Box `targets[i]` meets box `sources[i]`, which lies `offsets[i]` widths from it.

    Every box has the same `points` about its centre.
    """

    function: PairFunction
    points: Array
    width: float
    targets: Array
    sources: Array
    offsets: Array

    def transposed(self) -> "Translations":
        function = self.function.transposed()
        return Translations(
            function, self.points, self.width, self.sources, self.targets, -self.offsets
        )

    def cost(self, channels: int) -> float:
        return len(self.targets) * len(self.points) ** 2 * channels * ENTRY_SECONDS

    @functools.cached_property
    def _schedule(self) -> tuple[Bound, Array, Array, Array, Array]:
        """Sort the pairs into runs that share a chunk of targets and an offset."""
        dim = self.points.shape[1]
        kinds = np.ravel_multi_index(tuple(self.offsets.T + 3), (7,) * dim)
        keys = self.targets // _BOXES_AT_ONCE * 7**dim + kinds
        order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        shifts = np.indices((7,) * dim).reshape(dim, -1, 1).T[0] - 3
        shifted = self.points + self.width * shifts[:, None]
        bound = bind(self.function, self.points, shifted.reshape(-1, dim))
        runs = np.append(starts, len(order))
        return bound, runs, kinds[order[starts]], self.targets[order], self.sources[order]

    def add(self, charges: Array, result: Array) -> None:
        """Add the effect of (source boxes, c, k) `charges` to the (target boxes, c, k) `result`."""
        bound, runs, kinds, targets, sources = self._schedule
        channels, k = charges.shape[1:]

        def work(job: slice) -> tuple[int, Array]:
            count, edges = job.stop - job.start, runs[job.start : job.stop + 1]
            # The matrices are cheaper to evaluate again than to keep.
            lists = Interactions(
                np.tile([0, k], (count, 1)), np.arange(count + 1), k * (kinds[job, None] + [0, 1])
            )
            reached = targets[edges[0] : edges[-1]]
            first = reached.min()
            part = np.zeros((reached.max() + 1 - first, channels, k))
            blocks = bound.fill(lists).reshape(count, k, k)
            _translate(blocks, edges, targets, first, sources, charges, part)
            return first, part

        def collect(done: tuple[int, Array]) -> None:
            result[done[0] : done[0] + len(done[1])] += done[1]

        seconds = k * k * (np.diff(runs) * channels * ENTRY_SECONDS + self.function.seconds + 1e-9)
        run_in_order(work, tasks(seconds, 24), collect)


@compiled
def _translate(
    blocks: Array,
    runs: Array,
    targets: Array,
    first: int,
    sources: Array,
    charges: Array,
    result: Array,
) -> None:
    channels, k = charges.shape[1:]
    step = max(_ROWS_AT_ONCE // channels, 1)
    size = channels * k
    gathered, product = np.empty((step, size)), np.empty((step, size))
    inward, outward = charges.reshape(-1, size), result.reshape(-1, size)
    for run in range(len(blocks)):
        for start in range(runs[run], runs[run + 1], step):
            count = min(step, runs[run + 1] - start)
            for i in range(count):
                row, source = gathered[i], inward[sources[start + i]]
                for j in range(size):
                    row[j] = source[j]
            np.dot(gathered[:count].reshape(-1, k), blocks[run].T, product[:count].reshape(-1, k))
            for i in range(count):
                row, target = product[i], outward[targets[start + i] - first]
                for j in range(size):
                    target[j] += row[j]
