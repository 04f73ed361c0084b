"""Exact derivatives of users' functions: their own `gradient`, or else that of their trace."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..fields import Field, Reconstruction
from ..kernels import KernelError
from ..kernels.derivative import derivative
from ..kernels.expression import Evaluator
from ..kernels.snapshot import snapshot
from ..kernels.tracing import trace
from ..runtime.arrays import Array, as_count, as_numbers, as_points
from .inputs import Function, stacked

_ROWS_PER_PASS = 1 << 12


class Differentiable(Field):
    """A function with its gradient, for code that cannot be traced, such as a table or a solver.

    `gradient(points)` returns the shape of `function(points)`, then an axis of length d. As a
    lift, a projection or an activation, the "points" are (n, c) values.
    """

    def __init__(self, function: Function, gradient: Function) -> None:
        if not (callable(function) and callable(gradient)):
            raise TypeError("Differentiable needs two functions: the values and their gradient")
        self._function, self._gradient = fixed(function), fixed(gradient)

    def __call__(self, points: ArrayLike) -> Array:
        return np.asarray(self._function(as_points(points)))

    def gradient(self, points: ArrayLike) -> Array:
        return np.asarray(self._gradient(as_points(points)))


def fixed(function: Any) -> Any:
    """Return a copy of a function and what it captures, and a field as it is."""
    return function if isinstance(function, Field) else snapshot(function)


def gradients_of(functions: Sequence[Function], points: Array, name: str = "the input") -> Array:
    """Return the (d, batch, n, c) derivatives of all `functions` at (n, d) points."""
    axes = [(axis,) for axis in range(points.shape[1])]
    return np.concatenate([_partials(each, points, axes, name) for each in functions], axis=1)


def slopes_along(function: Function, rows: Array, directions: Array, name: str) -> Array:
    """Return the (k, n, c') derivatives of a pointwise map at (n, c) rows, along (k, n, c)."""
    if rows.dtype.kind == "c":
        raise ValueError(f"{name} has no gradient: it is a function of complex values")
    rows, width = rows.astype(np.float64), rows.shape[1]
    if hasattr(function, "gradient"):
        return np.einsum("ino,kni->kno", gradients_of([function], rows, name)[:, 0], directions)

    # One derivative along a line costs the same for any number of channels.
    def on_line(step: Any, ends: Any) -> Any:
        return np.reshape(function((ends[:width] + step[0] * ends[width:])[None]), (1, -1))

    lines = np.concatenate([np.broadcast_to(rows, directions.shape), directions], axis=2)
    lines = lines.reshape(-1, 2 * width)
    found = _traced(on_line, np.zeros((len(lines), 1)), lines, [(), (0,)], name)
    values, slopes = found.reshape(2, *directions.shape[:2], -1)
    _confirm(values[0], np.reshape(function(rows), (len(rows), -1)), name)
    return slopes


def _partials(function: Any, points: Array, wanted: Sequence[tuple[int, ...]], name: str) -> Array:
    """Return (len(wanted), batch, n, c) derivatives, each by the axes in its tuple."""
    values, dim = stacked([function(points)], len(points), name), points.shape[1]
    if hasattr(function, "gradient"):
        if any(len(axes) > 1 for axes in wanted):
            raise ValueError(
                f"{name} is a field, which has first derivatives only: give a NumPy formula, or "
                "a function that returns the higher derivatives as channels"
            )
        slopes = as_numbers(function.gradient(points), f"the gradient of {name}")
        if slopes.shape[-1:] != (dim,):
            raise ValueError(f"the gradient of {name} must end in an axis of length {dim}")
        by_axis = [stacked([slopes[..., axis]], len(points), name) for axis in range(dim)]
        if by_axis[0].shape != values.shape:
            raise ValueError(
                f"the gradient of {name} must have the shape of its values, then an axis of "
                f"length {dim}, not {slopes.shape}"
            )
        return np.stack([by_axis[axes[0]] if axes else values for axes in wanted])

    def at_point(x: Any, _: Any) -> Any:
        return np.reshape(function(x[None]), (1, -1))

    found = _traced(at_point, points, points, [(), *wanted], name)
    if found.shape[2] != values.shape[0] * values.shape[2]:
        raise _no_gradient(name, "its shape depends on the number of points")
    found = found.reshape(len(found), len(points), len(values), -1).swapaxes(1, 2)
    _confirm(found[0], values, name)
    return found[1:]


def _traced(
    function: Callable[[Any, Any], Any],
    x: Array,
    y: Array,
    wanted: Sequence[tuple[int, ...]],
    name: str,
) -> Array:
    """Return (len(wanted), n, entries) derivatives by x of a function of one pair of rows."""
    try:
        parts = np.stack(trace(function, x.shape[1], y.shape[1]))
        roots = [functools.reduce(derivative, axes, root) for axes in wanted for root in parts.flat]
    except KernelError as error:
        raise _no_gradient(name, "its code cannot be traced and differentiated") from error
    evaluate, found = Evaluator(roots), np.empty((len(roots), len(x)))
    for start in range(0, len(x), _ROWS_PER_PASS):
        rows = slice(start, start + _ROWS_PER_PASS)
        for entry, values in zip(found, evaluate(x[rows], y[rows]), strict=True):
            entry[rows] = values
    real, imaginary = found.reshape(len(wanted), 2, parts[0].size, len(x)).transpose(1, 0, 3, 2)
    numbers = real + 1j * imaginary if imaginary.any() else real
    return as_numbers(numbers, f"the derivatives of {name}")


def _confirm(traced: Array, values: Array, name: str) -> None:
    """Catch a function whose rows depend on each other, as they do through a mean."""
    if np.abs(traced - values).max(initial=0) > 1e-5 * np.abs(values).max(initial=0) + 1e-14:
        raise _no_gradient(name, "its value in one row depends on more than that row")


def _no_gradient(name: str, reason: str) -> ValueError:
    return ValueError(
        f"{name} has no gradient, because {reason}: write it with NumPy's elementwise functions, "
        "stacking and matrix products, or give femop.neural.Differentiable(function, gradient)"
    )


class _DerivativeChannels(Field):
    def __init__(self, function: Function, order: int) -> None:
        self._function, self._order = fixed(function), order

    def __call__(self, points: ArrayLike) -> Array:
        return self._channels(as_points(points), ())

    def gradient(self, points: ArrayLike) -> Array:
        points = as_points(points)
        return np.stack([self._channels(points, (axis,)) for axis in range(points.shape[1])], -1)

    def _channels(self, points: Array, further: tuple[int, ...]) -> Array:
        wanted = [
            axes + further
            for order in range(self._order + 1)
            for axes in itertools.combinations_with_replacement(range(points.shape[1]), order)
        ]
        channels = np.concatenate(_partials(self._function, points, wanted, "the input"), axis=2)
        return channels if np.ndim(self._function(points[:1])) == 3 else channels[0]


def with_derivatives(a: Function, order: int) -> Field:
    """Return the input of an operator of this order: `a` and its derivatives, as channels.

    With c components in d dimensions there are c · C(d + order, order) channels: all of `a`, then
    all of ∂₀a, ∂₁a, ..., then of ∂₀∂₀a, ∂₀∂₁a, ... They are exact for a NumPy formula. A field
    gives its own gradient, and stops at order 1.
    """
    if not callable(a):
        raise TypeError(f"a must be a function of points, not {type(a).__name__}")
    if as_count(order, "order") and isinstance(a, Reconstruction):
        require_converging_gradient(a)
    return _DerivativeChannels(a, order)


def require_converging_gradient(field: Reconstruction) -> None:
    """Raise unless the gradient of this kind of reconstruction converges."""
    if not field.gradient_converges:
        raise ValueError(
            f'the gradient of the "{field.method}" reconstruction does not converge: use the '
            '"linear" reconstruction, or vertex tags with the "nodal" one'
        )
