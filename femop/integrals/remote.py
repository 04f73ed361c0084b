"""Runs the sums of a composition on a Dask cluster. Its sparse corrections stay here."""

import copy

import numpy as np

from ..runtime.arrays import Array
from ..sums import Request
from ..sums.distributed import DistributedAssembly
from .parts import Composition, mapped, norms


class RemoteAssembly:
    """Stands in for the composition's `Assembly`."""

    def __init__(
        self, executor: object, composition: Composition, request: Request, probes: Array
    ) -> None:
        self._parts, self._flipped = composition.parts, False
        self._near = composition._replace(parts=[]).assemble(request)
        self.sizes, self.shape = self._near.sizes, self._near.shape
        self._plan(executor, request, probes)
        if request.tol and composition.corrections:
            # Each sum meets `tol` against itself, and the corrections may cancel much of it.
            pairs = zip(self._parts, self._sums, strict=True)
            sizes = sum(norms(each.apply(part.at_sources(probes))) for part, each in pairs)
            share = float(np.min(norms(self.apply(probes)) / np.where(sizes > 0, sizes, 1)))
            if share < 0.9:
                self._plan(executor, request._replace(tol=request.tol * share), probes)

    def _plan(self, executor: object, request: Request, probes: Array) -> None:
        self._sums = [
            DistributedAssembly(
                executor, part.kernel, part.geometry, part.suited(request), part.at_sources(probes)
            )
            for part in self._parts
        ]

    @property
    def method(self) -> str:
        names = [each.method for each in self._sums] + [self._near.method] * bool(self._near.stages)
        return " + ".join(dict.fromkeys(" + ".join(names).split(" + ")))

    def transposed(self) -> "RemoteAssembly":
        other = copy.copy(self)
        other._near, other._flipped = self._near.transposed(), not self._flipped
        other.sizes, other.shape = self.sizes[::-1], self.shape[::-1]
        return other

    def apply(self, values: Array) -> Array:
        total = self._near.apply(values)
        for part, each in zip(self._parts, self._sums, strict=True):
            if not self._flipped:
                total = total + mapped(part.means, each.apply(part.at_sources(values)))
            elif part.samples is None:
                total = total + each.apply_transposed(values)
            else:
                sums = each.apply_transposed(mapped(part.means.T, values))
                total = total + mapped(part.samples.T, sums)
        return total
