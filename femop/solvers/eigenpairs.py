"""The largest eigenpairs of A v = λ M v by a block Davidson method, in few products with A."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from .errors import ConvergenceError

_MOST_STEPS = 200
_BLOCKS_KEPT = 4
_SMOOTHING_STEPS = 4


def largest_eigenpairs(
    multiply: Callable[[Array], Array], mass: Any, start: Array, wanted: int, tol: float
) -> tuple[Array, Array]:
    """Return descending eigenvalues and M-orthonormal vectors, as many as `start` has columns.

    The first `wanted` have residuals below `tol` times the largest eigenvalue. The others guard
    them: a block finds every copy of a multiple eigenvalue, and widens the gap to the rest.
    """
    width, inverse = start.shape[1], _RoughInverse(mass)
    basis = _orthonormal(start, start[:, :0], mass)
    images = multiply(basis)
    for step in range(_MOST_STEPS):
        projected = basis.T @ images
        values, turn = np.linalg.eigh((projected + projected.T) / 2)
        values, turn = values[::-1], turn[:, ::-1]
        vectors = basis @ turn[:, :width]
        residuals = images @ turn[:, :width] - (mass @ vectors) * values[:width]
        # What lies within the basis is the slight asymmetry of a fast sum, which no step removes.
        residuals -= mass @ (basis @ (basis.T @ residuals))
        steps = inverse(residuals)
        errors = np.sqrt(np.abs(np.einsum("nk,nk->k", steps, residuals)))
        unsettled = errors > tol / 2 * np.abs(values).max()
        # The guards get at least one step, in which to find a mode that the start has missed.
        if not unsettled[: wanted if step else width].any():
            return values[:width], vectors
        if basis.shape[1] >= _BLOCKS_KEPT * width:
            basis, images = basis @ turn[:, : 2 * width], images @ turn[:, : 2 * width]
        new = _orthonormal(steps[:, unsettled], basis, mass)
        if not new.size and step:
            break
        if new.size:
            basis, images = np.hstack([basis, new]), np.hstack([images, multiply(new)])
    raise ConvergenceError(
        f"the eigenpairs reached a residual of {errors[:wanted].max() / values[0]:.1e}, not "
        f"tol={tol:.1e}: raise tol"
    )


class _RoughInverse:
    """A few steps of Jacobi's iteration with a mass matrix, which may be singular."""

    def __init__(self, mass: Any) -> None:
        self._mass, self._scale = mass, 1 / abs(mass).sum(axis=1)[:, None]

    def __call__(self, block: Array) -> Array:
        result = self._scale * block
        for _ in range(_SMOOTHING_STEPS):
            result += 1.6 * self._scale * (block - self._mass @ result)
        return result


def _orthonormal(block: Array, basis: Array, mass: Any) -> Array:
    """Return M-orthonormal columns for what `block` adds to `basis`."""
    block = block / np.sqrt(np.einsum("nk,nk->k", block, mass @ block))
    for _ in range(2):
        block = block - basis @ (basis.T @ (mass @ block))
        sizes, turn = np.linalg.eigh(block.T @ (mass @ block))
        block = block @ (turn[:, sizes > 1e-13] / np.sqrt(sizes[sizes > 1e-13]))
    return block
