"""Runs a kernel function on symbols, and returns the expressions that it computes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from .errors import KernelError
from .expression import SOURCE, TARGET, Evaluator, Node, coordinate
from .snapshot import snapshot
from .symbols import Symbol, SymbolArray, SymbolicNumpy, Untraceable, as_symbol

_BLOCK_FORM = (
    "Or give it in block form, which takes any code: femop.Kernel(f, block=True), where f(X, Y) "
    "maps points (m, d) and (n, d) to values (m, n) or (m, n, c_out, c_in), such as "
    "lambda X, Y: g(scipy.spatial.distance.cdist(X, Y))"
)


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def trace(function: Callable[..., Any], dx: int, dy: int) -> tuple[Array, Array]:
    """Return the real and imaginary parts of `function(x, y)`: arrays of nodes, 0-D or 2-D."""
    try:
        try:
            shape, symbols = _run(function, dx, dy)
        except (Exception, Untraceable):
            # Perhaps it fills an array from np.zeros, which holds only floats.
            shape, symbols = _run(snapshot(function, {id(np): SymbolicNumpy()}), dx, dy)
    except (Exception, Untraceable) as error:
        _sample(function, dx, dy, must_run=not isinstance(error, Untraceable))
        raise _untraceable(function, str(error)) from error
    if len(shape) not in (0, 2) or not symbols:
        raise KernelError(
            f"the kernel {name_of(function)} returned shape {shape} for one pair of points, "
            "but must return a scalar or a (c_out, c_in) matrix: use np.sum, np.diag or v[:, None]"
        )
    real, imaginary = [symbol.re for symbol in symbols], [symbol.im for symbol in symbols]
    _confirm(function, real + imaginary, dx, dy)
    return np.reshape(np.array(real), shape), np.reshape(np.array(imaginary), shape)


def _run(function: Any, dx: int, dy: int) -> tuple[tuple[int, ...], list[Symbol]]:
    x, y = (
        np.array([Symbol(coordinate(side, axis)) for axis in range(dim)], object).view(SymbolArray)
        for side, dim in ((TARGET, dx), (SOURCE, dy))
    )
    with np.errstate(all="ignore"):
        result = np.asarray(function(x, y), dtype=object)
    return result.shape, [as_symbol(entry) for entry in result.flat]


def _untraceable(function: Any, reason: str) -> KernelError:
    return KernelError(f"the kernel {name_of(function)} cannot be traced: {reason}. {_BLOCK_FORM}")


def _sample(function: Any, dx: int, dy: int, must_run: bool) -> tuple[Array, Array, Array | None]:
    """Call the function on one ordinary pair of points."""
    x, y = 0.31 + 0.113 * np.arange(dx), 0.43 + 0.071 * np.arange(dy)
    try:
        with np.errstate(all="ignore"):
            value = function(x.copy(), y.copy())
        if value is None:
            raise TypeError("it returned None")
        return x, y, np.asarray(value, dtype=complex)
    except Exception as error:
        if not must_run:
            return x, y, None
        advice = _BLOCK_FORM
        if dx != dy:
            advice = (
                f"The query points have {dx} coordinates and the tags {dy}. Give one row per "
                "point; a mesh that lies in the plane z = 0 has two coordinates"
            )
        elif isinstance(error, TypeError) and "positional argument" in str(error):
            advice = "A kernel is a function of (x, y), or a call such as kernels.gaussian(0.3)"
        raise KernelError(
            f"the kernel {name_of(function)} fails on one pair of points x, y of dimensions {dx} "
            f"and {dy}: {type(error).__name__}: {error}. {advice}"
        ) from error


def _confirm(function: Any, parts: list[Node], dx: int, dy: int) -> None:
    """Catch code that treats symbols unlike numbers, through type tests or hidden state."""
    x, y, value = _sample(function, dx, dy, must_run=True)
    traced = np.array(Evaluator(parts)(x, y))
    expected = np.concatenate([np.real(value), np.imag(value)], axis=None)  # type: ignore[arg-type]
    if traced.shape == expected.shape:
        finite = np.isfinite(expected)
        scale = np.abs(expected[finite]).max(initial=0)
        if not (np.abs(traced[finite] - expected[finite]) > 1e-5 * scale + 1e-14).any():
            return
    raise _untraceable(function, "its value depends on more than the two points")
