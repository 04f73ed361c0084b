"""Spreads a sum over a Dask cluster: blocks of targets, with the sources sent once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.expansion import Expansion
from ..runtime.arrays import Array
from ..runtime.cluster import cluster_threads, share, submit, surviving
from ..runtime.curve import morton_order
from .assembly import Assembly
from .checking import checked_sum
from .choice import Request, assemble
from .interface import Geometry

_EXACT_BLOCKS_PER_THREAD = 8
_FEWEST_ROWS = 256


class DistributedAssembly:
    """Stands in for an `Assembly`, whose blocks of rows are planned and kept on the workers.

    With a tolerance each block meets it on `probes`, and so the whole does. Planning is seeded,
    so a block that is lost with its worker comes back the same.
    """

    def __init__(
        self,
        executor: Any,
        kernel: Expansion,
        geometry: Geometry,
        request: Request,
        probes: Array | None,
    ) -> None:
        m = len(geometry.targets)
        # A fast method pays for all sources in every block, so it gets as few blocks as possible.
        count = cluster_threads(executor) * (1 if request.tol else _EXACT_BLOCKS_PER_THREAD)
        order = morton_order(geometry.targets) if m else np.empty(0, int)
        self._rows = np.array_split(order, max(min(count, m // _FEWEST_ROWS), 1))
        self._executor, self._geometry = executor, geometry
        self._common = kernel, geometry.at_rows(slice(0)), request, probes if request.tol else None
        self._blocks: list[Any] = []

    def _gather(self, start: Callable[[list[Any]], list[Any]]) -> list[Any]:
        def run(lost: bool) -> list[Any]:
            if lost or not self._blocks:
                common = share(self._executor, self._common)
                self._blocks = [
                    submit(self._executor, _plan, common, *_targets(self._geometry, rows))
                    for rows in self._rows
                ]
            return self._executor.gather(start(self._blocks))

        return surviving(run)

    @property
    def method(self) -> str:
        names = self._gather(lambda blocks: [submit(self._executor, _method, b) for b in blocks])
        return " + ".join(dict.fromkeys(" + ".join(names).split(" + ")))

    def apply(self, values: Array) -> Array:
        def start(blocks: list[Any]) -> list[Any]:
            shared = share(self._executor, values)
            return [submit(self._executor, Assembly.apply, block, shared) for block in blocks]

        parts = np.concatenate(self._gather(start))
        result = np.empty_like(parts)
        result[np.concatenate(self._rows)] = parts
        return result

    def apply_transposed(self, values: Array) -> Array:
        def start(blocks: list[Any]) -> list[Any]:
            pairs = zip(blocks, self._rows, strict=True)
            return [
                submit(self._executor, _transposed, block, values[rows]) for block, rows in pairs
            ]

        return np.sum(self._gather(start), axis=0)


def _targets(geometry: Geometry, rows: Array) -> tuple[Array, Array | None]:
    return geometry.targets[rows], None if geometry.given is None else geometry.given[0][:, rows]


def _plan(common: tuple[Any, ...], targets: Array, inputs: Array | None) -> Assembly:
    kernel, sources, request, probes = common
    given = None if inputs is None else (inputs, sources.given[1])
    geometry = Geometry(targets, sources.sources, sources.weights, given)
    if probes is None:
        return assemble(kernel, geometry, request)
    return checked_sum(kernel, geometry, request, probes).assembly


def _method(block: Assembly) -> str:
    return block.method


def _transposed(block: Assembly, values: Array) -> Array:
    return block.transposed().apply(values)
