"""Splits polygons into triangles on their own corners, by clipping the best-shaped ear first."""

import numpy as np

from ..mesh import MeshError
from ..runtime.compiled import compiled
from ..runtime.threads import run_ranges
from .contents import in_space

_MOST_CORNERS = 10_000  # the work grows with their square
_STRAIGHT = 1e-12  # twice an area, in a polygon scaled to size 1, that counts as none


def triangulated(points: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """Return (n (k - 2), 3) triangles for (n, k) polygons, which may be concave or bent."""
    count, corners = polygons.shape
    if corners > _MOST_CORNERS:
        raise MeshError(f"it has a polygon with {corners:,} corners, more than {_MOST_CORNERS:,}")
    outlines = _flattened(in_space(points[polygons.ravel()].astype(float)).reshape(count, -1, 3))
    ears, sound = np.empty((count, corners - 2, 3), np.int64), np.zeros(count, bool)
    run_ranges(
        lambda a, b: _clip(outlines[a:b], ears[a:b], sound[a:b]),
        count,
        max(2**22 // corners**2, 1),
    )
    if not sound.all():
        place = ", ".join(f"{x:.9g}" for x in points[polygons[sound.argmin(), 0]])
        raise MeshError(f"the polygon with {corners} corners at ({place}) crosses itself")
    return np.take_along_axis(polygons, ears.reshape(count, -1), axis=1).reshape(-1, 3)


def _flattened(corners: np.ndarray) -> np.ndarray:
    """Return (n, k) complex corners in each polygon's plane, anticlockwise and of size 1."""
    if not np.isfinite(corners).all():
        raise MeshError("a polygon has a NaN or infinite coordinate")
    arms = corners - corners[:, :1]
    arms /= np.maximum(np.abs(arms).max(axis=(1, 2), keepdims=True), np.finfo(float).tiny)
    centred = arms - arms.mean(axis=1, keepdims=True)
    plane = arms @ np.linalg.eigh(centred.mT @ centred)[1][..., 1:]
    outlines = plane[..., 0] + 1j * plane[..., 1]
    areas = (outlines.conj() * np.roll(outlines, -1, axis=1)).imag.sum(axis=1, keepdims=True)
    return np.where(areas < 0, outlines.conj(), outlines)


@compiled
def _turn(a: complex, b: complex, c: complex) -> float:
    turn = ((b - a).conjugate() * (c - a)).imag
    return turn if abs(turn) > _STRAIGHT else 0.0


@compiled
def _crosses_itself(z: np.ndarray) -> bool:
    for i in range(len(z)):
        for j in range(i):
            a, b, c, d = z[i - 1], z[i], z[j - 1], z[j]
            if _turn(a, b, c) * _turn(a, b, d) < 0 and _turn(c, d, a) * _turn(c, d, b) < 0:
                return True
    return False


@compiled
def _merit(z: np.ndarray, a: complex, b: complex, c: complex) -> float:
    """Rank an ear: a sound one by its shape, then one without area, then -1 for no ear."""
    turn = _turn(a, b, c)
    if turn <= 0:
        return 0.0 if turn == 0 else -1.0
    merit = turn / (abs(b - a) + abs(c - b) + abs(a - c)) ** 2
    for p in z:
        if _turn(a, b, p) >= 0 and _turn(b, c, p) >= 0 and p != a and p != b and p != c:
            if _turn(c, a, p) >= 0:
                return -1.0
            merit = min(merit, _turn(a, c, p) / abs(c - a) ** 2)  # it must not leave a sliver
    return merit


@compiled
def _clip(outlines: np.ndarray, ears: np.ndarray, sound: np.ndarray) -> None:
    size = outlines.shape[1]
    before, after, merits = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    for row in range(len(outlines)):
        z = outlines[row]
        for i in range(size):
            before[i], after[i] = (i - 1) % size, (i + 1) % size
            merits[i] = _merit(z, z[before[i]], z[i], z[after[i]])
        sound[row] = not _crosses_itself(z)
        for ear in range(size - 2):
            tip = 0
            for i in range(size):
                tip = i if merits[i] > merits[tip] else tip
            if merits[tip] < 0:
                sound[row] = False
                break
            a, c = before[tip], after[tip]
            ears[row, ear, 0], ears[row, ear, 1], ears[row, ear, 2] = a, tip, c
            after[a], before[c], merits[tip] = c, a, -2.0
            merits[a] = _merit(z, z[before[a]], z[a], z[c])
            merits[c] = _merit(z, z[a], z[c], z[after[c]])
