"""Finds out how a kernel behaves where its two points meet."""

import enum
import weakref

import numpy as np

from ..runtime.arrays import Array
from .cores import PairFunction
from .expansion import Expansion

_SAMPLES = 4
_finite: "weakref.WeakSet[Expansion]" = weakref.WeakSet()


class Diagonal(enum.Enum):
    FINITE = enum.auto()
    UNBOUNDED = enum.auto()  # such as 1/r or log r
    UNDEFINED = enum.auto()  # bounded nearby but NaN at x = y, such as sin(r)/r


def diagonal_of(kernel: Expansion, points: Array) -> Diagonal:
    """Classify κ(x, x) at a few of `points`. Only pair functions can be singular."""
    if kernel in _finite:
        return Diagonal.FINITE
    part = Expansion(kernel.shape, (t for t in kernel.terms if isinstance(t.core, PairFunction)))
    samples = 0 * points[:1] if part.stationary else points[:: len(points) // _SAMPLES + 1]
    on_diagonal = np.diagonal(part.values(samples, samples)).reshape(-1, len(samples))
    # A kernel that fails at only some points has another fault, which the sum will report.
    if np.isfinite(on_diagonal).all(axis=0).any():
        _finite.add(kernel)
        return Diagonal.FINITE
    if np.isinf(on_diagonal).any():
        return Diagonal.UNBOUNDED
    centre = samples[:1]
    extent = float(np.ptp(points, axis=0).max()) or 1.0
    scale = max(extent, 1e-3 * float(np.abs(centre).max()))
    direction = np.sqrt(np.arange(2, points.shape[1] + 2))
    closer = centre + scale * np.outer([1e-5, 1e-7, 1e-9, 1e-11], direction)
    values = part.values(centre, closer).reshape(len(closer), -1)
    steps = np.abs(np.diff(values, axis=0)).max(axis=1)
    # Growth that does not slow down, even that of a logarithm, never ends.
    grows = steps[0] > 1e-9 * np.abs(values[0]).max() and (steps[1:] > 0.9 * steps[:-1]).all()
    return Diagonal.UNBOUNDED if grows or np.isinf(values).any() else Diagonal.UNDEFINED
