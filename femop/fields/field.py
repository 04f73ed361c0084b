"""The base class of everything that can be evaluated at points."""

import abc

from numpy.typing import ArrayLike

from ..runtime.arrays import Array


class Field(abc.ABC):
    """A function of space: call it on (m, d) points for (m,), (m, c) or (batch, m, c) values."""

    @abc.abstractmethod
    def __call__(self, points: ArrayLike) -> Array:
        """Return the values at `points`, of shape (m, d)."""

    def gradient(self, points: ArrayLike) -> Array:
        """Return the derivatives at `points`: the values' shape, then an axis of length d."""
        raise NotImplementedError(f"{type(self).__name__} has no gradient")
