"""Kernels given by a multilayer perceptron, as in graph neural operators."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import Array, as_count, as_numbers, frozen
from .errors import KernelError
from .expansion import Expansion
from .kernel import Kernel, single
from .mlp_activations import ACTIVATIONS
from .mlp_network import Ball, Linear, Network
from .snapshot import snapshot

INPUTS = ("x", "y", "a(x)", "a(y)", "v(y)")
FORMS = ("diagonal", "matrix", "scalar", "value")


class MLPKernel(Kernel):
    """κ = Wₙ σ(... σ(W₀ z + b₀)) + bₙ, where z joins the `inputs` in their order.

    Args:
        layers: (weight, bias) pairs, of shapes (out, in) and (out,). A bias may be None.
        form: what the outputs k are. "diagonal": one factor per channel. "matrix": a
            (c_out, c_in) matrix, row by row. "scalar": one factor for all channels. "value": the
            integrand itself, which is not multiplied by v(y).
        inputs: some of "x", "y", "a(x)", "a(y)" and "v(y)"; a is a neural operator's input.
        channels: c_in. By default a matrix is square, and a "value" kernel takes one channel.
        activation: "gelu" (exact), "relu", "tanh", "sin", "sigmoid", "silu", "softplus" or
            "identity".
        frequencies: replace each coordinate p by sin(ω₀p), cos(ω₀p), sin(ω₁p), ... If they are
            float32, so are the products ωp, as in PyTorch.
        radius: the kernel is zero beyond it.
        mollifier: a factor in t = r² / radius²: "bump", "half_cos", "quadr", "quartic", "octic"
            or a function of an array of t.
        normalize: divide each sum by the (mollified) weights in its ball. An empty ball gives 0.
        unit_weights_only: refuse other weights, for a network that was trained on plain sums.
    """

    def __init__(
        self,
        layers: Sequence[tuple[ArrayLike, ArrayLike | None]],
        *,
        form: str = "diagonal",
        inputs: Sequence[str] = ("x", "y"),
        channels: int | None = None,
        activation: str = "gelu",
        frequencies: ArrayLike | None = None,
        radius: float | None = None,
        mollifier: Any = None,
        normalize: bool = False,
        unit_weights_only: bool = False,
    ) -> None:
        self.layers = _as_layers(layers)
        self.form = _one_of(form, FORMS, "form")
        self.activation = _one_of(activation, tuple(ACTIVATIONS), "activation")
        self.inputs = tuple(_one_of(name, INPUTS, "each input") for name in inputs)
        if not self.inputs or len(set(self.inputs)) < len(self.inputs):
            raise KernelError(f"inputs must be distinct, and at least one, not {self.inputs}")
        self.channels = _channels(form, len(self.layers[-1][1]), channels)
        self.frequencies = None if frequencies is None else _as_frequencies(frequencies)
        self.ball = Ball.of(radius, snapshot(mollifier), normalize)
        self.unit_weights_only = bool(unit_weights_only)
        self.needs_input = "a(x)" in self.inputs or "a(y)" in self.inputs

    @property
    def radius(self) -> float | None:
        return self.ball.radius

    def __repr__(self) -> str:
        widths = [self.layers[0][0].shape[1], *(len(bias) for _, bias in self.layers)]
        return f"<{self.form} MLP kernel {'-'.join(map(str, widths))} of {', '.join(self.inputs)}>"

    def _expand(self, dx: int, dy: int) -> Expansion:
        if self.radius is not None and dx != dy:
            raise KernelError(f"a radius needs points of one dimension, not {dx} and {dy}")
        (weight, bias), *later = self.layers
        form, activation, outputs = self.form, self.activation, len(self.layers[-1][1])
        if not later:
            later, activation = [(np.eye(outputs), np.zeros(outputs))], "identity"
        if form == "scalar" and set(self.inputs) - {"x", "y"}:
            # Such a kernel must tell the members of a batch from the channels.
            form, outputs = "diagonal", self.channels
            later[-1] = later[-1][0].repeat(outputs, 0), later[-1][1].repeat(outputs)
        c_out = outputs // self.channels if form == "matrix" else outputs
        shape = () if form == "scalar" else (c_out, self.channels)
        pieces = np.split(weight, np.cumsum(self._input_widths(dx, dy))[:-1], axis=1)
        first = dict(zip(self.inputs, pieces, strict=True))
        network = first, bias, tuple(later), activation, self.frequencies
        return single(Network(*network, form, shape, self.ball, self.unit_weights_only))

    def _input_widths(self, dx: int, dy: int) -> list[int]:
        """Share the first layer's columns among the inputs; a takes what the others leave."""
        widths = _known_widths(dx, dy, self.frequencies, self.channels)
        known = {name: widths[name] for name in self.inputs if name in widths}
        columns = self.layers[0][0].shape[1]
        left, readers = columns - sum(known.values()), len(self.inputs) - len(known)
        if (left <= 0 or left % readers) if readers else left:
            shares = (f"{known.get(name, 'its channels')} for {name}" for name in self.inputs)
            raise KernelError(
                f"the MLP kernel's first layer has {columns} inputs, which does not fit points of "
                f"dimension {dx} and {dy}: it needs {', '.join(shares)}"
            )
        return [known[name] if name in known else left // readers for name in self.inputs]


def random_mlp(
    dim: int,
    channels: int | tuple[int, int] = 1,
    hidden: Sequence[int] = (64, 64),
    *,
    seed: int = 0,
    input_channels: int = 1,
    **options: Any,
) -> MLPKernel:
    """Return an untrained MLP kernel for points of dimension `dim`, with values of order one.

    `channels` is a number or (c_out, c_in), and `input_channels` those of a. The options are
    those of `mlp`.
    """
    c_out, c_in = (as_count(c, "channels", 1) for c in np.broadcast_to(channels, 2).tolist())
    form = _one_of(options.get("form", "diagonal"), FORMS, "form")
    if c_out != c_in and form in ("diagonal", "scalar"):
        raise KernelError(f'a {form} kernel keeps its channels: use form="matrix" to change them')
    dim, input_channels = as_count(dim, "dim", 1), as_count(input_channels, "input_channels", 1)
    known = _known_widths(dim, dim, options.get("frequencies"), c_in)
    columns = sum(known.get(name, input_channels) for name in options.get("inputs", ("x", "y")))
    outputs = {"matrix": c_out * c_in, "scalar": 1}.get(form, c_out)
    widths = [columns, *(as_count(width, "a hidden width", 1) for width in hidden), outputs]
    random = np.random.default_rng(as_count(seed, "seed"))
    layers = [
        (random.normal(0, math.sqrt(2 / max(n, 1)), (m, n)), random.normal(0, 0.3, m))
        for n, m in pairwise(widths)
    ]
    if form == "matrix":
        layers[-1] = layers[-1][0] / math.sqrt(c_in), layers[-1][1] / math.sqrt(c_in)
    return MLPKernel(layers, channels=c_in, **options)


def _known_widths(dx: int, dy: int, frequencies: Any, channels: int) -> dict[str, int]:
    per_axis = 1 if frequencies is None else 2 * np.size(frequencies)
    return {"x": dx * per_axis, "y": dy * per_axis, "v(y)": channels}


def _one_of(value: Any, choices: tuple[str, ...], name: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise KernelError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _as_real(values: ArrayLike, name: str, rank: int) -> Array:
    array = as_numbers(values, name)
    if array.ndim != rank or not array.size or array.dtype.kind == "c":
        kind = "matrix" if rank == 2 else "vector"
        raise KernelError(f"{name} must be a real {kind}, not {array.dtype} {array.shape}")
    return array


def _as_frequencies(values: ArrayLike) -> Array:
    array = _as_real(values, "frequencies", 1)
    return frozen(array if array.dtype == np.float32 else array.astype(float))


def _as_layers(layers: Any) -> tuple[Linear, ...]:
    paired = isinstance(layers, list | tuple) and all(
        isinstance(layer, list | tuple) and len(layer) == 2 for layer in layers
    )
    if not (paired and layers):
        raise KernelError("layers must be a list of (weight, bias) pairs; or see random_mlp")
    result: list[Linear] = []
    for t, (weight, bias) in enumerate(layers):
        weight = _as_real(weight, f"the weight of layers[{t}]", 2)
        bias = np.zeros(len(weight)) if bias is None else bias
        bias = _as_real(bias, f"the bias of layers[{t}]", 1)
        wanted = len(bias), len(result[-1][1]) if result else weight.shape[1]
        if weight.shape != wanted:
            raise KernelError(
                f"the weight of layers[{t}] has shape {weight.shape}, but its bias and the layer "
                f"before ask for (out, in) = {wanted}"
            )
        result.append((frozen(weight.astype(float)), frozen(bias.astype(float))))
    return tuple(result)


def _channels(form: str, outputs: int, channels: int | None) -> int:
    defaults = {"diagonal": outputs, "matrix": math.isqrt(outputs)}
    count = defaults.get(form, 1) if channels is None else as_count(channels, "channels", 1)
    fits = {
        "diagonal": outputs == count,
        "matrix": outputs == count**2 if channels is None else outputs % count == 0,
        "scalar": outputs == 1,
    }
    if not fits.get(form, True):
        raise KernelError(
            f"a network with {outputs} outputs cannot be a {form} kernel with channels={channels}"
        )
    return count
