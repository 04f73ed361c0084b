"""An integral operator as plain sums and sparse corrections, joined into one assembly."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels.expansion import Expansion, Term
from ..runtime.arrays import Array
from ..sums import Assembly, Geometry, Request, assemble, checked_sum
from ..sums.assembly import Stage, narrowest
from ..sums.checking import Outcome, measured, tightened
from ..sums.interface import Sum


class Part(NamedTuple):
    """A kernel between points of its own, reached through two sparse matrices.

    `samples` maps values at the tags to values at the sources, and `means` maps the sums at the
    targets to the queries. Without them this is the plain Riemann sum.
    """

    kernel: Expansion
    geometry: Geometry
    means: Any = None
    samples: Any = None

    @property
    def charges(self) -> Any:
        """The sparse map from values at the tags to weighted values at the sources."""
        from scipy.sparse import diags_array

        weights = diags_array(self.geometry.weights, format="csr")
        return weights if self.samples is None else weights @ self.samples

    def at_sources(self, values: Array) -> Array:
        return mapped(self.samples, values)

    def suited(self, request: Request) -> Request:
        """Single precision would not survive the cancellation by a correction."""
        return request if self.samples is None else request._replace(precision=np.float64)

    def planned(self, request: Request) -> Assembly:
        return assemble(self.kernel, self.geometry, self.suited(request))


class Correction(NamedTuple):
    """A sparse matrix, weights included, that stands in a term for its core.

    Its rows belong to the queries `order`, or else to all in turn.
    """

    term: Term
    matrix: Any
    order: Array | None = None


class _Between(Sum):
    """A sum between two sparse maps of points."""

    weighted = False

    def __init__(self, after: Any, inner: Sum, before: Any) -> None:
        self.after, self.inner, self.before = after, inner, before
        self.name, self.exact = inner.name, inner.exact

    def apply(self, charges: Array) -> Array:
        return self.after @ self.inner.apply(self.before @ charges)

    def cost(self, channels: int) -> float:
        return self.inner.cost(channels)

    def _transpose(self) -> Sum:
        return _Between(self.before.T, self.inner.transposed, self.after.T)


class _Stored(Sum):
    name, weighted = "near field", False

    def __init__(self, matrix: Any, shape: Any, rows: Array | None, columns: Array | None) -> None:
        self.matrix, self.shape, self.rows, self.columns = matrix, shape, rows, columns

    def apply(self, charges: Array) -> Array:
        c_out, c_in = self.shape
        if self.columns is not None:
            charges = charges.take(self.columns, axis=0)
        batch = charges.shape[1] // c_in
        sums = self.matrix @ charges.reshape(-1, batch, c_in).swapaxes(1, 2).reshape(-1, batch)
        sums = sums.reshape(-1, c_out, batch).swapaxes(1, 2).reshape(-1, batch * c_out)
        if self.rows is not None:
            sums[self.rows] = sums.copy()
        return sums

    def cost(self, channels: int) -> float:
        return self.matrix.nnz * channels * 1e-9

    def _transpose(self) -> Sum:
        return _Stored(self.matrix.T, self.shape[::-1], self.columns, self.rows)


class Composition(NamedTuple):
    """The sum of parts and corrections, from the sources of `geometry` to its targets."""

    parts: Sequence[Part]
    corrections: Sequence[Correction]
    geometry: Geometry
    shape: tuple[int, ...]

    def assemble(self, request: Request) -> Assembly:
        """Plan every part, aiming at `request.tol` without checking it."""
        return self._joined([part.planned(request) for part in self.parts], self.corrections)

    def checked(self, request: Request, values: Array) -> Outcome:
        """Return an assembly that meets `request.tol` on (n, batch, c) values, and its result."""
        if len(self.parts) == 1 and not self.corrections:
            return checked_sum(self.parts[0].kernel, self.geometry, request, values)
        near = self._joined([], self.corrections).apply(values)

        def attempt(trial: Request) -> Outcome:
            plans, result, errors = [], near, np.zeros(values.shape[1])
            for part in self.parts:
                given = part.at_sources(values)
                plan, sums, error = measured(part.kernel, part.geometry, part.suited(trial), given)
                plans.append(plan)
                result = result + mapped(part.means, sums)
                errors += error and error * norms(sums)
            # Terms that a correction cancels may be huge, so only the result sets the scale.
            with np.errstate(all="ignore"):
                error = float(np.where(errors == 0, 0, errors / norms(result)).max())
            return Outcome(self._joined(plans, self.corrections), result, error)

        return tightened(attempt, request)

    def _joined(self, plans: list[Assembly], corrections: Sequence[Correction]) -> Assembly:
        stages = [
            stage
            if part.samples is None
            else stage._replace(method=_Between(part.means, stage.method, part.charges))
            for part, plan in zip(self.parts, plans, strict=False)
            for stage in plan.stages
        ]
        for term, matrix, order in corrections:
            method = _Stored(matrix, term.core.shape or (1, 1), order, None)
            stages.append(Stage(method, *narrowest(term)))
        sizes = len(self.geometry.targets), len(self.geometry.sources)
        return Assembly(stages, self.geometry.weights, sizes, self.shape)


def mapped(matrix: Any, values: Array) -> Array:
    """Apply a sparse map of points, if there is one, to (points, batch, c) values."""
    if matrix is None:
        return values
    return (matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def norms(sums: Array) -> Array:
    return np.sqrt(np.sum(np.abs(sums) ** 2, axis=(0, 2)))
