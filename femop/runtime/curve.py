"""Orders points along the Morton curve, so that neighbours in space are neighbours in memory."""

import numpy as np

from .arrays import Array
from .compiled import compiled
from .threads import run_ranges


def bounds(points: Array) -> tuple[Array, Array]:
    """Return the lowest and the highest corner of the box around `points`."""
    low, high = np.full((2, points.shape[1]), [[np.inf], [-np.inf]])
    _widen(points, low, high)
    return low, high


def morton_bits(dim: int) -> int:
    """Return the bits that each axis gets in a code."""
    return min(62 // dim, 31)


def morton_codes(points: Array, corner: Array, side: float) -> Array:
    """Return int64 codes of `points` in the cube at `corner`; axis 0 has the lowest bit."""
    dim = points.shape[1]
    bits = morton_bits(dim)
    byte = np.arange(256)
    spread = sum(((byte >> bit) & 1) << (bit * dim) for bit in range(min(8, bits))) + 0 * byte
    codes = np.empty(len(points), np.int64)
    scale = 2.0**bits / side if side > 0 else 0.0
    run_ranges(
        lambda a, b: _encode(points[a:b], corner, scale, bits, spread, codes[a:b]),
        len(points),
        1 << 17,
    )
    return codes


def morton_order(points: Array) -> Array:
    """Return the permutation that sorts `points` along the curve."""
    low, high = bounds(points)
    return np.argsort(morton_codes(points, low, float((high - low).max())))


@compiled
def _widen(points: Array, low: Array, high: Array) -> None:
    for axis in range(points.shape[1]):
        least, most = low[axis], high[axis]
        for i in range(len(points)):
            least, most = min(least, points[i, axis]), max(most, points[i, axis])
        low[axis], high[axis] = least, most


@compiled
def _encode(
    points: Array, corner: Array, scale: float, bits: int, spread: Array, codes: Array
) -> None:
    dim = points.shape[1]
    last = (1 << bits) - 1
    for i in range(len(points)):
        code = 0
        for axis in range(dim):
            cell = min(max(int((points[i, axis] - corner[axis]) * scale), 0), last)
            for byte in range((bits + 7) // 8):
                code |= spread[(cell >> (8 * byte)) & 255] << (8 * byte * dim + axis)
        codes[i] = code
