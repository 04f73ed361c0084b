"""Chooses the cheapest method for each term of a kernel."""

import functools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..kernels.cores import BlockFunction, Core, PairFunction, TracedFunction
from ..kernels.expansion import Expansion, Term, mixed
from ..kernels.factored import Factored, from_products
from .assembly import Assembly, Stage, narrowest
from .direct import dense_sum
from .factored import FactoredSum
from .interface import Geometry, Sum
from .neighbours import MOST_DIMENSIONS, Neighbours
from .sparse import SparseSum

log = logging.getLogger("femop")

METHODS = ("dense", "sparse", "factored", "grid", "hierarchical")
_TOO_QUICK_TO_COMPRESS = 8e-3


class Request(NamedTuple):
    """What a sum is planned for."""

    tol: float = 0.0
    precision: Any = np.float64
    columns: int = 1  # per product: the batch, times the channels for a scalar kernel
    products: int = 1
    methods: tuple[str, ...] = METHODS  # those to choose from; the dense sum is the last resort


def assemble(kernel: Expansion, geometry: Geometry, request: Request) -> Assembly:
    """Plan every term, aiming at `request.tol` without checking it."""
    sizes = len(geometry.targets), len(geometry.sources)
    terms = [term for term in kernel.terms if term.left.any() and 0 not in sizes]
    stages = [stage for term in terms for stage in _stages(term, geometry, request)]
    return Assembly(stages, geometry.weights, sizes, kernel.shape)


def _stages(term: Term, geometry: Geometry, request: Request) -> list[Stage]:
    before, after = narrowest(term)
    core = term.core
    channels = core.shape[1] if core.shape else after.shape[1] if after.ndim else 1  # type: ignore[union-attr]
    columns = request.columns * channels
    whole = Stage(plan(core, geometry, request._replace(columns=columns)), before, after)
    if not (request.tol and isinstance(core, BlockFunction) and (core.shape or core.is_complex)):
        return [whole]
    # Compression takes real scalars, so try the entries one by one while that is cheaper.
    entries, budget = [], whole.method.cost(columns)
    for entry in _entries(term, core):
        entries += _stages(entry, geometry, request)
        budget -= entries[-1].method.cost(request.columns)
        if entries[-1].method.exact or budget < 0:
            return [whole]
    return entries


def _entries(term: Term, core: BlockFunction) -> Iterator[Term]:
    for unit, part in ((1, np.real), (1j, np.imag))[: 1 + core.is_complex]:
        for index in np.ndindex(core.shape):
            place = np.zeros(core.shape, type(unit * 1.0))
            place[index] = unit
            yield Term(core.entry(index, part), mixed(term.left, mixed(place, term.right)))


@functools.singledispatch
def plan(core: Core, geometry: Geometry, request: Request) -> Sum:
    """Return the cheapest sum for one core. Each kind of core registers its own planner."""
    raise TypeError(f"no method sums a {type(core).__name__}")


@plan.register
def _plan_factored(core: Factored, geometry: Geometry, request: Request) -> Sum:
    return FactoredSum(core, geometry.targets, geometry.sources)


@plan.register
def _plan_pairs(function: PairFunction, geometry: Geometry, request: Request) -> Sum:
    if isinstance(function, TracedFunction) and "factored" in request.methods and function.products:
        return _plan_factored(from_products(function.products), geometry, request)
    choice = _Choice(dense_sum(function, geometry, request.precision), request)
    (m, dim), n = geometry.targets.shape, len(geometry.sources)
    searching = 1e-3 + 2e-7 * (n if geometry.same_points else m + n)
    if function.radius and dim <= MOST_DIMENSIONS and choice.might_use("sparse", searching):
        choice.offer(
            SparseSum(function, Neighbours.of(geometry, function.radius), request.precision)
        )
    scalar = not (function.shape or function.is_complex)
    if request.tol and scalar and choice.seconds * request.products > _TOO_QUICK_TO_COMPRESS:
        _compress(function, geometry, choice)
    return choice.best


class _Choice:
    """The cheapest sum offered so far, and its seconds per product."""

    def __init__(self, dense: Sum, request: Request) -> None:
        self.best, self.request = dense, request
        self.seconds = dense.cost(request.columns) if "dense" in request.methods else 1e9

    def might_use(self, method: str, setup: float, product: float = 0.0) -> bool:
        seconds = setup / self.request.products + product
        return method in self.request.methods and seconds < self.seconds

    def offer(self, method: Sum | None) -> None:
        if method and (seconds := method.cost(self.request.columns)) < self.seconds:
            self.best, self.seconds = method, seconds


def _compress(function: PairFunction, geometry: Geometry, choice: _Choice) -> None:
    from .grid import grid_sum, least_grid_seconds  # these load SciPy's LAPACK and FFT
    from .hierarchical import hierarchical_seconds, hierarchical_sum

    tol, _, columns, products, _ = choice.request
    tree_seconds = hierarchical_seconds(function, geometry, tol, columns)
    tried = False
    if not function.apart and choice.might_use("grid", *least_grid_seconds(function, geometry)):
        worth_a_tree = choice.might_use("hierarchical", *tree_seconds)
        budget = tree_seconds[0] / products + tree_seconds[1] if worth_a_tree else choice.seconds
        choice.offer(grid_sum(function, geometry, tol, columns, products, budget))
        tried = True
    if choice.might_use("hierarchical", *tree_seconds):
        choice.offer(hierarchical_sum(function, geometry, tol, columns))
        tried = True
    if tried and choice.best.exact:
        level = logging.WARNING if choice.best.cost(columns) > 20 else logging.INFO
        log.log(level, "compression to tol=%.1e saves no time here, so the sum is exact", tol)
