"""Picks the few columns of a matrix that reproduce all the others."""

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dpstrf

from ..runtime.arrays import Array

_GRAM_RANGE = 2e-15  # the squared ratio of column norms that one Gram matrix resolves


def skeleton(matrix: Array, error: float) -> tuple[Array, Array]:
    """Return columns S and weights T with ‖matrix - matrix[:, S] @ T‖ ≤ `error` (Frobenius).

    This is QR with column pivoting, done as pivoted Cholesky so that it runs at the speed of
    matrix products, and repeated on the remainder for the digits that squaring loses.
    """
    scale = float(np.abs(matrix).max()) or 1.0
    matrix = remainder = matrix / scale
    allowed = max(error / scale, 2e-15 * float(np.linalg.norm(matrix))) ** 2
    chosen = np.empty(0, int)
    while True:
        gram = remainder.T @ remainder
        gram[chosen, chosen] = 0
        left = np.trace(gram)
        smallest = max(_GRAM_RANGE * gram.diagonal().max(), 0.5 * allowed / len(gram))
        factor, pivots, rank, _ = dpstrf(gram, smallest)
        lefts = left - np.cumsum(np.append(0, np.sum(np.triu(factor[:rank]) ** 2, axis=1)))
        enough = np.flatnonzero(lefts + _GRAM_RANGE * left <= allowed)
        more = min(enough[0] if len(enough) else rank, min(matrix.shape) - len(chosen))
        chosen = np.append(chosen, pivots[:more] - 1)
        q, r = scipy.linalg.qr(matrix[:, chosen], mode="economic", check_finite=False)
        projected = q.T @ matrix
        if len(enough) or not more:
            return chosen, scipy.linalg.solve_triangular(r, projected, check_finite=False)
        remainder = matrix - q @ projected
