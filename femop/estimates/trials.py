"""One run of an operator on one Gauss rule, with a view of the fields that it integrates."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..mesh import Mesh
from ..neural import Function, NeuralOperator, sample_functions
from ..neural.recursion import Recursion, Sites
from ..partitions import partition
from ..runtime.arrays import Array

_NUDGE = 1e-3
# Up to so many tags, compressing a sum does not pay; with a radius, the exact sum is sparse.
_EXACT_TAGS = {False: 2_000, True: 60_000}


def sup_norm(values: Array) -> float:
    """Return the largest Euclidean norm over the last axis, which holds the channels."""
    return float(np.linalg.norm(values, axis=-1).max())


class Trial:
    """The output of `operator` for a batch of inputs, with Gauss points of one degree."""

    def __init__(
        self,
        operator: NeuralOperator,
        functions: Sequence[Function],
        mesh: Mesh,
        degree: int,
        tol: float,
    ) -> None:
        self.operator, self.mesh, self.degree = operator, mesh, degree
        self._input_at = functools.partial(sample_functions, functions)
        self.part = partition(mesh, degree=degree)
        self.cells: Array = np.asarray(self.part.cells)
        compact = any(getattr(layer.kernel, "radius", None) for layer in operator.layers)
        self.tol = tol if len(self.cells) > _EXACT_TAGS[compact] else 0.0
        self.field = operator(list(functions), self.part, self.tol, np.float64)

    @property
    def hidden(self) -> list[Array]:
        """v₀, v₁, ... at the tags, each (batch, n, c). Ask only after the field was evaluated."""
        return self.field.hidden or []

    def sites(self, points: Array) -> Sites:
        return Sites(points, self._input_at)

    def sensitivity(self, points: Array) -> float:
        """Return the output's change at `points`, per relative error in integrands and sums."""
        random = np.random.default_rng(0)

        def nudged(integral: Any, direction: Array) -> Callable[[Array, Sites], Array]:
            def run(values: Array, sites: Sites) -> Array:
                mass = np.abs(values).mean(axis=(1, 2), keepdims=True)
                sums = integral(
                    values + _NUDGE * mass * np.resize(direction[::-1], values.shape[2]), sites
                )
                size = np.abs(sums).max(axis=(1, 2), keepdims=True)
                return sums + _NUDGE * size * np.resize(direction, sums.shape[2])

            return run

        exact, largest = self.field(points), 0.0
        for _ in range(2):  # one direction alone may happen to cancel
            recursion = self._with_integrals(lambda _, f: nudged(f, random.standard_normal(61)))
            moved = recursion.output(recursion.hidden(self.field.tags), self.sites(points))
            largest = max(largest, sup_norm(moved - exact))
        return largest / _NUDGE

    def sketch(self, points: Array, cells: Array) -> list[Array]:
        """Return the hidden fields at points in `cells`, with each integral frozen in each cell.

        This costs no sum over the tags, yet keeps what the input, the biases and the activations
        do inside a cell.
        """
        recursion = self._with_integrals(lambda t, _: lambda *_: self._frozen[t][:, cells])
        return recursion.hidden(self.sites(points))

    @functools.cached_property
    def _frozen(self) -> dict[int, Array]:
        centres = self.sites(self.mesh.centroids)
        steps = self.field.recursion.steps[: len(self.hidden) - 1]
        return {t: s.integral(self.hidden[t], centres) for t, s in enumerate(steps) if s.integral}

    def _with_integrals(self, change: Callable[[int, Any], Any]) -> Recursion:
        recursion = self.field.recursion
        steps = [
            dataclasses.replace(step, integral=change(t, step.integral)) if step.integral else step
            for t, step in enumerate(recursion.steps)
        ]
        return dataclasses.replace(recursion, steps=steps)
