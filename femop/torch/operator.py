"""A whole neural operator as a trainable module."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .. import neural
from ..fields import transfer_matrix
from ..kernels.mlp_network import Ball
from ..neural.recursion import Recursion, Sites, Step
from ..partitions import Partition
from ..runtime.arrays import Array, as_count
from .networks import activation_module, as_array, mlp, to_kernel
from .riemann import as_batch, as_tensor, fixed_points, integrate, tags_of


class NeuralOperator(nn.Module):
    """A linear lift, layers v ↦ σ(W v + ∫ κ v + b) with MLP kernels, and a linear projection.

    It holds no mesh, so every sample may come on its own partition.

    Args:
        dim: the number of coordinates of a point.
        width: the channels of the hidden fields.
        form: "diagonal" or "matrix" kernels.
        hidden, frequencies: of each kernel, as in `femop.torch.mlp`.
        activation: of the layers and of the kernels.
        radius, mollifier, normalize: of each integral, as in `femop.kernels.mlp`.
    """

    def __init__(
        self,
        dim: int,
        input_channels: int = 1,
        output_channels: int = 1,
        *,
        width: int = 16,
        layers: int = 3,
        form: str = "diagonal",
        hidden: Sequence[int] = (32, 32),
        frequencies: ArrayLike | None = None,
        activation: str = "gelu",
        radius: float | None = None,
        mollifier: Any = None,
        normalize: bool = False,
    ) -> None:
        super().__init__()
        if form not in ("diagonal", "matrix"):
            raise ValueError(f'form must be "diagonal" or "matrix", not {form!r}')
        Ball.of(radius, mollifier, normalize)
        width, depth = as_count(width, "width", 1), range(as_count(layers, "layers", 1))
        channels = (width, width) if form == "matrix" else width
        self.activation = activation
        self.ball: Any = {"radius": radius, "mollifier": mollifier, "normalize": normalize}
        self.lift = nn.Linear(as_count(input_channels, "input_channels", 1), width)
        self.kernels = nn.ModuleList(
            mlp(dim, channels, hidden, activation=activation, frequencies=frequencies)
            for _ in depth
        )
        self.locals = nn.ModuleList(nn.Linear(width, width) for _ in depth)
        self.projection = nn.Linear(width, as_count(output_channels, "output_channels", 1))

    def forward(self, a: Any, part: Partition | Sequence[Partition], at: Any = None) -> Any:
        """Return the output at the points `at`, by default the tags: (m, c) or (batch, m, c).

        As for a `femop.NeuralOperator`, `a` is a function of points or its samples at the tags,
        which are reconstructed. Lists of inputs, partitions and points give a list of outputs.
        """
        if isinstance(part, list | tuple):
            points = [None] * len(part) if at is None else at
            if not (isinstance(a, list | tuple) and len(a) == len(part) == len(points)):
                raise ValueError(f"{len(part)} partitions need a list of as many inputs and points")
            return [self.forward(*sample) for sample in zip(a, part, points, strict=True)]
        return self._run(a, part, at)

    def _run(self, a: Any, part: Any, at: Any) -> Tensor:
        count = len(tags_of(part))
        samples = as_tensor(a(part.tags) if callable(a) else a, self)
        batch = as_batch(samples, count)
        if batch.shape[2] != self.lift.in_features:
            raise ValueError(
                f"the operator takes {self.lift.in_features} channels, but gets {batch.shape[2]}"
            )

        def input_at(points: Array) -> Tensor:
            if not callable(a):
                return _reconstructed(batch, part, points)
            return (
                batch if points is part.tags else as_batch(as_tensor(a(points), self), len(points))
            )

        tags, sites = Sites(part.tags, input_at), None
        if at is not None:
            sites = Sites(fixed_points(at), input_at)
            _ = sites.inputs  # refuses points outside the mesh before the long work
        steps = [
            Step(
                local,
                functools.partial(self._integral, kernel, part),
                lambda total, _: total,  # the local term has added the bias
                activation_module(self.activation),
            )
            for local, kernel in zip(self.locals, self.kernels, strict=True)
        ]
        recursion = Recursion(self.lift, steps, self.projection)
        hidden = recursion.hidden(tags)
        output = (
            recursion.output(hidden, sites) if sites else recursion.output_at_tags(hidden, tags)
        )
        return output if samples.ndim == 3 else output[0]

    def _integral(self, kernel: nn.Module, part: Partition, values: Tensor, sites: Sites) -> Tensor:
        at = None if sites.points is part.tags else sites.points
        return integrate(kernel, values, part, at, **self.ball)

    def to_operator(self) -> neural.NeuralOperator:
        """Return a copy of the present parameters as a `femop.NeuralOperator`."""
        layers = [
            neural.Layer(to_kernel(kernel, **self.ball), *_arrays(local), self.activation)
            for local, kernel in zip(self.locals, self.kernels, strict=True)
        ]
        ends = (neural.Affine(*_arrays(each)) for each in (self.lift, self.projection))
        return neural.NeuralOperator(layers, *ends)


def _arrays(linear: Any) -> tuple[Array, Array]:
    return as_array(linear.weight), as_array(linear.bias)


def _reconstructed(samples: Tensor, part: Partition, points: Array) -> Tensor:
    """Return the default reconstruction of (batch, n, c) samples at the points."""
    if part.rule == "vertex" and points is part.tags:
        return samples
    matrix = transfer_matrix(part, points).tocoo()
    rows, columns = (torch.from_numpy(i.astype(np.int64)).to(samples.device) for i in matrix.coords)
    terms = samples[:, columns] * torch.tensor(matrix.data).to(samples)[:, None]
    return samples.new_zeros(len(samples), len(points), samples.shape[2]).index_add(1, rows, terms)
