"""Fits the perceptron between the coefficients of inputs and outputs, without iteration."""

import functools

import numpy as np

from ..neural import Inputs, Layer
from ..runtime.arrays import Array, as_count
from .construction import Truth, as_inputs
from .modes import Modes

# From nearly linear to strongly curved, over the spread of the coefficients.
_STEEPNESSES = (0.03, 0.1, 0.3, 1.0, 3.0)
_RIDGES = np.logspace(-7, 0, 15)


def fit_finite_map(
    encoder: Modes, truth: Truth, decoder: Modes, inputs: Inputs, width: int = 256, seed: int = 0
) -> list[Layer]:
    """Return two layers that imitate ψ(c) = (⟨G†(Σ cᵢeᵢ), fₖ⟩)ₖ on the coefficients of `inputs`.

    The first holds `width` seeded tanh features and the second is their ridge regression. The
    features' steepness and the ridge are those with the least leave-one-out error.
    """
    width, random = as_count(width, "width", 1), np.random.default_rng(as_count(seed, "seed"))
    functions = as_inputs(inputs)
    as_count(len(functions), "the number of inputs", 3)
    codes = encoder.coefficients(functions)
    outputs = [functools.partial(truth, encoder.combination(code)) for code in codes]
    targets = decoder.coefficients(outputs, "the true output")

    centre, mean = codes.mean(axis=0), targets.mean(axis=0)
    spread = np.sqrt(codes.var(axis=0).sum()) or 1.0
    directions = random.standard_normal((width, encoder.count)) / spread
    offsets = random.uniform(-1, 1, width)
    fits = []
    for steepness in _STEEPNESSES:
        matrix = steepness * directions
        bias = offsets - matrix @ centre
        features = np.tanh(codes @ matrix.T + bias)
        level = features.mean(axis=0)
        error, weights = _ridge_regression(features - level, targets - mean)
        layers = [Layer(None, matrix, bias, "tanh"), Layer(None, weights.T, mean - level @ weights)]
        fits.append((error, layers))
    return min(fits, key=lambda fit: fit[0])[1]


def _ridge_regression(features: Array, targets: Array) -> tuple[float, Array]:
    """Return the least leave-one-out error on centred data, and the weights that have it."""
    left, singular, right = np.linalg.svd(features, full_matrices=False)
    ridges, projected = (_RIDGES * (singular[0] or 1.0)) ** 2, left.T @ targets

    def left_out(ridge: float) -> float:
        kept = singular**2 / (singular**2 + ridge)
        freedom = np.maximum(1 - 1 / len(left) - left**2 @ kept, 1e-14)
        return float(np.sum(((targets - left * kept @ projected) / freedom[:, None]) ** 2))

    best = min(ridges, key=left_out)
    return left_out(best), right.T * (singular / (singular**2 + best)) @ projected
