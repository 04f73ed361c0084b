"""What every summation method takes and offers."""

import abc
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array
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


class Reordered(Sum):
    """A sum that works on sorted points: its row i is target `rows[i]`, and likewise columns."""

    def __init__(self, inner: Sum, rows: Array, columns: Array) -> None:
        self.inner, self.rows, self.columns = inner, rows, columns
        self.exact = inner.exact
        self._places = np.empty_like(rows)
        self._places[rows] = np.arange(len(rows))

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    def apply(self, charges: Array) -> Array:
        return take_rows(self.inner.apply(take_rows(charges, self.columns)), self._places)

    def cost(self, channels: int) -> float:
        return self.inner.cost(channels) + (len(self.rows) + len(self.columns)) * channels * 2e-9

    def _transpose(self) -> Sum:
        return Reordered(self.inner.transposed, self.columns, self.rows)


def take_rows(array: Array, rows: Array) -> Array:
    """Return `array[rows]` for a 2-D array, on all cores."""
    taken = np.empty((len(rows), array.shape[1]), array.dtype)
    run_ranges(
        lambda a, b: array.take(rows[a:b], 0, taken[a:b], "clip"),
        len(rows),
        (1 << 18) // max(array.shape[1], 1) + 1,
    )
    return taken
