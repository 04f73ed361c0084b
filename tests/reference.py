"""The plain NumPy sum that every method is held to."""

import numpy as np


def kernel_matrix(kernel, x, y):
    """Call a plain function on every pair: (m, n) or (m, n, c_out, c_in)."""
    with np.errstate(all="ignore"):
        return np.array([[kernel(a, b) for b in y] for a in x])


def plain_sum(matrix, weights, values):
    """Sum (m, n[, c_out, c_in]) kernel values against (n[, c]) values."""
    if matrix.ndim == 2:
        return (matrix * weights) @ values
    return np.einsum("mnoi,n,ni->mo", matrix, weights, values.reshape(len(weights), -1))


def relative_error(values, exact):
    assert np.shape(values) == np.shape(exact)
    return np.linalg.norm(values - exact) / np.linalg.norm(exact)
