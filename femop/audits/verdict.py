"""Reads a verdict and its likely cause from the evidence."""

import math
from typing import NamedTuple

import numpy as np

from .evidence import Evidence, Trend, norm

FEWEST_LEVELS = 3
# Steps must shrink by the first ratio to count as converging. Over the second they diverge.
_CONVERGING, _DIVERGING = 0.85, 0.96
# Over the first multiple of the error left in it, a gap is suspect; sooner if that error is regular
# enough to extrapolate away. Over the second multiple it is real.
_SUSPECT, _REAL = 1.8, 3.0
# This multiple stays suspect even where the error partly cancels it.
_NOTICED = 2.4
# A real gap is also this many times its last step, which no error of order 0.6 or more is.
_SETTLED = 2.0
# A gap this many times the latest changes is real, even if those have stopped shrinking.
_GLARING = 20.0
_MORE_CELLS = "Raise max_cells, or audit a smaller domain."


class Finding(NamedTuple):
    verdict: str
    cause: str
    resolution: float = math.inf


class Habits(NamedTuple):
    """What running the model again showed."""

    random: bool
    reads_weights: bool


def judge(evidence: Evidence, habits: Habits, growth: int, dim: int, tolerance: float) -> Finding:
    """Return the verdict on levels that each have `growth` times the cells of the one before."""
    if obstacle := _obstacle(evidence, habits):
        return Finding("inconclusive", obstacle)
    within, across = Trend.of(evidence.scaled), Trend.of(evidence.differences)
    gap, floor = evidence.gaps[-1], evidence.floor
    sizes = np.linalg.norm(evidence.sizes, axis=1)
    swelling = sizes[-2:] / np.maximum(sizes[-3:-1], 1e-150)

    drifting = within.alignments[-1] > 0.8 and within.ratios.min() > _DIVERGING and swelling[-1] > 1
    if within.changes[-1] > floor and (drifting or min(*swelling, *within.ratios) > 1.3):
        return Finding("diverges", _why_diverging(math.log(within.ratios[-1], growth), habits))
    if swelling.max() < 0.8 and within.changes[-1] > 0.25:
        return Finding(
            "inconclusive",
            "The output shrinks toward zero as cells are added, so there is no limit to compare. "
            "The weights may be applied twice, or a weighted sum also divided by the number of "
            "points; or the kernel is narrower than the cells.",
        )

    # One point to a cell gives order 2. Anything quicker is luck, and will not last.
    ratio = max(within.ratio, growth ** (-2 / dim))
    if within.changes[-1] <= floor:
        ratio = 0.5
    if ratio > _CONVERGING:
        if gap > (least := _GLARING * float(within.changes[-2:].max())):
            return Finding("mesh-dependent", _why_dependent(habits), least)
        return Finding(
            "inconclusive",
            "The output neither settles nor grows steadily. It may converge or diverge very "
            f"slowly, or depend on the order or the number of the points. {_MORE_CELLS}",
        )
    forecast = across.forecast(ratio)
    left = max(forecast.error, floor)
    resolution = _NOTICED * left
    # The last step alone can be small by chance.
    step = max(across.changes[-1], ratio * across.changes[-2] / 2)
    if gap > max(_SETTLED * step, _REAL * step * ratio / (1 - ratio), _REAL * floor):
        return Finding("mesh-dependent", _why_dependent(habits), resolution)

    if (coarseness := max(resolution, within.forecast(ratio).error)) > tolerance:
        doubt = (
            f"The finest cells leave an uncertainty of {coarseness:.1e}, above the tolerance of "
            f"{tolerance:g}: the kernel is narrow or rough for them, or convergence is slow."
        )
    elif forecast.limit > left * _SUSPECT * (1 - forecast.correlation**2 / 2):
        doubt = (
            "The families close in on each other more slowly than each one settles. A small "
            "dependence on the mesh may lie under the discretization error."
        )
    elif within.changes[-1] > floor and within.faltering:
        doubt = "Convergence falters on the last level, where another error may be emerging."
    elif within.changes[-1] > max(floor, 8 * step) and not within.steady:
        doubt = "The families move together, but erratically: the number of points may matter."
    else:
        agreement = "Every family settles, and their limits agree to within the resolution."
        return Finding("invariant", agreement, resolution)
    return Finding("inconclusive", f"{doubt} {_MORE_CELLS}", resolution)


def _obstacle(evidence: Evidence, habits: Habits) -> str | None:
    """Return why no comparison of these outputs can be trusted, if that is so."""
    if habits.random:
        return (
            "The model gives different outputs for the same arguments. Switch off dropout and "
            "sampling, as with model.eval()."
        )
    if not evidence.reach.any():
        return (
            "The output is the same on every mesh, even the coarsest, so the samples do not reach "
            "it. The model may ignore them, or its radius may be below the cell size."
        )
    finest = evidence.scaled[-1]
    responses = finest - evidence.scaled[-2], finest - finest[:, :1]
    if not habits.reads_weights and max(map(norm, responses)) <= evidence.floor:
        return (
            "On the finest levels the output responds to neither the mesh, the weights nor the "
            "input. A growing sum may have saturated an activation."
        )
    if evidence.reach[-1] > 1.25 * evidence.reach[-2]:
        return (
            "Many queries have no tag within reach until the finest level: the model's radius is "
            f"near or below the cell size. {_MORE_CELLS}"
        )
    return None


def _why_diverging(power: float, habits: Habits) -> str:
    law = f"the number of points to the power {power:.2f}"
    if power < 0.05:
        law = "the logarithm of the number of points"
    if habits.reads_weights:
        return (
            f"The output grows like {law}. Some sum lacks its weights or takes a power of them, "
            "or the kernel is not integrable."
        )
    return (
        f"The output grows like {law}, and the weights are ignored: this is a sum over points, "
        "not an integral. Multiply each term by its weight."
    )


def _why_dependent(habits: Habits) -> str:
    if habits.reads_weights:
        return (
            "The limit depends on the density of the points, although the weights are read. Some "
            "mean, normalisation or softmax lacks them, or they enter other than linearly."
        )
    return (
        "The limit depends on the density of the points, and the weights are ignored, as in a "
        "plain mean. Use sum(weights * terms) / sum(weights) instead."
    )
