"""The sum for any kernel module: a chunk of pairs at a time, evaluated again for the backward."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.func import functional_call

from ..sums import Pairs

_MOST_PAIRS = 1 << 15
_MOST_NUMBERS = 1 << 21  # in a chunk's kernel values, or in its products


class Chunk(NamedTuple):
    rows: Tensor
    columns: Tensor
    weights: Tensor
    points: Tensor


class Plan(NamedTuple):
    module: nn.Module
    names: list[str]  # of its parameters and buffers
    pairs: Pairs
    shape: tuple[int, ...]  # of its value for one pair

    def chunks(self, values: Tensor) -> Iterator[Chunk]:
        x, y = self.pairs.geometry.targets, self.pairs.geometry.sources
        numbers = max(int(np.prod(self.shape)), values.shape[1] * max(values.shape[2], *self.shape))
        step = int(np.clip(_MOST_NUMBERS // numbers, 64, _MOST_PAIRS))
        for block in map(self.pairs.block, self.pairs.jobs(0)):
            for start in range(0, len(block.rows), step):
                part = slice(start, start + step)
                rows, columns = block.targets[block.rows[part]], block.columns[part]
                floats = block.weights[part], np.hstack([x.take(rows, 0), y.take(columns, 0)])
                yield Chunk(
                    *(torch.from_numpy(index).to(values.device) for index in (rows, columns)),
                    *(torch.from_numpy(array).to(values) for array in floats),
                )

    def terms(self, state: list[Tensor], chunk: Chunk, values: Tensor) -> Tensor:
        """Return the (pairs, batch, c_out) terms, for the values at a chunk's sources."""
        named = dict(zip(self.names, state, strict=True))
        kernel = functional_call(self.module, named, (chunk.points,)).reshape(-1, *self.shape)
        values = values * chunk.weights[:, None, None]
        if len(self.shape) == 2:
            return torch.einsum("poi,pbi->pbo", kernel, values)
        return kernel.reshape(len(values), 1, -1) * values


def chunked_sum(module: nn.Module, shape: tuple[int, ...], values: Tensor, pairs: Pairs) -> Tensor:
    """Map (batch, n, c_in) values to (batch, m, c_out) sums."""
    state = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    plan = Plan(module, list(state), pairs, shape)
    # With the points first, gathering and adding move whole rows.
    by_points = values.transpose(0, 1).contiguous()
    return _ChunkedSum.apply(plan, by_points, *state.values()).transpose(0, 1)


def _random_states(device: torch.device) -> list[Tensor]:
    others = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *others]


def _set_random_states(device: torch.device, states: list[Tensor]) -> None:
    torch.set_rng_state(states[0])
    for state in states[1:]:
        torch.get_device_module(device).set_rng_state(state, device)


@contextlib.contextmanager
def _replaying(device: torch.device, states: list[Tensor]) -> Iterator[None]:
    """Draw the forward pass's random numbers again, as dropout needs."""
    current = _random_states(device)
    _set_random_states(device, states)
    try:
        yield
    finally:
        _set_random_states(device, current)


class _ChunkedSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, plan: Plan, values: Tensor, *state: Tensor) -> Tensor:
        context.plan, context.random = plan, _random_states(values.device)
        context.save_for_backward(values, *state)
        channels = plan.shape[0] if len(plan.shape) == 2 else values.shape[2]
        sums = values.new_zeros(len(plan.pairs.geometry.targets), values.shape[1], channels)
        for chunk in plan.chunks(values):
            near = values.index_select(0, chunk.columns)
            sums.index_add_(0, chunk.rows, plan.terms(list(state), chunk, near))
        return sums

    @staticmethod
    @once_differentiable
    def backward(context: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        plan, needed = context.plan, context.needs_input_grad[2:]
        values, *state = context.saved_tensors
        state = [t.detach().requires_grad_(wanted) for t, wanted in zip(state, needed, strict=True)]
        of_values, given = torch.zeros_like(values), given.contiguous()
        with _replaying(values.device, context.random), torch.enable_grad():
            for chunk in plan.chunks(values):
                near = values.detach().index_select(0, chunk.columns).requires_grad_()
                plan.terms(state, chunk, near).backward(given.index_select(0, chunk.rows))
                of_values.index_add_(0, chunk.columns, near.grad)
        return None, of_values, *(tensor.grad for tensor in state)
