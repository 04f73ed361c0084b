"""Evaluates an operator to a requested error, by raising the degree and refining the mesh."""

import contextlib
import logging
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..mesh import Mesh, MeshError, require_mesh
from ..neural import Function, Inputs, NeuralOperator, as_operator, functions_in
from ..runtime.arrays import Array, as_count, as_points, as_positive, frozen
from .comparison import Comparison, compare, queries_on, with_tags
from .defects import Factors, disagreement, worst_cells
from .outcome import EstimatedField, Step, ToleranceError
from .scan import overlooked
from .trials import Trial

log = logging.getLogger("femop")

_DEFAULT_CELLS = 100_000
_TAGS_PER_CELL = 30  # of the budget, since a high degree costs as much as many cells
_QUICK_QUERIES = 128
_FIRST_DEGREE, _ROUGH_DEGREE, _HIGHEST_DEGREE = 4, 10, 14
_SMOOTH_RATE = 0.1
_LOCAL_SHARE = 0.3  # of the cells; beyond it bisection costs about as much as splitting them all
_SUM_SHARE = 1 / 400  # of the request, for the error of each sum


def evaluate_to_tolerance(
    G: Any,
    a: Inputs,
    mesh: Mesh,
    error: float = 1e-5,
    *,
    at: ArrayLike | Mesh | None = None,
    max_cells: int | None = None,
    seed: int = 0,
) -> EstimatedField:
    """Return G(a), with an estimated sup-norm error against the continuum of at most `error`.

    Args:
        G: a `NeuralOperator`, a `Layer` or a single kernel.
        a: a function from (n, d) points to (n,), (n, c) or (batch, n, c) values, or a list of them.
        mesh: the domain of integration. Refinement starts from it, so a coarse one is best.
        error: the absolute error allowed.
        at: where the error must hold: all over `mesh` by default, all over another `Mesh`, or at
            (m, d) points.
        max_cells: the cell budget; by default 100,000, or the cells of `mesh` if it has more.
        seed: fixes the points at which the error is measured.

    Raises:
        ToleranceError: with the error reached, if cells, memory or float64 do not suffice.
    """
    operator, error = as_operator(G), as_positive(error, "error")
    require_mesh(mesh)
    if not (functions := functions_in(a)):
        raise TypeError(
            f"a must be a function of points or a list of them, not {type(a).__name__}: "
            "refinement needs new values, so turn samples into a field with reconstruct"
        )
    cells = len(mesh.volumes)
    budget = max(_DEFAULT_CELLS, cells) if max_cells is None else as_count(max_cells, "max_cells")
    if budget < cells:
        raise ValueError(f"max_cells is {budget:,}, but the mesh already has {cells:,} cells")
    if at is not None and not isinstance(at, Mesh):
        at = frozen(as_points(at, "the query points `at`"))
        if not len(at):
            raise ValueError("the error needs at least one query point, but `at` is empty")
    batched = not callable(a) or np.ndim(a(mesh.centroids.copy())) == 3
    search = _Search(operator, functions, error, at, budget, as_count(seed, "seed"), batched)
    return search.run(mesh)


class _Exhausted(Exception):
    """No better rule is within reach."""


class _Search:
    """Keeps three rules of rising degree on one mesh, and improves them until the last is good."""

    def __init__(
        self,
        operator: NeuralOperator,
        functions: list[Function],
        request: float,
        at: Mesh | Array | None,
        budget: int,
        seed: int,
        batched: bool,
    ) -> None:
        self._operator, self._functions, self._batched = operator, functions, batched
        self._request, self._at, self._budget, self._seed = request, at, budget, seed
        self._most_tags = _TAGS_PER_CELL * max(budget, _DEFAULT_CELLS)
        self._history: list[Step] = []
        self._trials: list[Trial] = []
        self._sensitivity = 1.0

    def run(self, mesh: Mesh) -> EstimatedField:
        self._start_on(mesh, _FIRST_DEGREE)
        while True:
            best = self._trials[-1]
            # A few queries are enough to show that a higher degree is needed.
            result = self._compare(self._few_queries)
            if result.error <= self._request or not self._degree_pays(result):
                result = self._compare(self._queries)
            estimate, missed = result.error, None
            if estimate <= self._request:
                estimate, missed = self._scan(result)
            cells = len(best.mesh.volumes)
            self._history.append(Step(cells, best.degree, len(best.cells), float(estimate)))
            log.info("%s", self._history[-1])
            field = EstimatedField(best, self._history, self._batched)
            if estimate <= self._request:
                return field
            try:
                self._improve(result, missed)
            except (_Exhausted, MemoryError, MeshError) as obstacle:
                raise ToleranceError(
                    f"an error of {self._request:.2e} was asked for, but {obstacle}. With degree "
                    f"{best.degree} on {cells:,} cells, the error reached is {estimate:.2e}",
                    field,
                ) from None

    def _compare(self, queries: Array) -> Comparison:
        queries = with_tags(queries, self._trials[-1], self._at is None)
        return compare(self._trials, queries, self._sensitivity)

    def _scan(self, result: Comparison) -> tuple[float, Array | None]:
        """Return the estimate with what a scan adds, and the cells to blame if that is most."""
        shares = overlooked(self._trials[2], self._trials[1], result.queries)
        # The sensitivity is that of what the rules see, which may be nothing.
        unseen = float(shares.sum()) * max(self._sensitivity, 100 * self._request)
        return result.error + unseen, worst_cells(shares, 0.9) if unseen > result.error else None

    def _can_rise(self) -> bool:
        best = self._trials[-1]
        return best.degree < _HIGHEST_DEGREE and 2 * len(best.cells) <= self._most_tags

    def _degree_pays(self, result: Comparison) -> bool:
        nearly_there = result.error * min(2 * result.rate, 0.5) < self._request
        first = self._trials[-1].degree == _FIRST_DEGREE
        promising = result.rate < _SMOOTH_RATE or nearly_there or first
        return promising and self._can_rise() and result.rounding <= self._request / 2

    def _improve(self, result: Comparison, missed: Array | None) -> None:
        """Move to a higher degree or a finer mesh."""
        if result.rounding > self._request / 2:
            raise _Exhausted(f"rounding in float64 alone gives about {result.rounding:.0e}")
        best, finer = self._trials[-1], None
        may_rise = self._can_rise()
        if missed is not None or not self._degree_pays(result):
            room = min(self._budget / len(best.mesh.volumes), self._most_tags / len(best.cells))
            finer = self._bisected(self._rough_cells(result) if missed is None else missed)
            rather_rise = may_rise and best.degree < _ROUGH_DEGREE
            if finer is None and not rather_rise and 2**best.mesh.dim <= room:
                finer = best.mesh.refined()
            if finer is not None and len(finer.volumes) > room * len(best.mesh.volumes):
                finer = None
        if finer is not None:
            self._start_on(finer, min(best.degree, 8 if result.rate > 0.3 else 12))
        elif may_rise:
            self._trials = [*self._trials[1:], self._trial(best.mesh, best.degree + 2)]
        else:
            raise _Exhausted(f"the budget of max_cells={self._budget:,} ran out")

    def _rough_cells(self, result: Comparison) -> Array:
        low, middle, high = self._trials
        factors = Factors(high, result.queries, 256, stationary=True)
        first, second, third = map(factors.of, (low, middle, high))
        defects = (disagreement(third, first) + disagreement(third, second)).sum(axis=0)
        return worst_cells(defects**2, 0.97)

    def _bisected(self, cells: Array) -> Mesh | None:
        """Return the mesh with `cells` refined, if they are few and of a type that allows it."""
        mesh = self._trials[-1].mesh
        recent = [step.error for step in self._history[-6:]]
        stalled = len(recent) == 6 and max(recent) < 1.5 * min(recent)
        if len(cells) <= _LOCAL_SHARE * len(mesh.volumes) and not stalled:
            with contextlib.suppress(MeshError):
                return mesh.refined_at(cells)
        return None

    def _start_on(self, mesh: Mesh, degree: int) -> None:
        self._queries = queries_on(mesh, self._at, self._seed + len(self._history))
        lowest = self._trial(mesh, degree - 4)
        self._few_queries = self._queries[:: len(self._queries) // _QUICK_QUERIES + 1]
        self._sensitivity = lowest.sensitivity(self._few_queries)
        self._trials = [lowest, self._trial(mesh, degree - 2), self._trial(mesh, degree)]

    def _trial(self, mesh: Mesh, degree: int) -> Trial:
        tol = _SUM_SHARE * self._request / max(self._sensitivity, 250 * self._request)
        return Trial(self._operator, self._functions, mesh, degree, tol if tol > 1e-13 else 0.0)
