"""The parameters of a neural operator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arrays import Array, as_numbers, frozen
from .activations import ACTIVATIONS


class ChannelError(ValueError):
    """Two parts of an operator disagree about the number of channels."""


@dataclass(frozen=True, eq=False)
class Affine:
    """The pointwise map v ↦ matrix @ v + offset, for use as a lift or a projection.

    `matrix` has shape (c_out, c_in) and `offset` shape (c_out,).
    """

    matrix: Any
    offset: Any = None

    def __post_init__(self) -> None:
        matrix = _parameter(self.matrix, "an affine map's matrix", (2,), "(c_out, c_in)")
        offset = np.zeros(len(matrix)) if self.offset is None else self.offset
        offset = _parameter(offset, "an affine map's offset", (1,), "(c_out,)")
        if len(offset) != len(matrix):
            raise ChannelError(
                f"an affine map's matrix gives {len(matrix)} channels and its offset {len(offset)}"
            )
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "offset", offset)

    def __call__(self, values: Array) -> Array:
        """Map (n, c_in) values to (n, c_out)."""
        return values @ self.matrix.T + self.offset


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer: v(x) ↦ activation(local @ v(x) + ∫ kernel(x, y) v(y) dy + bias(x)).

    kernel: a `Kernel`, a plain function of one pair of points, or None for a pointwise layer.
        A scalar kernel acts on each channel.
    local: a (c_out, c_in) matrix, or a number that scales each channel.
    bias: a number, a (c_out,) vector, or a function from (n, d) points to (n,) or (n, c_out).
    activation: None, a function of (n, c_out) arrays, or one of "identity", "tanh", "sin",
        "relu", "gelu", "sigmoid", "silu" and "softplus".
    """

    kernel: Any
    local: Any = None
    bias: Any = None
    activation: Any = None

    def __post_init__(self) -> None:
        if self.kernel is None and self.local is None:
            raise ValueError(
                "a layer needs a kernel or a local term: give local=1 to pass the values through"
            )
        if self.kernel is not None and not callable(self.kernel):
            raise TypeError(
                f"kernel must be a Kernel, a function or None, not {type(self.kernel).__name__}"
            )
        if self.local is not None:
            local = _parameter(self.local, "local", (0, 2), "(c_out, c_in), or be a number")
            object.__setattr__(self, "local", local)
        if self.bias is not None and not callable(self.bias):
            bias = _parameter(self.bias, "bias", (0, 1), "(c_out,), or be a number or a function")
            object.__setattr__(self, "bias", bias)
        if self.activation is None:
            object.__setattr__(self, "activation", "identity")
        named = isinstance(self.activation, str) and self.activation in ACTIVATIONS
        if not (named or callable(self.activation)):
            raise ValueError(
                f"unknown activation {self.activation!r}: "
                f"give a function or one of {', '.join(ACTIVATIONS)}"
            )

    @property
    def integral_only(self) -> bool:
        """Whether the local term is absent or zero, so that only the integral reads v."""
        return self.kernel is not None and (self.local is None or not self.local.any())

    @property
    def needs_input(self) -> bool:
        """Whether the kernel depends on the operator's input, a(x) and a(y)."""
        return getattr(self.kernel, "needs_input", False)


def _parameter(value: Any, name: str, ranks: tuple[int, ...], shape: str) -> Array:
    array = as_numbers(value, name)
    if array.ndim not in ranks or not array.size:
        raise ValueError(f"{name} must have shape {shape}, but has shape {array.shape}")
    return frozen(array)
