"""Elementary functions on vector lanes, right to a few units in the last place for every float.

Each reduces its argument to a short interval and evaluates a polynomial fitted there. Where a
constant depends on the precision, the float64 one comes first.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.compiled import compiled
from ..runtime.simd import (
    absolute,
    add_bits,
    all_lanes,
    and_bits,
    by_precision,
    full_like,
    select,
    shift_left,
    shift_right,
    slow_cos,
    slow_sin,
    sub_bits,
    xor_bits,
)

LN2 = math.log(2)
# The largest arguments of the variants that skip their checks.
EXP2_RANGE = {"float64": 1020.0, "float32": 124.0}
SINE_RANGE = {"float64": 1e7, "float32": 1e4}
_SINE64, _SINE32 = SINE_RANGE.values()


def _fit(taylor: Callable[[int], float], low: float, high: float, count: int) -> tuple[float, ...]:
    """Shorten a Taylor series to `count` near-minimax coefficients on [low, high]."""
    series = np.polynomial.Polynomial([taylor(k) for k in range(count + 6)])
    shortened = series.convert([low, high], np.polynomial.Chebyshev).truncate(count)
    return tuple(shortened.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist())


def _split_pi(bits: int) -> tuple[float, float, float]:
    """Write π as a sum of three numbers, the first two of `bits` bits, so multiples are exact."""
    head = math.floor(math.pi * 2 ** (bits - 2)) / 2 ** (bits - 2)
    middle = math.floor((math.pi - head) * 2 ** (2 * bits - 2)) / 2 ** (2 * bits - 2)
    return head, middle, (math.pi - head - middle) + math.sin(math.pi)


# (2^f - 1) / f in f;  (atanh(s) / s - 1) / s² in s²;  (sin(r) / r - 1) / r² in r²
_EXP64, _EXP32, _EXPM1_64, _EXPM1_32 = (
    _fit(lambda k: LN2 ** (k + 1) / math.factorial(k + 1), -0.5, 0.5, n) for n in (10, 5, 11, 6)
)
_LOG64, _LOG32 = (_fit(lambda k: 1 / (2 * k + 3), 0, 0.0295, n) for n in (7, 3))
_SIN64, _SIN32 = (
    _fit(lambda k: (-1) ** (k + 1) / math.factorial(2 * k + 3), 0, 2.47, n) for n in (8, 4)
)
_PI64, _PI32 = _split_pi(30), _split_pi(11)
# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUND64, _ROUND32 = 1.5 * 2.0**52, 1.5 * 2.0**23


@compiled(inline=True)
def polynomial(t: Any, coefficients: Any) -> Any:
    """Return Σ coefficients[k]·tᵏ."""
    total = full_like(t, coefficients[len(coefficients) - 1])
    for k in range(len(coefficients) - 2, -1, -1):
        total = total * t + coefficients[k]
    return total


@compiled(inline=True)
def _exp2_parts(t: Any, for_double: Any, for_single: Any, extra: float) -> Any:
    """Return `extra` plus the integer k nearest to t, as exponent bits, and 2^(t-k) - 1."""
    rounder = by_precision(t, _ROUND64, _ROUND32) + extra
    rounded = t + rounder
    fraction = t - (rounded - rounder)
    excess = fraction * polynomial(fraction, by_precision(t, for_double, for_single))
    return shift_left(rounded, by_precision(t, 52, 23)), excess


@compiled(inline=True)
def exp2_bounded(t: Any) -> Any:
    """Return 2^t, for |t| within EXP2_RANGE."""
    exponent, excess = _exp2_parts(t, _EXP64, _EXP32, 0.0)
    return add_bits(excess + 1.0, exponent)


@compiled(inline=True)
def exp2_decaying(t: Any) -> Any:
    """Return 2^t, for t below half of EXP2_RANGE. A second factor reaches the subnormal numbers."""
    exponent, excess = _exp2_parts(t, _EXP64, _EXP32, 60.0)
    scaled = add_bits(excess + 1.0, exponent)
    return select(t < by_precision(t, -1076.0, -151.0), 0.0, scaled) * 2.0**-60


@compiled(inline=True)
def exp2(t: Any) -> Any:
    """Return 2^t."""
    exponent, excess = _exp2_parts(t, _EXP64, _EXP32, 0.0)
    factor = select(t < 0.0, full_like(t, 2.0**-60), 2.0**60)
    scaled = add_bits(excess + 1.0, add_bits(exponent, sub_bits(full_like(t, 1.0), factor)))
    beyond = select(t < 0.0, 0.0, t * np.inf)
    return select(absolute(t) < by_precision(t, 1076.0, 151.0), scaled, beyond) * factor


@compiled(inline=True)
def log(x: Any) -> Any:
    """Return the natural logarithm."""
    tiny = x < by_precision(x, 2.0**-1022, 2.0**-126)
    one, root = full_like(x, 1.0), full_like(x, math.sqrt(0.5))
    bits = by_precision(x, 52, 23)
    # x = 2^power · mantissa, with the mantissa between √½ and √2.
    moved = add_bits(select(tiny, x * 2.0**60, x), sub_bits(one, root))
    mantissa = add_bits(and_bits(moved, (1 << bits) - 1), root)
    rounder = by_precision(x, _ROUND64, _ROUND32)
    power = add_bits(shift_right(moved, bits), rounder) - (rounder + by_precision(x, 1023, 127))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    atanh = s + s * (s * s) * polynomial(s * s, by_precision(x, _LOG64, _LOG32))
    value = select(x < np.inf, select(tiny, power - 60.0, power) * LN2 + (atanh + atanh), x)
    return select(x <= 0.0, select(x == 0.0, full_like(x, -np.inf), np.nan), value)


@compiled(inline=True)
def _shifted_sine(x: Any, shift: float) -> Any:
    """Return sin(x + shift·π), for a shift of 0 or ½."""
    rounder = by_precision(x, _ROUND64, _ROUND32)
    scaled = x * (1 / math.pi)
    rounded = (scaled + shift if shift else scaled) + rounder
    turns = (rounded - rounder) - shift
    head, middle, tail = by_precision(x, _PI64, _PI32)
    r = x - turns * head - turns * middle - turns * tail
    value = r + r * (r * r) * polynomial(r * r, by_precision(x, _SIN64, _SIN32))
    return xor_bits(value, shift_left(rounded, by_precision(x, 63, 31)))


@compiled(inline=True)
def sin_bounded(x: Any) -> Any:
    """Return the sine, for |x| within SINE_RANGE."""
    return _shifted_sine(x, 0.0)


@compiled(inline=True)
def cos_bounded(x: Any) -> Any:
    """Return the cosine, for |x| within SINE_RANGE."""
    return _shifted_sine(x, 0.5)


@compiled(inline=True)
def sin(x: Any) -> Any:
    """Return the sine."""
    near = all_lanes(absolute(x) < by_precision(x, _SINE64, _SINE32))
    return sin_bounded(x) if near else slow_sin(x)


@compiled(inline=True)
def cos(x: Any) -> Any:
    """Return the cosine."""
    near = all_lanes(absolute(x) < by_precision(x, _SINE64, _SINE32))
    return cos_bounded(x) if near else slow_cos(x)


@compiled(inline=True)
def tanh(x: Any) -> Any:
    """Return the hyperbolic tangent."""
    size = absolute(x)
    twice = select(size < 20.0, size, 20.0) * (2 / LN2)
    exponent, excess = _exp2_parts(twice, _EXPM1_64, _EXPM1_32, 0.0)
    scale = add_bits(exponent, 1.0)
    expm1 = scale * excess + (scale - 1.0)
    return select(x == x, xor_bits(expm1 / (expm1 + 2.0), xor_bits(x, size)), x)
