"""Builds kernel modules, and recognises those that are plain multilayer perceptrons."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from .. import kernels
from ..runtime.arrays import Array, as_count, as_numbers

MODULES: dict[str, type[nn.Module]] = {
    "identity": nn.Identity,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "sigmoid": nn.Sigmoid,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
}
_FUNCTIONS = {
    "tanh": (torch.tanh, functional.tanh),
    "sin": (torch.sin,),
    "relu": (torch.relu, functional.relu),
    "gelu": (functional.gelu,),
    "sigmoid": (torch.sigmoid, functional.sigmoid),
    "silu": (functional.silu,),
    "softplus": (functional.softplus,),
}


class Sinusoidal(nn.Module):
    """Replaces each coordinate p by sin(ω₀p), cos(ω₀p), sin(ω₁p), ..., for fixed frequencies ω."""

    frequencies: Tensor

    def __init__(self, frequencies: ArrayLike) -> None:
        super().__init__()
        array = as_numbers(frequencies, "frequencies")
        if array.ndim != 1 or not array.size or array.dtype.kind == "c":
            raise ValueError(f"frequencies must be a real vector, not {array.dtype} {array.shape}")
        self.register_buffer("frequencies", torch.tensor(array.tolist(), dtype=torch.float64))

    def forward(self, points: Tensor) -> Tensor:
        angles = points[..., None] * self.frequencies.to(points.dtype)
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)


def activation_module(name: str) -> nn.Module:
    if name not in MODULES:
        raise ValueError(f"activation must be one of {', '.join(MODULES)}, not {name!r}")
    return MODULES[name]()


def mlp(
    dim: int,
    channels: int | tuple[int, int],
    hidden: Sequence[int] = (64, 64),
    *,
    activation: str = "gelu",
    frequencies: ArrayLike | None = None,
) -> nn.Sequential:
    """Return a kernel module for points of dimension `dim`.

    A number of `channels` gives a diagonal kernel, and (c_out, c_in) a matrix kernel.
    """
    shape = [as_count(count, "channels", 1) for count in np.atleast_1d(channels).tolist()]
    if len(shape) not in (1, 2):
        raise ValueError(f"channels must be a number or (c_out, c_in), not {channels!r}")
    parts: list[nn.Module] = [] if frequencies is None else [Sinusoidal(frequencies)]
    columns = 2 * as_count(dim, "dim", 1) * (1 if frequencies is None else 2 * np.size(frequencies))
    widths = [columns, *(as_count(width, "a hidden width", 1) for width in hidden)]
    for before, after in pairwise(widths):
        parts += [nn.Linear(before, after), activation_module(activation)]
    parts.append(nn.Linear(widths[-1], int(np.prod(shape))))
    if len(shape) == 2:
        parts.append(nn.Unflatten(-1, tuple(shape)))
    return nn.Sequential(*parts)


class Perceptron(NamedTuple):
    """What a plain MLP module computes. `matrix` is the shape that its outputs are given."""

    linears: list[Any]
    activation: str
    frequencies: Array | None = None
    matrix: tuple[int, ...] = ()

    def arrays(self) -> list[tuple[Array, Array | None]]:
        return [
            (as_array(each.weight), None if each.bias is None else as_array(each.bias))
            for each in self.linears
        ]


def as_array(tensor: Tensor) -> Array:
    """Return a real tensor's numbers in float64."""
    if tensor.is_complex():
        raise ValueError("a network's parameters must be real")
    return tensor.detach().to("cpu", torch.float64).numpy()


def recognised(module: Any) -> Perceptron | None:
    """Describe a module that is exactly a plain MLP. Subclasses and hooks may compute anything."""
    if not isinstance(module, nn.Module) or any(map(_is_altered, module.modules())):
        return None
    kind = type(module)
    if (kind.__module__, kind.__name__) == ("neuralop.layers.channel_mlp", "LinearChannelMLP"):
        return _channel_mlp(module)
    parts = [part for part in _flattened(module) if not _is_idle(part)]
    frequencies, matrix = None, ()
    if parts and type(parts[0]) is Sinusoidal and not parts[0].frequencies.requires_grad:
        frequencies = as_array(parts.pop(0).frequencies)
    if parts and type(parts[-1]) is nn.Unflatten and parts[-1].dim in (1, -1):
        matrix = tuple(parts.pop().unflattened_size)
    names = {_activation_name(part) for part in parts[1::2]} or {"identity"}
    if (
        len(parts) % 2 == 0
        or any(type(part) is not nn.Linear for part in parts[::2])
        or len(names) > 1
        or (name := names.pop()) is None
        or len(matrix) not in (0, 2)
    ):
        return None
    if matrix:
        matrix = tuple(torch.empty(parts[-1].out_features).unflatten(0, matrix).shape)
    return Perceptron(parts[::2], name, frequencies, matrix)


def _channel_mlp(module: Any) -> Perceptron | None:
    name = _activation_name(module.non_linearity)
    plain = all(type(each) is nn.Linear for each in module.fcs)
    if name is None or not plain or not all(map(_is_idle, module.dropout or ())):
        return None
    return Perceptron(list(module.fcs), name)


def _is_altered(module: nn.Module) -> bool:
    hooks = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return "forward" in vars(module) or any(getattr(module, name) for name in hooks)


def _flattened(module: Any) -> list[Any]:
    if type(module) is not nn.Sequential:
        return [module]
    return [inner for part in module for inner in _flattened(part)]


def _is_idle(part: Any) -> bool:
    return type(part) is nn.Dropout and not (part.training and part.p)


def _activation_name(part: Any) -> str | None:
    for name, kind in MODULES.items():
        if type(part) is kind:
            settings = (key for key in getattr(kind, "__constants__", ()) if key != "inplace")
            standard = all(getattr(part, key) == getattr(kind(), key) for key in settings)
            return name if standard else None
    return next((name for name, known in _FUNCTIONS.items() if part in known), None)


def required_perceptron(module: Any, name: str) -> Perceptron:
    if (network := recognised(module)) is None:
        raise ValueError(
            f"{name}, a {type(module).__name__}, is not a plain MLP: that is Linear layers with "
            f"one activation between them ({', '.join(_FUNCTIONS)}), no hooks, and dropout only "
            "in eval() mode"
        )
    return network


def to_kernel(module: nn.Module, **options: Any) -> kernels.mlp:
    """Return a copy of a plain MLP kernel module as a `femop.kernels.mlp`, with its options."""
    network = required_perceptron(module, "the kernel module")
    outputs = network.linears[-1].out_features
    return kernels.mlp(
        network.arrays(),
        form="matrix" if network.matrix else "scalar" if outputs == 1 else "diagonal",
        channels=network.matrix[1] if network.matrix else None,
        activation=network.activation,
        frequencies=network.frequencies,
        **options,
    )
