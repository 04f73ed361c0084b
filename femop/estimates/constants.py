"""Bounds on the size and the slope of functions, and where each bound came from."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..kernels import KernelError
from ..kernels.expression import ZERO
from ..kernels.intervals import UnknownFunction, extent
from ..kernels.tracing import trace
from ..runtime.arrays import Array, as_numbers
from .regions import Region

SOURCES = ("known", "traced", "given", "sampled")  # each is trusted less than the one before

# Each activation's Lipschitz constant and the sup of its size, on real numbers.
ACTIVATION_CONSTANTS = {
    "identity": (1.0, math.inf),
    "tanh": (1.0, 1.0),
    "sin": (1.0, 1.0),
    "relu": (1.0, math.inf),
    "gelu": (1.12891, math.inf),
    "sigmoid": (0.25, 1.0),
    "silu": (1.09984, math.inf),
    "softplus": (1.0, math.inf),
}


class BoundError(ValueError):
    """No a-priori bound holds for an operator, or none can be found."""


class Constants(NamedTuple):
    """Bounds on a function's norm and Lipschitz constants; only a kernel has `lipschitz_y`."""

    sup: float
    lipschitz: float
    lipschitz_y: float = 0.0
    source: str = "known"

    def scaled(self, factor: float) -> "Constants":
        sup, in_x, in_y = (factor * value if factor else 0.0 for value in self[:3])
        return Constants(sup, in_x, in_y, self.source)

    def plus(self, other: "Constants") -> "Constants":
        sup, in_x, in_y = (a + b for a, b in zip(self[:3], other[:3], strict=True))
        return Constants(sup, in_x, in_y, max(self.source, other.source, key=SOURCES.index))

    def times(self, other: "Constants") -> "Constants":
        """Return the constants of a product."""
        return self.scaled(other.sup).plus(other.scaled(self.sup)._replace(sup=0.0))


def norm_of(factor: Any) -> float:
    """Return the size of a number, the length of a vector or the spectral norm of a matrix."""
    return float(np.linalg.norm(np.atleast_2d(factor), 2))


def given_constants(name: str, values: Any, count: int) -> Constants:
    """Check the `count` numbers that a user gave for one part of an operator."""
    numbers = np.asarray(values)
    valid = numbers.shape == (count,) and numbers.dtype.kind in "iuf"
    if not (valid and (numbers >= 0).all() and np.isfinite(numbers[1:]).all()):
        form = "(sup, lipschitz)" if count == 2 else "(sup, lipschitz in x, lipschitz in y)"
        raise ValueError(f"constants[{name!r}] must be {form}, none negative, not {values!r}")
    sup, lipschitz, *rest = numbers.astype(float).tolist()
    return Constants(sup, lipschitz, sum(rest), "given")


def map_constants(
    function: Callable[[Array], Any], region: Region, name: str
) -> tuple[Constants, Array]:
    """Bound a function from (n, d) to (n, ...) arrays. Also return the (2, k) box of its values."""
    try:
        row = functools.partial(_on_one_row, function)
        real, imaginary = (part.ravel().tolist() for part in trace(row, region.box.shape[1], 1))
        roots = real + imaginary * any(part is not ZERO for part in imaginary)
        sup, lipschitz, _, ranges = extent(roots, region.box, np.zeros((2, 1)))
    except (KernelError, UnknownFunction):
        return _sampled(function, region, name)
    if not math.isfinite(sup + lipschitz):
        raise unbounded(name, region)
    return Constants(sup, lipschitz, 0.0, "traced"), ranges[:, : len(real)]


def unbounded(name: str, region: Region) -> BoundError:
    return BoundError(
        f"{name} has no finite Lipschitz bound in the box {region.box.tolist()}: it may jump, be "
        f"singular or be infinitely steep there. If that is not so where it is used, give "
        f"constants={{{name!r}: ...}}; or estimate the error with evaluate_to_tolerance"
    )


def _on_one_row(function: Callable[[Array], Any], x: Any, _: Any) -> Any:
    return np.reshape(function(x[None]), (1, -1))


def _sampled(
    function: Callable[[Array], Any], region: Region, name: str
) -> tuple[Constants, Array]:
    pairs = region.pairs()
    values = np.array(
        [as_numbers(function(side.copy()), f"the values of {name}") for side in pairs]
    )
    values = (
        values.reshape(2, pairs.shape[1], -1) * 1.0 if values.ndim > 1 else values[:, None, None]
    )
    changes = np.linalg.norm(values[0] - values[1], axis=1)
    sup = float(np.linalg.norm(values, axis=2).max())
    ranges = np.array([values.real.min(axis=(0, 1)), values.real.max(axis=(0, 1))])
    return Constants(sup, steepest(changes, pairs), 0.0, "sampled"), ranges


def steepest(changes: Array, pairs: Array) -> float:
    """Return the largest of the (n,) `changes` per unit of distance between (2, n, d) pairs."""
    distances = np.linalg.norm(pairs[0] - pairs[1], axis=1)
    return float((changes / np.where(distances > 0, distances, np.inf)).max())
