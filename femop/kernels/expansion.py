"""A kernel at fixed dimensions, as a sum of cores between constant channel-mixing matrices."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .cores import Core, PairFunction, TracedFunction
from .expression import ZERO, Node
from .structure import linear_parts, without_factor


class Term(NamedTuple):
    """`left @ core @ right`. A scalar core has no `right`, and `left` may be a plain number."""

    core: Core
    left: Array
    right: Array | None = None


def mixed(left: Array | None, right: Array | None) -> Array:
    """Return the product of two factors, each a matrix, a number or absent."""
    if left is None or right is None:
        return right if left is None else left  # type: ignore[return-value]
    return left @ right if left.ndim and right.ndim else np.asarray(left * right)


class Expansion:
    """The terms of a kernel. Equal cores are merged, so that each is summed once."""

    def __init__(self, shape: tuple[int, ...], terms: Iterable[Term]) -> None:
        self.shape = shape
        merged: dict[object, Term] = {}
        for place, term in enumerate(terms):
            key = place if term.core.shape else term.core
            if key in merged:
                term = term._replace(left=np.asarray(merged[key].left + term.left))
            merged[key] = term
        self.terms = tuple(merged.values())
        self.is_complex = any(
            core.is_complex
            or np.iscomplexobj(left)
            or (right is not None and np.iscomplexobj(right))
            for core, left, right in self.terms
        )
        self.stationary = all(getattr(term.core, "stationary", False) for term in self.terms)

    def values(self, x: Array, y: Array) -> Array:
        """Return the (m, n, *shape) values at points x (m, dx) and y (n, dy)."""
        total = np.zeros((len(x), len(y), *self.shape), complex if self.is_complex else float)
        with np.errstate(all="ignore"):
            for core, left, right in self.terms:
                block = core.values(x, y)
                if core.shape:
                    total += mixed(left, mixed(block, right))
                else:  # an entry that the core does not reach stays 0, even where it is infinite
                    total += np.where(left == 0, 0, np.multiply.outer(block, left))
        return total

    @functools.cached_property
    def without_diagonal(self) -> "Expansion":
        """This kernel, but zero wherever x = y."""
        terms = (
            term._replace(core=term.core.without_diagonal())
            if isinstance(term.core, PairFunction)
            else term
            for term in self.terms
        )
        return Expansion(self.shape, terms)


def expand_traced(real: Array, imaginary: Array, dim: int) -> Expansion:
    """Write traced entries as Σ matrix · scalar function, with as few functions as can be found.

    Entries are taken either whole or split into their summands, whichever gives fewer.
    """
    entries: list[tuple[tuple[int, ...], complex, Any]] = [
        (index, unit, part[index])
        for unit, part in ((1.0, real), (1j, imaginary))
        for index in np.ndindex(real.shape)
        if part[index] is not ZERO
    ]
    kind = complex if any(unit == 1j for _, unit, _ in entries) else float

    def whole(node: Node) -> dict[Node, float]:
        return dict([without_factor(node)])

    choices = []
    for split in (whole, linear_parts) if len(entries) > 1 else (whole,):
        matrices: dict[Node, Array] = {}
        for index, unit, node in entries:
            parts = split(node)
            if not all(0 < abs(factor) < math.inf for factor in parts.values()):
                parts = {node: 1.0}
            for part, factor in parts.items():
                matrices.setdefault(part, np.zeros(real.shape, kind))[index] += unit * factor
        choices.append(matrices)
    fewest = min(choices, key=len)
    return Expansion(real.shape, (Term(TracedFunction(k, dim), m) for k, m in fewest.items()))
