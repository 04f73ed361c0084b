"""The sum for a plain MLP, with femop's compiled loops as its forward and backward."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from ..kernels.mlp_network import embedded
from ..runtime.arrays import Array
from ..sums import Fused, Inputs, Pairs
from .networks import Perceptron


def fused_sum(network: Perceptron, values: Tensor, pairs: Pairs) -> Tensor:
    """Map (batch, n, c_in) values to (batch, m, c_out) sums."""
    later = [
        tensor
        for each in network.linears[1:]
        for tensor in (each.weight, _bias_of(each, values.dtype))
    ]
    terms = _first_layer(network, pairs, values.dtype)
    batch, n, channels = values.shape
    scalar = not network.matrix and len(later[-1]) == 1
    columns = network.matrix[1] if network.matrix else 1 if scalar else None
    charges = values.transpose(0, 1).reshape(n, -1, 1 if scalar else channels)
    sums = _FusedSum.apply((pairs, network.activation, columns), *terms, charges, *later)
    return sums.reshape(len(sums), batch, -1).transpose(0, 1)


def _bias_of(linear: Any, dtype: torch.dtype) -> Tensor:
    return torch.zeros(linear.out_features, dtype=dtype) if linear.bias is None else linear.bias


def _first_layer(network: Perceptron, pairs: Pairs, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return the first layer's terms per target and per source, which PyTorch differentiates."""
    x, y = pairs.geometry.targets, pairs.geometry.sources
    weight, bias = network.linears[0].weight, _bias_of(network.linears[0], dtype)
    if network.frequencies is None:
        # From a local origin, large terms cancel before they are rounded.
        origins = x.mean(axis=0), y.mean(axis=0)
        bias = bias + (weight.double() @ torch.from_numpy(np.concatenate(origins))).to(dtype)
        own, other = x - origins[0], y - origins[1]
    else:
        precision = np.float32 if dtype == torch.float32 else np.float64
        own = embedded(x, network.frequencies, precision)
        other = own if x is y else embedded(y, network.frequencies, precision)
    split = own.shape[1]
    return (
        functional.linear(torch.from_numpy(own).to(dtype), weight[:, :split], bias)[None],
        functional.linear(torch.from_numpy(other).to(dtype), weight[:, split:])[None],
    )


def _engine(settings: tuple[Any, ...], tensors: Sequence[Tensor]) -> tuple[Fused, Inputs]:
    pairs, activation, columns = settings
    arrays: list[Array] = [tensor.detach().numpy() for tensor in tensors]
    later = list(zip(arrays[3::2], arrays[4::2], strict=True))
    return Fused(pairs, later, activation, columns, arrays[0].dtype), Inputs(*arrays[:3])


class _FusedSum(torch.autograd.Function):
    """Takes the first layer's two terms, the values, and each later layer's weight and bias."""

    @staticmethod
    def forward(context: Any, settings: tuple[Any, ...], *tensors: Tensor) -> Tensor:
        context.settings = settings
        context.save_for_backward(*tensors)
        engine, inputs = _engine(settings, tensors)
        return torch.from_numpy(engine.forward(inputs))

    @staticmethod
    @once_differentiable
    def backward(context: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        engine, inputs = _engine(context.settings, context.saved_tensors)
        needed = context.needs_input_grad[1:]
        of_inputs, of_layers = engine.backward(inputs, given.numpy(), any(needed[:2] + needed[3:]))
        arrays = [*of_inputs, *(part for layer in of_layers for part in layer)]
        return None, *(
            torch.from_numpy(array).to(given.dtype) if wanted else None
            for array, wanted in zip(arrays, needed, strict=True)
        )
