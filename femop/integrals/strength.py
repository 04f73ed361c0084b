"""Measures how fast a kernel grows as its two points meet."""

import math

import numpy as np

from ..kernels.expansion import Expansion
from ..runtime.arrays import Array

_DIRECTIONS = np.array([[3.0, 2.0, 1.0], [-1.0, 3.0, -2.0], [-2.0, -1.0, 3.0]])


def probe_points(kernel: Expansion, points: Array) -> Array:
    """Return a few of `points`, or the origin if the kernel is the same everywhere."""
    return 0 * points[:1] if kernel.stationary else points[:: len(points) // 8 + 1]


def exponent_of(kernel: Expansion, points: Array, length: float) -> float:
    """Return the α with which the kernel grows like r^-α, far below `length`, among `points`.

    It is 0 for a logarithm and negative for a bounded kernel.
    """
    centres = probe_points(kernel, points)
    noise = float(np.spacing(np.abs(centres).max()))
    nearest = max(length * (1e-9 if kernel.stationary else 1e-7), 4 * noise)
    # Whole multiples of a power of two are added to the coordinates without rounding.
    steps = 2.0 ** math.ceil(math.log2(nearest)) * np.array([16, 4, 1])
    offsets = (steps[:, None, None] * _DIRECTIONS[:, : points.shape[1]]).reshape(9, -1)
    exponent = -1.0
    for centre in centres:
        values = kernel.values(centre[None], centre + offsets).reshape(3, -1)
        with np.errstate(all="ignore"):  # differences take away any constant
            far, near = np.abs(np.diff(values, axis=0)).max(axis=1)
            if np.isinf(values).any():
                return 30.0
            if far > 1e-11 * np.abs(values).max() and near > 0:
                exponent = max(exponent, math.log(near / far, 4))
    return round(exponent, 2) if abs(exponent - round(exponent, 2)) < 1e-3 else exponent


def width_of(kernel: Expansion, points: Array, length: float, dim: int) -> float:
    """Return the distance, up to `length`, around which most of the kernel's integral lies."""
    radii = length * 0.5 ** np.arange(40)
    direction = _DIRECTIONS[0, : points.shape[1]]
    offsets = np.outer(radii, direction / np.linalg.norm(direction))
    widths = []
    for centre in probe_points(kernel, points):
        sizes = np.abs(kernel.values(centre[None], centre + offsets)).reshape(len(radii), -1)
        widths.append(radii[np.nan_to_num(sizes.max(axis=1) * (radii / length) ** dim).argmax()])
    return float(min(widths))
