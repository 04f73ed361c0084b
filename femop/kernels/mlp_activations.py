"""The activations of MLP kernels, as vector code that also gives their slopes."""

import functools
import math
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.simd import VECTOR_BYTES, call_address, pointer
from .tilecache import compile_tile

# e = exp(-|z|) cannot overflow, and the limit keeps it clear of slow subnormal numbers.
_LOGISTIC = (
    "size = simd.absolute(z)",
    f"e = vectormath.exp2_bounded(simd.select(size < 60.0, size, 60.0) * {-1 / math.log(2)})",
    "logistic = simd.select(z < 0.0, e, simd.select(z == z, 1.0, z)) / (e + 1.0)",
)
# Φ(-t) = exp(-t²/2) · a polynomial in 1/(t + pole), up to a `last` t beyond which it is negligible.
_NORMAL = (
    "size = simd.absolute(z)",
    "t = simd.select(size < {last}, size, {last})",
    f"bell = vectormath.exp2_bounded(t * t * {-0.5 / math.log(2)})",
    "tail = bell * vectormath.polynomial((t - {pole}) / (t + {pole}), {coefficients})",
)
_NORMAL_FITS = {"float32": (6.0, 3.0, 7), "float64": (9.0, 4.0, 18)}  # last, pole, terms
_POSITIVE_PART = "simd.select(z < 0.0, 0.0, z)"

# Each activation's shared steps, its value and its slope.
ACTIVATIONS = {
    "identity": ((), "z", "simd.full_like(z, 1.0)"),
    "tanh": (("t = vectormath.tanh(z)",), "t", "1.0 - t * t"),
    "sin": ((), "vectormath.sin(z)", "vectormath.cos(z)"),
    "relu": ((), _POSITIVE_PART, "simd.select(z <= 0.0, 0.0, simd.full_like(z, 1.0))"),
    "gelu": (
        _NORMAL,
        f"{_POSITIVE_PART} - t * tail",
        f"simd.select(z < 0.0, tail, 1.0 - tail) + z * bell * {1 / math.sqrt(2 * math.pi)}",
    ),
    "sigmoid": (_LOGISTIC, "logistic", "e / ((e + 1.0) * (e + 1.0))"),
    "silu": (_LOGISTIC, "z * logistic", "logistic * (1.0 + z * (1.0 - logistic))"),
    "softplus": (
        (*_LOGISTIC, "rounded = e + 1.0"),
        f"{_POSITIVE_PART} + (vectormath.log(rounded) + (e - (rounded - 1.0)) / rounded)",
        "logistic",
    ),
}

_TEMPLATE = """\
from femop.kernels import vectormath
from femop.runtime import simd


def tile(values, count, slopes, _a, _b, _c):
    for j in range(0, count, simd.lane_count(simd.load(values, 0))):
        z = simd.load(values, j)
        {steps}
"""


@functools.cache
def activation_tile(name: str, precision: str, with_slopes: bool) -> Any:
    """Return a C function that activates `count` values in place, rounded up to whole vectors."""
    shared, value, slope = ACTIVATIONS[name]
    steps = [*shared, f"simd.store(values, j, {value})"]
    steps += [f"simd.store(slopes, j, {slope})"] * with_slopes
    last, pole, terms = _NORMAL_FITS[precision]
    body = "\n        ".join(steps).format(
        last=last, pole=pole, coefficients=_normal_tail(last, pole, terms)
    )
    return compile_tile(_TEMPLATE.format(steps=body), precision, True)


@functools.cache
def _normal_tail(last: float, pole: float, terms: int) -> tuple[float, ...]:
    """Fit Φ(-t)·exp(t²/2) in (t - pole)/(t + pole), weighted by its effect on the GELU."""
    top = (last - pole) / (last + pole)
    s = (top - 1) / 2 + (top + 1) / 2 * np.polynomial.chebyshev.chebpts1(400)
    t = pole * (1 + s) / (1 - s)
    bell = np.exp(-t * t / 2)
    ratio = np.array([math.erfc(each / math.sqrt(2)) / 2 for each in t]) / bell
    fitted: Any = np.polynomial.Polynomial([0.0])
    for _ in range(2):  # the second round mends the rounding of the first
        step = np.polynomial.Chebyshev.fit(s, ratio - fitted(s), terms - 1, w=bell * (1 + t) + 1e-5)
        fitted += step.convert(kind=np.polynomial.Polynomial)
    return tuple(fitted.coef.tolist())


def activated(name: str, values: Array) -> Array:
    """Return an activation of float32 or float64 values."""
    return _activated(name, values, False)[0]


def activated_with_slopes(name: str, values: Array) -> Array:
    """Return an activation of the values and its slopes there, stacked."""
    return _activated(name, values, True)


def _activated(name: str, values: Array, with_slopes: bool) -> Array:
    rows = np.zeros((1 + with_slopes, values.size + VECTOR_BYTES), values.dtype)
    rows[0, : values.size] = values.ravel()
    tile = activation_tile(name, values.dtype.name, with_slopes)
    _call(tile.address, rows[0], values.size, rows[-1])
    return rows[:, : values.size].reshape(len(rows), *values.shape)


@compiled
def _call(address: int, values: Array, count: int, slopes: Array) -> None:
    start = pointer(values)
    call_address(address, (start, count, pointer(slopes), count, start, start))
