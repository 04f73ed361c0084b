"""Checks and converts the arrays that users pass in."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .threads import run_ranges

Array = NDArray[Any]


def all_finite(array: Array) -> bool:
    """Return whether no entry is NaN or infinite."""
    if array.size > 1 << 20 and array.flags.c_contiguous:
        flat, verdicts = array.ravel(), []
        run_ranges(lambda a, b: verdicts.append(np.isfinite(flat[a:b]).all()), array.size, 1 << 18)
        return all(verdicts)
    return bool(np.isfinite(array).all())


def as_numbers(values: ArrayLike, name: str) -> Array:
    """Return `values` as an array of finite numbers, of any numeric type."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: fill them first")
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers, but has dtype {array.dtype}")
    if not all_finite(array):
        bad = np.argwhere(~np.isfinite(np.atleast_1d(array)))
        raise ValueError(
            f"{name} must be finite, but {len(bad)} of {array.size} entries are NaN or infinite, "
            f"the first at index {bad[0].tolist()}"
        )
    return array


def as_points(points: ArrayLike, name: str = "points", dim: int | None = None) -> Array:
    """Return finite float64 points of shape (n, d) in C order, copied only if need be."""
    array = as_numbers(points, name)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} must be real, but has dtype {array.dtype}")
    if array.ndim != 2 or array.shape[1] == 0 or dim not in (None, array.shape[1]):
        raise ValueError(
            f"{name} must have shape (n, {dim or 'd'}), one row per point, not {array.shape}"
        )
    return np.ascontiguousarray(array, dtype=np.float64)


def as_count(value: Any, name: str, least: int = 0) -> int:
    """Return `value` as an integer of at least `least`."""
    if not hasattr(value, "__index__") or operator.index(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")
    return operator.index(value)


def as_positive(value: Any, name: str) -> float:
    """Return `value` as a positive, finite number."""
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iuf" or not 0 < array < np.inf:
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}")
    return float(array)


def frozen(array: ArrayLike) -> Array:
    """Return a read-only copy, which later changes to the caller's array cannot reach."""
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy


def read_only(array: Array) -> Array:
    """Return a C-ordered view that cannot be written to, which is one type to compiled loops."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def aligned_empty(shape: tuple[int, int], dtype: DTypeLike = float) -> Array:
    """Return an empty array that starts on a cache line, so that no vector load spans two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    room = np.empty(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
