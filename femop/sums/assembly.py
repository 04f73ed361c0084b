"""Joins the sums of a kernel's terms, with weights and channel mixing, into one map."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels.errors import KernelError
from ..kernels.expansion import Term, mixed
from ..runtime.arrays import Array
from .interface import Sum


class Stage(NamedTuple):
    """One term: `after @ method(before @ values)`, each factor a matrix, a number or absent."""

    method: Sum
    before: Array | None
    after: Array | None

    def transposed(self) -> "Stage":
        before, after = (None if f is None else f.T for f in (self.after, self.before))
        return Stage(self.method.transposed, before, after)


def narrowest(term: Term) -> tuple[Array | None, Array | None]:
    """Return the factors before and after a term's core that leave it the fewest channels."""
    core, matrix, right = term
    if core.shape or not matrix.ndim:
        return right, matrix
    rows, columns = matrix.any(axis=1), matrix.any(axis=0)
    # Complex factors go last where they can, so that the core sees real charges.
    if rows.sum() * (1 + np.iscomplexobj(matrix)) < columns.sum():
        return matrix[rows], np.eye(matrix.shape[0])[:, rows]
    return None if columns.all() else np.eye(matrix.shape[1])[columns], matrix[:, columns]


class Assembly:
    """Maps (n, batch, c_in) values to their (m, batch, c_out) sums.

    `weights` are those of the sources or, in a transposed assembly, of the targets.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        weights: Array,
        sizes: tuple[int, int],
        shape: tuple[int, ...],
        flipped: bool = False,
    ) -> None:
        self.stages, self.weights, self.sizes, self.shape = stages, weights, sizes, shape
        self._flipped = flipped

    @property
    def exact(self) -> bool:
        return all(stage.method.exact for stage in self.stages)

    @property
    def method(self) -> str:
        return " + ".join(dict.fromkeys(stage.method.name for stage in self.stages)) or "zero"

    def transposed(self) -> "Assembly":
        stages = [stage.transposed() for stage in self.stages]
        return Assembly(stages, self.weights, self.sizes[::-1], self.shape[::-1], not self._flipped)

    def apply(self, values: Array) -> Array:
        total: Any = None
        with np.errstate(all="ignore"):
            for stage in self.stages:
                term = self._apply_stage(stage, values)
                total = term if total is None else total + term
        if total is None:
            channels = self.shape[0] if self.shape else values.shape[2]
            return np.zeros((self.sizes[0], values.shape[1], channels))
        return total

    def _apply_stage(self, stage: Stage, values: Array) -> Array:
        method, before, after = stage
        inputs = _mix(before, values)
        batch, is_complex = inputs.shape[1], inputs.dtype.kind == "c"
        if is_complex:
            if not method.linear:
                raise KernelError("the kernel is not linear in the values, so they must be real")
            inputs = np.concatenate([inputs.real, inputs.imag], axis=1)
        if method.weighted and not self._flipped:
            sums = method.apply_weighted(inputs, self.weights)
        else:
            sums = method.apply(inputs.reshape(len(inputs), -1))
        sums = sums.reshape(self.sizes[0], inputs.shape[1], -1)
        if is_complex:
            sums = sums[:, :batch] + 1j * sums[:, batch:]
        if method.weighted and self._flipped:
            sums = sums * self.weights[:, None, None]
        return _mix(after, sums)


def _mix(factor: Array | None, values: Array) -> Array:
    if factor is None or (not factor.ndim and factor == 1):
        return values
    points, batch, channels = values.shape
    return mixed(values.reshape(-1, channels), factor.T).reshape(points, batch, -1)
