"""Binds an operator's parameters to NumPy arrays of shape (batch, n, c), checking each part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..integrals import integrate
from ..kernels import Kernel
from ..partitions import Partition
from ..runtime.arrays import Array, as_numbers
from .activations import ACTIVATIONS, DEFINED_ON_COMPLEX
from .layers import Affine, ChannelError, Layer
from .recursion import Recursion, Sites, Step


def in_precision(values: Array, precision: np.dtype) -> Array:
    """Return `values` in the real type `precision`, or in its complex type."""
    wanted = np.result_type(precision, np.complex64) if values.dtype.kind == "c" else precision
    return values.astype(wanted, copy=False)


@dataclass(frozen=True)
class Binding:
    """Makes the steps of a rehearsal, which finds every mismatch of shapes and sums nothing."""

    tags: Sites
    precision: np.dtype

    def recursion(self, lift: Any, layers: Sequence[Layer], projection: Any) -> Recursion:
        """Return the recursion with these parameters. Each kernel must be a `Kernel`."""
        return Recursion(
            self._pointwise(lift, "the lift"),
            [self._step(layer, f"layers[{t}]") for t, layer in enumerate(layers)],
            self._pointwise(projection, "the projection"),
        )

    def _sum(self, kernel: Kernel, values: Array, sites: Sites, channels: int) -> Array:
        return np.ones((len(values), len(sites.points), channels), values.dtype)

    def _accept(self, values: Any, name: str) -> Array:
        return np.asarray(values)

    def _step(self, layer: Layer, name: str) -> Step:
        def local(values: Array) -> Array:
            if layer.local.ndim == 0:
                return in_precision(layer.local, self.precision) * values
            return self._mix(layer.local, values, f"the local term of {name}")

        def integral(values: Array, sites: Sites) -> Array:
            shape = layer.kernel.shape(sites.points.shape[1], self.tags.points.shape[1])
            channels = _channels_after(shape, values, f"the kernel of {name}")
            if layer.local is not None and (layer.local.ndim or not layer.integral_only):
                beside = _channels_after(layer.local.shape, values, f"the local term of {name}")
                if beside != channels:
                    raise ChannelError(
                        f"the kernel of {name} gives {channels} channels "
                        f"and its local term {beside}"
                    )
            return self._sum(layer.kernel, values, sites, channels)

        return Step(
            None if layer.integral_only else local,
            None if layer.kernel is None else integral,
            lambda total, sites: self._add_bias(layer.bias, total, sites, f"the bias of {name}"),
            lambda values: self._activate(layer.activation, values, name),
        )

    def _mix(self, matrix: Array, values: Array, name: str) -> Array:
        _channels_after(matrix.shape, values, name)
        return values @ in_precision(matrix, self.precision).T

    def _add_bias(self, bias: Any, total: Array, sites: Sites, name: str) -> Array:
        if bias is None:
            return total
        if callable(bias):
            values, count = self._accept(bias(sites.points), name), len(sites.points)
            if values.ndim not in (1, 2) or len(values) != count:
                raise ValueError(
                    f"{name} must map {count} points to shape ({count},) or ({count}, c), "
                    f"not {values.shape}"
                )
            per_channel, bias = values.ndim == 2, values.reshape(count, -1)
        else:
            per_channel = bias.ndim == 1
        if per_channel and bias.shape[-1] != total.shape[2]:
            raise ChannelError(
                f"{name} has {bias.shape[-1]} channels, but the layer gives {total.shape[2]}"
            )
        return total + in_precision(bias, self.precision)

    def _activate(self, activation: Any, values: Array, name: str) -> Array:
        if callable(activation):
            result = self._rowwise(activation, values, f"the activation of {name}")
            if result.shape != values.shape:
                raise ChannelError(
                    f"the activation of {name} must keep its {values.shape[2]} channels, "
                    f"but gives {result.shape[2]}"
                )
            return result
        if values.dtype.kind == "c" and activation not in DEFINED_ON_COMPLEX:
            raise ValueError(
                f"{name} has complex values, on which {activation} is not defined: "
                f"give a function or one of {', '.join(DEFINED_ON_COMPLEX)}"
            )
        return self._accept(ACTIVATIONS[activation](values), f"the output of {name}")

    def _pointwise(self, function: Any, name: str) -> Callable[[Array], Array]:
        if function is None:
            return lambda values: values
        if isinstance(function, Affine):
            offset = in_precision(function.offset, self.precision)
            return lambda values: self._mix(function.matrix, values, name) + offset
        return lambda values: self._rowwise(function, values, name)

    def _rowwise(self, function: Callable[[Array], Any], values: Array, name: str) -> Array:
        # A copy, since the function may work in place and the values may be needed again.
        rows = values.reshape(-1, values.shape[2]).copy()
        try:
            result = function(rows)
        except (ValueError, IndexError) as error:
            raise ChannelError(
                f"{name} failed on values with {rows.shape[1]} channels: {error}"
            ) from error
        result = self._accept(result, f"the output of {name}")
        if result.ndim not in (1, 2) or len(result) != len(rows):
            raise ValueError(
                f"{name} must give one row per point, but maps shape {rows.shape} to {result.shape}"
            )
        return in_precision(result, self.precision).reshape(*values.shape[:2], -1)


@dataclass(frozen=True)
class SummingBinding(Binding):
    """Makes the steps that really integrate over a partition."""

    part: Partition
    tol: float

    def _sum(self, kernel: Kernel, values: Array, sites: Sites, channels: int) -> Array:
        options: dict[str, Any] = {"at": None if sites is self.tags else sites.points}
        if kernel.needs_input:
            options["given"] = (sites.inputs, self.tags.inputs)
        return integrate(kernel, values, self.part, tol=self.tol, **options)

    def _accept(self, values: Any, name: str) -> Array:
        return as_numbers(values, name)


def _channels_after(shape: tuple[int, ...], values: Array, name: str) -> int:
    """Return the channels that a scalar or a matrix of this shape makes of `values`."""
    if shape and shape[1] != values.shape[2]:
        raise ChannelError(
            f"{name} has shape {shape} and so takes {shape[1]} channels, but gets {values.shape[2]}"
        )
    return shape[0] if shape else values.shape[2]
