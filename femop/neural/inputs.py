"""Brings functions and samples to one layout: (batch, n, c)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..integrals.problem import as_batch
from ..runtime.arrays import Array

Function = Callable[[Array], Any]
Inputs = Function | Sequence[Function]


def sample_functions(
    functions: Sequence[Function], points: Array, name: str = "the input"
) -> Array:
    """Return the values of all `functions` at (n, d) points, as one (batch, n, c) array."""
    return stacked([function(points) for function in functions], len(points), name)


def stacked(members: Sequence[Any], count: int, name: str) -> Array:
    """Join values at `count` points into one (batch, count, c) array. A number is a constant."""
    filled = (values if np.ndim(values) else np.full(count, values) for values in members)
    batches = [as_batch(values, count, f"the values of {name}") for values in filled]
    if len(channels := {batch.shape[2] for batch in batches}) > 1:
        raise ValueError(
            f"{name} must have the same channels throughout a batch, not {sorted(channels)}"
        )
    return np.concatenate(batches)


def functions_in(inputs: Any) -> list[Function]:
    """Return the functions that `inputs` consists of, or none if it is something else."""
    items = inputs if isinstance(inputs, list | tuple) and not callable(inputs) else [inputs]
    return list(items) if all(map(callable, items)) else []
