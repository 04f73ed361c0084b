"""Binds an operator to values paired with their derivatives by the query point."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..integrals import integrate_gradient
from ..runtime.arrays import Array
from .activations import SLOPES
from .binding import SummingBinding, in_precision
from .calculus import gradients_of, slopes_along
from .layers import Affine, Layer
from .recursion import Recursion, Sites, Step


@dataclass(frozen=True)
class Dual:
    """(batch, m, c) values and their (d, batch, m, c) derivatives."""

    values: Array
    slopes: Array

    def __add__(self, other: "Dual") -> "Dual":
        return Dual(self.values + other.values, self.slopes + other.slopes)


def dual_recursion(
    binding: SummingBinding, lift: Any, layers: Sequence[Layer], projection: Any
) -> Recursion:
    """Return the recursion on duals. Hidden fields at the tags stay plain: no query moves them."""
    plain = binding.recursion(lift, layers, projection)
    steps = [
        _step(binding, step, layer, f"layers[{t}]")
        for t, (step, layer) in enumerate(zip(plain.steps, layers, strict=True))
    ]
    return Recursion(
        functools.partial(_pointwise, plain.lift, lift, "the lift"),
        steps,
        functools.partial(_pointwise, plain.projection, projection, "the projection"),
    )


def _step(binding: SummingBinding, plain: Any, layer: Layer, name: str) -> Step:
    def local(dual: Dual) -> Dual:
        slopes = plain.local(np.concatenate(dual.slopes))
        return Dual(plain.local(dual.values), slopes.reshape(*dual.slopes.shape[:3], -1))

    def integral(at_tags: Array, sites: Sites) -> Dual:
        slopes = integrate_gradient(layer.kernel, at_tags, binding.part, sites.points, binding.tol)
        return Dual(plain.integral(at_tags, sites), np.moveaxis(slopes, -1, 0))

    def add_bias(dual: Dual, sites: Sites) -> Dual:
        values, slopes = plain.add_bias(dual.values, sites), dual.slopes
        if callable(layer.bias):
            added = gradients_of([layer.bias], sites.points, f"the bias of {name}")
            slopes = slopes + in_precision(added, binding.precision)
        return Dual(values, slopes)

    return Step(
        local if plain.local else None,
        integral if plain.integral else None,
        add_bias,
        functools.partial(
            _pointwise, plain.activation, layer.activation, f"the activation of {name}"
        ),
    )


def _pointwise(plain: Callable[[Array], Array], function: Any, name: str, dual: Dual) -> Dual:
    values, slopes = plain(dual.values), dual.slopes
    if isinstance(function, str):
        slopes = SLOPES[function](dual.values) * slopes
    elif isinstance(function, Affine):
        slopes = slopes @ function.matrix.T
    elif function is not None:
        rows = np.concatenate(dual.values)
        slopes = slopes_along(function, rows, slopes.reshape(-1, *rows.shape), name)
    slopes = slopes.reshape(-1, *values.shape)
    return Dual(values, in_precision(slopes, values.real.dtype))
