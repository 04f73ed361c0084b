"""The pieces that kernels are made of. Each kind of core has its own ways to be summed."""

import abc
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from . import structure
from .codegen import Program, generate
from .errors import KernelError
from .expression import (
    BOTH,
    ZERO,
    Evaluator,
    Node,
    apply,
    constant,
    in_order,
    squared_distance,
    swapped,
    unless_zero,
)
from .tracing import name_of


class Core(abc.ABC):
    """A kernel between points of fixed dimensions."""

    shape: tuple[int, ...]  # () acts on each channel alike; else (c_out, c_in)
    radius: float | None
    is_complex: bool

    @abc.abstractmethod
    def values(self, x: Array, y: Array) -> Array:
        """Return the (m, n, *shape) values at points x (m, dx) and y (n, dy)."""

    def within(self, radius: float) -> "Core":
        """Return this core, cut to zero beyond `radius`."""
        return BlockFunction(self.values, self.shape, self.is_complex, radius)


class PairFunction(Core):
    """A core known only through its values, which dense, sparse and compressed sums all take."""

    apart: bool  # zero where x = y
    symmetric = False
    stationary = False
    program: Program | None = None

    @property
    @abc.abstractmethod
    def seconds(self) -> float:
        """The time of one evaluation on one core, roughly."""

    @abc.abstractmethod
    def transposed(self) -> "PairFunction":
        """Return κ(y, x)ᵀ."""

    def within(self, radius: float) -> "PairFunction":
        return replace(self, radius=min(radius, self.radius or radius))  # type: ignore[type-var]

    def without_diagonal(self) -> "PairFunction":
        return replace(self, apart=True)  # type: ignore[type-var]


def squared_reach(radius: float) -> float:
    """Return the largest r² whose root is within `radius`, so ties fall as `norm <= radius`."""
    reach = radius * radius
    while reach < math.inf and math.sqrt(math.nextafter(reach, math.inf)) <= radius:
        reach = math.nextafter(reach, math.inf)
    return reach


def _masked(value: Node, dim: int, radius: float | None, apart: bool) -> Node:
    if apart:
        value = apply(unless_zero, squared_distance(dim), value)
    if radius is not None:
        inside = apply(np.less_equal, squared_distance(dim), constant(squared_reach(radius)))
        value = apply(np.where, inside, value, ZERO)
    return value


@dataclass(frozen=True)
class TracedFunction(PairFunction):
    """A real scalar expression; `dim` is that of the points wherever a distance is needed."""

    formula: Node
    dim: int
    radius: float | None = None
    apart: bool = False
    shape = ()
    is_complex = False

    @functools.cached_property
    def root(self) -> Node:
        return _masked(self.formula, self.dim, self.radius, self.apart)

    @functools.cached_property
    def symmetric(self) -> bool:  # type: ignore[override]
        return structure.is_symmetric(self.formula)

    @functools.cached_property
    def stationary(self) -> bool:  # type: ignore[override]
        return structure.is_stationary(self.formula)

    @functools.cached_property
    def products(self) -> list[tuple[Node, Node]] | None:
        return structure.separated(self.root)

    @functools.cached_property
    def program(self) -> Program | None:  # type: ignore[override]
        return generate(self.root)

    @functools.cached_property
    def seconds(self) -> float:
        if self.program:
            return (self.program.cycles + 1) * 0.08e-9
        return 2e-8 + 1e-9 * sum(node.sides == BOTH for node in in_order([self.root]))

    @functools.cached_property
    def _evaluate(self) -> Evaluator:
        return Evaluator([self.root])

    def values(self, x: Array, y: Array) -> Array:
        return self.paired(x[:, None], y[None])

    def paired(self, x: Array, y: Array) -> Array:
        """Return the values at points x (..., dx) and y (..., dy) that broadcast."""
        shape = np.broadcast_shapes(x.shape[:-1], y.shape[:-1])
        return np.broadcast_to(self._evaluate(x, y)[0], shape)

    def transposed(self) -> "TracedFunction":
        return self if self.symmetric else replace(self, formula=swapped(self.formula))


@dataclass(frozen=True)
class BlockFunction(PairFunction):
    """A Python function from (m, dx) and (n, dy) points to (m, n, *shape) values."""

    function: Callable[[Array, Array], Any]
    shape: tuple[int, ...]
    is_complex: bool
    radius: float | None = None
    apart: bool = False
    flipped: bool = False
    entries_computed: int = 0  # where the function computes more than it returns

    @property
    def seconds(self) -> float:
        return 3e-8 + 4e-9 * (self.entries_computed or math.prod(self.shape))

    def values(self, x: Array, y: Array) -> Array:
        if self.flipped:
            straight = replace(self, flipped=False, shape=self.shape[::-1]).values(y, x)
            return straight.transpose((1, 0, 3, 2)[: straight.ndim])
        block = call_block(self.function, x, y)
        if block.shape[2:] != self.shape or (block.dtype.kind == "c" and not self.is_complex):
            raise KernelError(
                f"the block kernel {name_of(self.function)} changed its shape or type between "
                f"calls, to {block.dtype} {block.shape}"
            )
        if self.radius is None and not self.apart:
            return block
        kept = TracedFunction(constant(1), x.shape[1], self.radius, self.apart).values(x, y)
        return np.where(kept.reshape(kept.shape + (1,) * len(self.shape)), block, 0)

    def transposed(self) -> "BlockFunction":
        return replace(self, flipped=not self.flipped, shape=self.shape[::-1])

    def entry(self, index: tuple[int, ...], part: Callable[[Array], Array]) -> "BlockFunction":
        """Return the real or imaginary `part` of one entry, as a scalar function."""
        function = functools.partial(_entry, self, index, part)
        return BlockFunction(function, (), False, entries_computed=math.prod(self.shape))


def _entry(core: Core, index: tuple[int, ...], part: Any, x: Array, y: Array) -> Array:
    block: Any = core.values(x, y)
    return part(block[:, :, *index])


def call_block(function: Callable[[Array, Array], Any], x: Array, y: Array) -> Array:
    """Call a user's block function on copies of the points, and check what it returns."""
    with np.errstate(all="ignore"):
        block = np.asarray(function(x.copy(), y.copy()))
    if block.shape[:2] != (len(x), len(y)) or block.ndim not in (2, 4):
        raise KernelError(
            f"the block kernel {name_of(function)} returned shape {block.shape} for {len(x)} and "
            f"{len(y)} points, but must return (m, n) or (m, n, c_out, c_in)"
        )
    return block.astype(np.result_type(block, np.float64), copy=False)
