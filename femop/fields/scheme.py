"""What every way of reconstructing a field has in common: it is linear in the samples."""

import abc
from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..runtime.arrays import Array

# Receives the indices of some points, and their rows of weights: one each, or d for a gradient.
Receiver = Callable[[Array, sparse.csr_array], object]


class Scheme(abc.ABC):
    """Turns samples into coefficients, and coefficients into values at points."""

    method: str
    order: int
    gradient_converges: bool
    domain: str  # where there are values, in words
    coefficient_count: int
    to_coefficients: sparse.csr_array | None = None  # None if they are the samples

    @abc.abstractmethod
    def weigh(self, points: Array, nearest: bool, gradient: bool, receive: Receiver) -> Array:
        """Hand `receive` the coefficients' weights in batches, and flag the points outside."""

    def evaluate(
        self, coefficients: Array, points: Array, nearest: bool, gradient: bool
    ) -> tuple[Array, Array]:
        """Return (m, 1 or d, c) values from (n, c) coefficients, and flag the points outside."""
        shape = points.shape[1] if gradient else 1, coefficients.shape[1]
        values = np.zeros((len(points), *shape))

        def receive(rows: Array, weights: sparse.csr_array) -> None:
            values[rows] = (weights @ coefficients).reshape(len(rows), *shape)

        return values, self.weigh(points, nearest, gradient, receive)

    def matrix(self, points: Array, nearest: bool) -> tuple[sparse.csr_array, Array]:
        """Return the matrix from samples to values, and flag the points outside."""
        batches = [(np.empty(0, np.int64), sparse.csr_array((0, self.coefficient_count)))]
        outside = self.weigh(points, nearest, False, lambda *batch: batches.append(batch))
        rows, weights = zip(*batches, strict=True)
        stacked = sparse.vstack(weights, format="coo")
        places = np.concatenate(rows)[stacked.row], stacked.col
        matrix = sparse.csr_array((stacked.data, places), (len(points), self.coefficient_count))
        if self.to_coefficients is not None:
            matrix = matrix @ self.to_coefficients
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix, outside
