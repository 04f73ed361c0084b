"""The layer recursion, v ← σ(W v + ∫ κ v + b), for any kind of array.

Nothing here looks inside a value: it only adds two of them. NumPy arrays, tensors, values paired
with their gradients and stand-ins that carry only a shape all go through the same steps.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


class Sites:
    """Points at which the recursion runs. The input is evaluated there only if a step asks."""

    def __init__(self, points: Any, input_at: Callable[[Any], Any]) -> None:
        self.points = points
        self._input_at = input_at

    @functools.cached_property
    def inputs(self) -> Any:
        """The input function at the points."""
        return self._input_at(self.points)


@dataclass(frozen=True)
class Step:
    """One layer, bound to a partition and to a kind of array."""

    local: Callable[[Any], Any] | None
    """Takes v at some sites to W v."""
    integral: Callable[[Any, Sites], Any] | None
    """Takes v at the tags to its integral against the kernel, at the sites."""
    add_bias: Callable[[Any, Sites], Any]
    activation: Callable[[Any], Any]

    def __call__(self, at_sites: Any, at_tags: Any, sites: Sites) -> Any:
        total = self.local(at_sites) if self.local else None
        if self.integral:
            integral = self.integral(at_tags, sites)
            total = integral if total is None else total + integral
        return self.activation(self.add_bias(total, sites))


@dataclass(frozen=True)
class Recursion:
    """A lift, steps and a projection."""

    lift: Callable[[Any], Any]
    steps: Sequence[Step]
    projection: Callable[[Any], Any]

    def hidden(self, tags: Sites) -> list[Any]:
        """Return v₀, v₁, ... at the tags, as far as the last one that a kernel integrates."""
        last = max((t for t, step in enumerate(self.steps) if step.integral), default=0)
        values = [self.lift(tags.inputs)]
        for step in self.steps[:last]:
            values.append(step(values[-1], values[-1], tags))
        return values

    def output(self, hidden: Sequence[Any], sites: Sites) -> Any:
        """Return the output at any sites. Hidden fields are recomputed there, not interpolated."""
        # A step without a local term never reads the steps before it at these sites.
        cuts = [t for t, step in enumerate(self.steps) if not step.local]
        if cuts:
            return self._finish(cuts[-1], None, hidden, sites)
        return self._finish(0, self.lift(sites.inputs), hidden, sites)

    def output_at_tags(self, hidden: Sequence[Any], tags: Sites) -> Any:
        """Return the output at the tags, where all but the last integral are already done."""
        return self._finish(len(hidden) - 1, hidden[-1], hidden, tags)

    def _finish(self, first: int, values: Any, hidden: Sequence[Any], sites: Sites) -> Any:
        for t, step in enumerate(self.steps[first:], first):
            values = step(values, hidden[t] if step.integral else None, sites)
        return self.projection(values)
