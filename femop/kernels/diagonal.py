"""Finds out how a kernel behaves where its two points meet."""

import enum
import weakref
from collections.abc import MutableMapping
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from .cores import PairFunction, TracedFunction
from .expansion import Expansion

_TRACED_SAMPLES, _BLOCK_SAMPLES = 1024, 32
_MOST_APPROACHES = 3
# Each kernel's latest answer, and the points that it holds for.
_latest: MutableMapping[Expansion, tuple[Any, "Diagonal"]] = weakref.WeakKeyDictionary()


class Diagonal(enum.Enum):
    FINITE = enum.auto()
    UNDEFINED = enum.auto()  # bounded nearby but NaN at x = y, such as sin(r)/r
    UNBOUNDED = enum.auto()  # such as 1/r or log r


def diagonal_of(kernel: Expansion, points: Array) -> Diagonal:
    """Classify κ(x, x) on a sample of `points`. Only pair functions can be singular."""
    held, answer = _latest.get(kernel, (None, Diagonal.FINITE))
    if held is None or not (held() is points or (kernel.stationary and answer is Diagonal.FINITE)):
        answer = _classify(kernel, points)
        _latest[kernel] = weakref.ref(points), answer
    return answer


def _classify(kernel: Expansion, points: Array) -> Diagonal:
    part = Expansion(kernel.shape, (t for t in kernel.terms if isinstance(t.core, PairFunction)))
    faults = []
    for core, _, _ in part.terms:
        traced = isinstance(core, TracedFunction)
        samples = points[:: len(points) // (_TRACED_SAMPLES if traced else _BLOCK_SAMPLES) + 1]
        samples = 0 * points[:1] if part.stationary else samples
        if isinstance(core, TracedFunction):
            values = core.paired(samples, samples)
        else:
            values = np.diagonal(core.values(samples, samples))
        faults += list(samples[~np.isfinite(values).reshape(-1, len(samples)).all(axis=0)][:1])
    extent = float(np.ptp(points, axis=0).max()) if faults else 0.0
    answers = {_approach(part, centre[None], extent or 1.0) for centre in faults[:_MOST_APPROACHES]}
    return next((kind for kind in reversed(Diagonal) if kind in answers), Diagonal.FINITE)


def _approach(kernel: Expansion, centre: Array, extent: float) -> Diagonal:
    """Classify the kernel at a point where it is not finite, from ever closer points."""
    scale = max(extent, 1e-3 * float(np.abs(centre).max()))
    direction = np.sqrt(np.arange(2, centre.shape[1] + 2))
    closer = centre + scale * np.outer([1e-5, 1e-7, 1e-9, 1e-11], direction)
    values = kernel.values(centre, closer).reshape(len(closer), -1)
    if np.isnan(values[0]).any():
        return Diagonal.FINITE  # a fault that has nothing to do with x = y, which the sum reports
    if np.isinf(values).any() or np.isinf(kernel.values(centre, centre)).any():
        return Diagonal.UNBOUNDED
    steps = np.abs(np.diff(values, axis=0)).max(axis=1)
    # Growth that does not slow down, even that of a logarithm, never ends.
    grows = steps[0] > 1e-9 * np.abs(values[0]).max() and (steps[1:] > 0.9 * steps[:-1]).all()
    return Diagonal.UNBOUNDED if grows else Diagonal.UNDEFINED
