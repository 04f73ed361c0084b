"""Reduces a model's outputs to the few numbers that a verdict rests on."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array

# Relative changes under this may be rounding: a model can work in float32 and return float64.
ROUNDING = 1e-5
# An output is measured against at most this many times its spread, so an offset hides nothing.
_SPREADS = 4


def norm(values: Array) -> float:
    """Return the root mean square."""
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


class Forecast(NamedTuple):
    limit: float
    """The size of the limit."""
    error: float
    """The distance of the last array from the limit."""
    correlation: float


@dataclass(frozen=True)
class Trend:
    """How a sequence of arrays moves from level to level."""

    last: Array
    step: Array
    """The last array minus the one before it."""
    changes: Array
    """The size of each step."""
    alignments: Array
    """The cosine between each two steps: 1 for a steady drift, under 0 for noise."""

    @staticmethod
    def of(sequence: Array) -> "Trend":
        steps = np.diff(sequence, axis=0)
        changes = np.array([norm(step) for step in steps])
        overlaps = (steps[1:] * steps[:-1].conj()).real.reshape(len(steps) - 1, -1).mean(axis=1)
        cosines = overlaps / np.maximum(changes[1:] * changes[:-1], 1e-300)
        return Trend(sequence[-1], steps[-1], changes, cosines)

    @property
    def ratios(self) -> Array:
        """Each of the last two steps over the step before it."""
        changes = np.maximum(self.changes[-3:], 1e-150)
        return changes[1:] / changes[:-1]

    @property
    def ratio(self) -> float:
        """A cautious guess of the ratio of future steps."""
        return float(max(self.ratios[-1], np.exp(np.log(self.ratios).mean())))

    @property
    def steady(self) -> bool:
        """Whether the last steps point one way and follow one power law."""
        regular = len(self.ratios) > 1 and self.ratios.max() < 1.25 * self.ratios.min()
        return bool(regular and self.alignments[-1] > 0.8)

    @property
    def faltering(self) -> bool:
        """Whether the last step breaks with those before it, in size or in direction."""
        slowed = self.ratios[-1] > max(0.5, 1.6 * self.ratios[0])
        return bool(slowed or self.alignments[-1] < self.alignments[-2:][0] - 0.9)

    def forecast(self, ratio: float) -> Forecast:
        """Return where the sequence ends, if its errors keep shrinking by `ratio` < 1.

        Errors of successive levels are taken to have one correlation. At 1 this is Richardson's
        extrapolation; at 0 it is a weighted mean of independent errors.
        """
        correlation = float(np.clip((self.alignments[-1] + ratio) / (1 + ratio), 0, 1))
        spread = 1 + ratio * (ratio - 2 * correlation)
        limit = self.last + self.step * (ratio * (correlation - ratio) / spread)
        return Forecast(norm(limit), float(self.changes[-1] * ratio / spread**0.5), correlation)


class Evidence:
    """Outputs of shape (levels, families, inputs, queries, channels), relative to the finest.

    Each channel has its own scale, so that a large one cannot hide a fault in a small one.
    """

    def __init__(self, outputs: Array) -> None:
        resolution = 4 * float(np.finfo(outputs.dtype).eps)
        outputs = outputs.astype(np.result_type(outputs, float))
        outputs = outputs / (np.abs(outputs).max() or 1)
        self.scaled = outputs / _scales(outputs[-1], resolution)
        self.floor = max(ROUNDING, resolution * norm(self.scaled[-1]))
        """The least change that is surely not rounding."""
        pairs = itertools.combinations(self.scaled.swapaxes(0, 1), 2)
        self.differences = np.stack([first - second for first, second in pairs], axis=1)
        self.gaps = np.array([norm(level) for level in self.differences])
        """How far the families lie apart on each level."""
        steps = np.abs(np.diff(outputs, axis=0))
        moved = steps > resolution * np.abs(outputs[1:])
        self.reach = moved.any(axis=(2, 4)).mean(axis=(1, 2))
        """The share of the queries whose output changed in each step."""

    @property
    def sizes(self) -> Array:
        """(levels, families) sizes of the output."""
        return _family_norms(self.scaled)

    @property
    def changes(self) -> Array:
        """(levels - 1, families) changes from one level to the next."""
        return _family_norms(np.diff(self.scaled, axis=0))


def _family_norms(values: Array) -> Array:
    return np.sqrt(np.mean(np.abs(values) ** 2, axis=(2, 3, 4)))


def _scales(finest: Array, resolution: float) -> Array:
    sizes = np.sqrt(np.mean(np.abs(finest) ** 2, axis=(0, 1, 2)))
    spreads = np.sqrt(finest.var(axis=(1, 2)).mean(axis=0))
    varying = spreads > resolution * sizes
    scales = np.where(varying, np.minimum(sizes, _SPREADS * spreads), sizes)
    # A channel that cancels to rounding must not be blown up to the size of the others.
    return np.maximum(scales, resolution / ROUNDING * scales.max() or 1)
