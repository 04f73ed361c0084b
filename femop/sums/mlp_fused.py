"""Sums a network over pairs of points and differentiates that sum, storing nothing per pair."""

import functools
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from ..kernels.mlp_activations import activation_tile
from ..kernels.mlp_network import Linear
from ..runtime.arrays import Array
from ..runtime.threads import serial_blas
from . import mlp_loops as loops
from .pairs import Block, Pairs

_MOST_PER_TARGET = 1 << 16  # outer sums at a time
_SECONDS_PER_BYTE = 8e-12  # of one multiply-add
_SECONDS_PER_FEATURE = 8e-10
_SECONDS_PER_OUTER_SUM = 2e-8  # overstated, to keep a job's sums few


class Inputs(NamedTuple):
    """The first layer's terms, each (1 or batch, points, width), and (n, batch, c_in) values."""

    at_targets: Array
    at_sources: Array
    values: Array


class Fused:
    """out(x) = Σ weight · κ · v(y), where κ is the `later` layers of σ(term(x) + term(y)).

    With `matrix_columns`, κ is a matrix with that many columns. Its last layer is linear, so it
    is applied once per target, to the sum of hidden features times values. Otherwise κ is diagonal.
    """

    def __init__(
        self,
        pairs: Pairs,
        later: Sequence[Linear],
        activation: str,
        matrix_columns: int | None,
        precision: Any,
    ) -> None:
        self.pairs, self.activation, self.kind = pairs, activation, np.dtype(precision)
        self.outer = matrix_columns is not None
        weight, bias = later[-1]
        self.c_in = matrix_columns or len(bias)
        self.c_out = len(bias) // (matrix_columns or 1)
        inner = later[:-1] if self.outer else later
        self._widths = np.array([later[0][0].shape[1], *(len(b) for _, b in inner)])
        self._places = np.cumsum([0, *(w.size + b.size for w, b in inner)])
        flat = [part.ravel() for w, b in inner for part in (w.T, b)]
        self._parameters = np.concatenate([np.empty(0), *flat]).astype(self.kind)
        self._last = [np.asarray(p, self.kind).reshape(self.c_out, -1) for p in (weight, bias)]
        self._features = int(self._widths[-1]) if self.outer else 1  # per column of the sums

    def seconds(self, batch: int, shared: bool = True) -> tuple[float, float]:
        """Estimate the time for each pair and for each target."""
        product = _SECONDS_PER_BYTE * self.kind.itemsize
        network = len(self._parameters) * product + self._widths.sum() * _SECONDS_PER_FEATURE
        sums = batch * self.c_in * self._features
        return (
            network * (1 if shared else batch) + sums * product * (1 if self.outer else 4),
            min(sums, _MOST_PER_TARGET) * _SECONDS_PER_OUTER_SUM + sums * self.c_out * product,
        )

    @serial_blas
    def forward(self, inputs: Inputs) -> Array:
        """Return the (m, batch, c_out) sums."""
        inputs = self._prepared(inputs)
        batch = inputs.values.shape[1]
        result = np.zeros((inputs.at_targets.shape[1], batch, self.c_out), self.kind)

        def task(block: Block) -> tuple[Array, Array]:
            parts = []
            for _, machine, work, sums, plain in self._passes(block, inputs, False):
                loops.forward(machine, work, sums, plain)
                if self.outer:
                    weight, bias = self._last
                    with np.errstate(all="ignore"):
                        sums = sums.reshape(-1, weight.shape[1]) @ weight.T
                        sums += plain.reshape(-1, self.c_in) @ bias.T
                parts.append(sums.reshape(len(block.targets), -1, self.c_out))
            return block.targets, np.concatenate(parts, axis=1)

        def collect(part: tuple[Array, Array]) -> None:
            with np.errstate(all="ignore"):
                result[part[0]] += part[1]

        self.pairs.run(task, collect, *self.seconds(batch, _is_shared(inputs)))
        return result

    @serial_blas
    def backward(self, inputs: Inputs, given: Array, deep: bool) -> tuple[Inputs, list[Linear]]:
        """Return the gradients of the inputs and of the layers, for the sums' gradient `given`.

        The batch must share its first layer. Unless `deep`, only the values' gradient is found.
        """
        inputs, given = self._prepared(inputs), np.asarray(given, self.kind)
        totals = Inputs(*(np.zeros(part.shape, self.kind) for part in inputs))
        parameters = [np.zeros(part.shape) for part in (self._parameters, *self._last)]

        def collect(part: tuple[Array, Array, Inputs, list[Array]]) -> None:
            targets, sources, of_inputs, of_parameters = part
            totals.values[sources] += of_inputs.values
            if deep:
                totals.at_targets[0, targets] += of_inputs.at_targets
                totals.at_sources[0, sources] += of_inputs.at_sources
                for total, more in zip(parameters, of_parameters, strict=True):
                    total += more

        task = functools.partial(self._block_gradients, inputs, given, deep)
        self.pairs.run(task, collect, *(2 * each for each in self.seconds(given.shape[1])))
        layers = []
        for place, (n, m) in zip(self._places, pairwise(self._widths), strict=False):
            joined = parameters[0][place : place + (n + 1) * m].reshape(n + 1, m)
            layers.append((joined[:n].T, joined[n]))
        if self.outer:
            layers.append((parameters[1].reshape(-1, self._features), parameters[2].ravel()))
        return totals, layers

    def _block_gradients(
        self, inputs: Inputs, given: Array, deep: bool, block: Block
    ) -> tuple[Array, Array, Inputs, list[Array]]:
        sources, slots = _renumbered(block.columns, len(inputs.values))
        count, zeros = len(block.targets), functools.partial(np.zeros, dtype=self.kind)
        terms = [zeros((points * deep, self._widths[0])) for points in (count, len(sources))]
        parameters = [zeros(part.shape) for part in (self._parameters, *self._last)]
        values = []
        for members, machine, work, sums, plain in self._passes(block, inputs, deep):
            own = np.ascontiguousarray(given[block.targets, members]).reshape(-1, self.c_out)
            of_sums, of_plain = (
                (own @ factor if self.outer else own).reshape(count, -1) for factor in self._last
            )
            back = zeros((len(sources), work.width))
            of = loops.Gradients(slots, of_sums, of_plain, back, terms[0], terms[1], parameters[0])
            loops.backward(machine, work, sums, plain, of, deep)
            values.append(back.reshape(len(sources), work.width // self.c_in, self.c_in))
            if deep and self.outer:
                parameters[1] += own.T @ sums.reshape(len(own), -1)
                parameters[2] += own.T @ plain.reshape(len(own), -1)
        of_inputs = Inputs(terms[0], terms[1], np.concatenate(values, axis=1))
        return block.targets, sources, of_inputs, parameters

    def _prepared(self, inputs: Inputs) -> Inputs:
        return Inputs(*(np.require(part, self.kind, ["C", "W"]) for part in inputs))

    def _passes(
        self, block: Block, inputs: Inputs, with_slopes: bool
    ) -> Iterator[tuple[slice, loops.Machine, loops.Work, Array, Array]]:
        """Yield some members of the batch at a time, with their work and zeros for their sums."""
        at_targets, at_sources, values = inputs
        n, batch, _ = values.shape
        most = max(_MOST_PER_TARGET // (self.c_in * self._features), 1)
        step = min(most, batch) if _is_shared(inputs) else 1
        machine = self._machine(step * self.c_in, with_slopes)
        pairs = block.rows, block.columns, block.weights.astype(self.kind)
        for first in range(0, batch, step):
            width = min(step, batch - first) * self.c_in
            own = at_targets[first % len(at_targets)].take(block.targets, 0)
            other = at_sources[first % len(at_sources)]
            work = loops.Work(*pairs, own, other, values.reshape(n, -1), first * self.c_in, width)
            sums, plain = (np.zeros((len(own), width * k), self.kind) for k in (self._features, 1))
            yield slice(first, first + step), machine, work, sums, plain

    def _machine(self, columns: int, with_slopes: bool) -> loops.Machine:
        # The odd multiple of a cache line keeps the layers from competing for the same lines.
        room = len(self._widths), loops.CHUNK * self._widths.max() + 80
        features, slopes, changes = (np.zeros(room, self.kind) for _ in range(3))
        return loops.Machine(
            _gemm_address(self.kind.char),
            activation_tile(self.activation, self.kind.name, with_slopes).address,
            np.zeros(6, np.int32),
            np.array(list(b"NT"), np.uint8),
            np.array([0, 1], self.kind),
            self._widths,
            self._places,
            self._parameters,
            self.outer,
            features,
            slopes,
            changes,
            np.zeros(loops.CHUNK * columns * self.outer, self.kind),
        )


@functools.cache
def _gemm_address(letter: str) -> int:
    name = "sgemm" if letter == "f" else "dgemm"
    return get_cython_function_address("scipy.linalg.cython_blas", name)


def _is_shared(inputs: Inputs) -> bool:
    return len(inputs.at_targets) == len(inputs.at_sources) == 1


def _renumbered(columns: Array, count: int) -> tuple[Array, Array]:
    """Do what `np.unique(columns, return_inverse=True)` does, without its sorting."""
    used, slots = np.zeros(count, bool), np.empty(count, np.int64)
    used[columns] = True
    distinct = np.flatnonzero(used)
    slots[distinct] = np.arange(len(distinct))
    return distinct, slots.take(columns)
