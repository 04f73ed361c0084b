"""Imports the graph neural operator blocks of the neuraloperator package."""

import copy
import functools
from typing import Any

import torch

from .. import kernels
from ..kernels.mlp_network import MOLLIFIERS
from ..neural import Layer
from ..runtime.arrays import Array, as_positive
from .networks import as_array, required_perceptron

_WEIGHTING_MODULE = "neuralop.layers.gno_weighting_functions"


def from_neuralop(block: Any, density: float | None = None, *, with_values: bool = True) -> Layer:
    """Return a copy of a neuraloperator `GNOBlock` as a layer, which on unit weights equals it.

    On a mesh the layer is a true integral: a `mean` is weighted by volume, and a `sum`, which a
    weighting function implies, becomes `density` times the integral.

    Args:
        density: the training data's points per unit volume. Without it a `sum` refuses all but
            unit weights. A `mean` ignores it.
        with_values: False for a block that is called without `f_y`. Its layer takes one channel,
            and ignores it.
    """
    from neuralop.layers.gno_block import GNOBlock

    if getattr(type(block), "forward", None) is not GNOBlock.forward:
        raise TypeError(
            f"expected a GNOBlock, such as a GINO's gno_in or gno_out, not {type(block).__name__}"
        )
    transform = block.integral_transform
    network = required_perceptron(transform.channel_mlp, "the block's channel_mlp")
    if network.frequencies is not None or network.matrix:
        raise ValueError("the block's channel_mlp must consist of Linear layers and activations")
    if transform.weighting_fn is None and transform.reduction not in ("sum", "mean"):
        raise ValueError(f"the block's reduction must be sum or mean, not {transform.reduction!r}")
    radius = as_positive(float(block.radius), "the block's radius")
    mollifier, scale = _mollifier(transform.weighting_fn, radius)
    mean = transform.reduction == "mean" and mollifier is None
    points_per_volume = 1.0 if density is None else as_positive(density, "density")
    scale *= 1.0 if mean else points_per_volume
    *layers, (weight, bias) = network.arrays()
    kernel = kernels.mlp(
        [*layers, (scale * weight, None if bias is None else scale * bias)],
        **_signature(block, len(weight), with_values),
        activation=network.activation,
        frequencies=_frequencies(block.pos_embedding, network.linears[0].weight.dtype),
        radius=radius,
        mollifier=mollifier,
        normalize=mean,
        unit_weights_only=not mean and density is None,
    )
    return Layer(kernel)


def _signature(block: Any, outputs: int, with_values: bool) -> dict[str, Any]:
    """Return what the block's network reads, and what its outputs mean."""
    kind = block.integral_transform.transform_type
    reads_values = kind in ("nonlinear", "nonlinear_kernelonly")
    inputs = ("y", "x", "v(y)") if reads_values else ("y", "x")
    if not with_values:
        if reads_values:
            raise ValueError(f"a {kind} block reads f_y, so it needs with_values=True")
        return {"inputs": inputs, "form": "value"}
    if kind == "nonlinear_kernelonly":
        return {"inputs": inputs, "form": "value", "channels": block.in_channels}
    if block.in_channels == 1 < outputs:  # the block broadcasts its one channel
        return {"inputs": inputs, "form": "matrix", "channels": 1}
    if reads_values and block.in_channels != outputs:
        raise ValueError(
            f"a nonlinear block cannot multiply {outputs} outputs by {block.in_channels} channels"
        )
    return {"inputs": inputs, "form": "diagonal"}


def _frequencies(embedding: Any, dtype: torch.dtype) -> Array | None:
    """Repeat the embedding's own arithmetic, whose rounding the network was trained on."""
    if embedding is None:
        return None
    steps = torch.arange(embedding.num_frequencies)
    if embedding.embedding_type == "nerf":
        frequencies = 2**steps * torch.pi
        # In single precision, rounding decides the phase of the highest frequencies.
        return as_array(frequencies) if dtype == torch.float64 else frequencies.float().numpy()
    return as_array((1 / embedding.max_positions) ** (steps / embedding.num_frequencies * 2))


def _mollifier(weighting: Any, radius: float) -> tuple[Any, float]:
    """Return a weighting function as a mollifier, by name if it has one, and a factor."""
    if weighting is None:
        return None, 1.0
    if isinstance(weighting, functools.partial) and not weighting.args:
        name = getattr(weighting.func, "__name__", "").removesuffix("_cutoff")
        settings = {"radius": 1.0, "scale": 1.0, **weighting.keywords}
        if (
            getattr(weighting.func, "__module__", None) == _WEIGHTING_MODULE
            and name in MOLLIFIERS
            and len(settings) == 2
            and abs(settings["radius"] - radius**2) <= 1e-12 * radius**2
        ):
            return name, float(settings["scale"])
    return functools.partial(_weighted, copy.deepcopy(weighting), radius**2), 1.0


def _weighted(weighting: Any, squared_radius: float, t: Array) -> Array:
    like = next(weighting.parameters(), None) if isinstance(weighting, torch.nn.Module) else None
    squares = torch.from_numpy(t * squared_radius)[None, :, None]
    with torch.no_grad():
        return as_array(weighting(squares if like is None else squares.to(like))).reshape(-1)
