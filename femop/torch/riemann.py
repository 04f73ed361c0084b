"""The Riemann sum as a differentiable PyTorch function."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.func import functional_call

from ..kernels import KernelError
from ..kernels.mlp_network import Ball
from ..partitions import Partition
from ..runtime.arrays import Array, as_points
from ..sums import Geometry, Pairs
from .chunked import chunked_sum
from .fused import fused_sum
from .networks import recognised

_PROBE_PAIRS = 3


def integrate(
    kernel: nn.Module,
    values: Tensor | ArrayLike,
    part: Partition,
    at: Tensor | ArrayLike | None = None,
    radius: float | None = None,
    *,
    mollifier: Any = None,
    normalize: bool = False,
) -> Tensor:
    """Return u(x) = Σⱼ ωⱼ κ(x, ξⱼ) v(ξⱼ), differentiable in v and in the kernel's parameters.

    Nothing is stored per pair: the backward pass evaluates the kernel again.

    Args:
        kernel: a module that maps (pairs, 2d) rows [x, y], each on its own, to (pairs, c) factors
            per channel, to (pairs, c_out, c_in) matrices, or to (pairs,) or (pairs, 1) scalars.
        values: v at the tags, (n,), (n, c) or (batch, n, c). They take the kernel's precision.
        at: the (m, d) points x; by default the tags.
        radius, mollifier, normalize: as in `femop.kernels.mlp`.

    Returns:
        (m,), (m, c_out) or (batch, m, c_out) sums. A matrix kernel always gives a channel axis.
    """
    if not isinstance(kernel, nn.Module):
        raise TypeError(f"the kernel must be a torch.nn.Module, not {type(kernel).__name__}")
    ball, y = Ball.of(radius, mollifier, normalize), tags_of(part)
    x = y if at is None else fixed_points(at)
    samples = as_tensor(values, kernel)
    batch = as_batch(samples, len(y))
    shape = _shape_of(kernel, np.append(x[0] if len(x) else np.zeros(x.shape[1]), y[0]), batch)
    if shape != (1,) and shape[-1] != batch.shape[2]:
        raise ValueError(
            f"the kernel gives shape {shape} for each pair, so it takes {shape[-1]} channels, "
            f"but the values have {batch.shape[2]}"
        )
    pairs = Pairs(Geometry(x, y, part.weights), ball)
    network = recognised(kernel)
    compiled = batch.device.type == "cpu" and batch.dtype in (torch.float32, torch.float64)
    if network and len(network.linears) > 1 and compiled and len(x):
        sums = fused_sum(network, batch, pairs)
    else:
        sums = chunked_sum(kernel, shape, batch, pairs)
    if samples.ndim == 3:
        return sums.contiguous()
    return sums[0] if samples.ndim == 2 or len(shape) == 2 else sums[0, :, 0]


def tags_of(part: Partition) -> Array:
    if not isinstance(part, Partition):
        raise TypeError(
            f"part must be a Partition, such as partition(mesh), not {type(part).__name__}"
        )
    return part.tags


def fixed_points(points: Any) -> Array:
    """Return a copy of query points, which the backward pass will read again."""
    if isinstance(points, Tensor):
        if points.requires_grad:
            raise ValueError("the sum is not differentiable in its points: pass at.detach()")
        points = points.to("cpu", torch.float64).numpy()
    return as_points(points, "at").copy()


def as_tensor(values: Any, module: nn.Module) -> Tensor:
    """Return real values with the precision and device of a module's parameters."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    like = next(module.parameters(), tensor if tensor.is_floating_point() else torch.empty(0))
    if tensor.is_complex() or like.is_complex():
        raise ValueError("femop.torch takes real values and real parameters only")
    return tensor.to(like.device, like.dtype)


def as_batch(values: Tensor, count: int) -> Tensor:
    """Return (n,), (n, c) or (batch, n, c) values at `count` points as (batch, n, c)."""
    if not 1 <= values.ndim <= 3 or values.shape[values.ndim // 3] != count or not values.numel():
        raise ValueError(
            f"values must have shape ({count},), ({count}, c) or (batch, {count}, c), one row for "
            f"each point, not {tuple(values.shape)}"
        )
    return values.reshape(len(values) if values.ndim == 3 else 1, count, -1)


def _shape_of(kernel: nn.Module, pair: Array, like: Tensor) -> tuple[int, ...]:
    """Try the kernel on a few pairs, and return the shape of its value for one."""
    for part in kernel.modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm) and part.training:
            raise KernelError("batch normalisation in training mode mixes pairs: call eval() on it")
    state = {name: t.detach() for name, t in (*kernel.named_parameters(), *kernel.named_buffers())}
    rows = torch.from_numpy(np.tile(pair, (_PROBE_PAIRS, 1))).to(like.device, like.dtype)
    try:
        probe = functional_call(kernel, state, (rows,))
    except RuntimeError as error:
        raise KernelError(f"the kernel failed on rows of {len(pair)} numbers: {error}") from error
    if not isinstance(probe, Tensor) or probe.shape[:1] != rows.shape[:1] or probe.ndim > 3:
        raise KernelError(
            f"the kernel must map {tuple(rows.shape)} rows to a tensor of shape (pairs,), "
            f"(pairs, c) or (pairs, c_out, c_in), not {getattr(probe, 'shape', type(probe))}"
        )
    if probe.requires_grad:
        raise KernelError(
            "the kernel uses a tensor that needs a gradient but is none of its parameters or "
            "buffers, so that gradient would be lost: register the tensor on the module"
        )
    return tuple(probe.shape[1:]) or (1,)
