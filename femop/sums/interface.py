"""What every summation method takes and offers."""

import abc
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array, read_only
from ..runtime.compiled import compiled
from ..runtime.threads import run_ranges


@dataclass(frozen=True, eq=False)
class Geometry:
    """Targets (m, dx) and sources (n, dy), with the sources' weights.

    `given` holds a neural operator's input at the targets and at the sources, each
    (batch, points, c), for kernels that read it.
    """

    targets: Array
    sources: Array
    weights: Array
    given: tuple[Array, Array] | None = None

    @property
    def same_points(self) -> bool:
        return self.targets is self.sources

    @property
    def same_space(self) -> bool:
        return self.targets.shape[1] == self.sources.shape[1]

    def at_rows(self, rows: Array | slice) -> "Geometry":
        """Return this geometry with only some of its targets."""
        given = self.given and (self.given[0][:, rows], self.given[1])
        return Geometry(self.targets[rows], self.sources, self.weights, given)


class Sum(abc.ABC):
    """One way to compute Σⱼ κ(xᵢ, yⱼ) qⱼ for fixed points and many q."""

    name: str
    exact = True
    linear = True
    weighted = True  # takes values times weights; otherwise it applies the weights itself

    @abc.abstractmethod
    def apply(self, charges: Array) -> Array:
        """Map real (n, batch · c_in) charges to a new (m, batch · c_out) array."""

    def apply_weighted(self, values: Array, weights: Array) -> Array:
        """Apply the sum to real (n, batch, c_in) `values` times the (n,) `weights`."""
        charges = np.multiply(values, weights[:, None, None], order="C")
        return self.apply(charges.reshape(len(values), -1))

    @abc.abstractmethod
    def cost(self, channels: int) -> float:
        """Estimate the seconds of one product with so many columns, on one core."""

    @abc.abstractmethod
    def _transpose(self) -> "Sum": ...

    @functools.cached_property
    def transposed(self) -> "Sum":
        """The sum with the transposed matrix, which shares this one's set-up."""
        return self._transpose()


def by_columns(apply: Callable[[Array], Array], charges: Array, most: int) -> Array:
    """Apply a product to at most `most` columns at a time, which bounds its working memory."""
    if charges.shape[1] <= most:
        return apply(charges)
    starts = range(0, charges.shape[1], most)
    return np.hstack([apply(np.ascontiguousarray(charges[:, a : a + most])) for a in starts])


def take_rows(array: Array, rows: Array, scales: Array | None = None) -> Array:
    """Return `array[rows]` of a real 2-D array in float64, times `scales[rows]` if given."""
    taken = np.empty((len(rows), array.shape[1]))
    source = read_only(np.asarray(array, float))
    factors = read_only(np.empty(0) if scales is None else scales)
    step = (1 << 18) // array.shape[1] + 1
    run_ranges(lambda a, b: take_scaled(source, factors, rows[a:b], taken[a:b]), len(rows), step)
    return taken


def put_rows(array: Array, rows: Array) -> Array:
    """Return the array whose `rows`, a permutation, are those of `array`."""
    placed = np.empty_like(array)
    placed[rows] = array
    return placed


@compiled
def take_scaled(array: Array, scales: Array, rows: Array, taken: Array) -> None:
    """Fill `taken` with scaled rows, padded with zeros. Empty `scales` are ones."""
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        scale = scales[row] if len(scales) else 1.0
        for c in range(array.shape[1]):
            taken[i, c] = scale * array[row, c]
        for c in range(array.shape[1], taken.shape[1]):
            taken[i, c] = 0
