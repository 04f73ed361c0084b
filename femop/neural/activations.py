"""The activations that a layer can name."""

from collections.abc import Callable

import numpy as np

from ..runtime.arrays import Array


def _gelu(values: Array) -> Array:
    from scipy.special import ndtr

    return values * ndtr(values)


def _sigmoid(values: Array) -> Array:
    from scipy.special import expit

    return expit(values)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda values: values,
    "tanh": np.tanh,
    "sin": np.sin,
    "relu": lambda values: np.maximum(values, 0),
    "gelu": _gelu,
    "sigmoid": _sigmoid,
    "silu": lambda values: values * _sigmoid(values),
    "softplus": lambda values: np.logaddexp(values, 0),
}


def _gelu_slope(values: Array) -> Array:
    from scipy.special import ndtr

    return ndtr(values) + values * np.exp(-(values**2) / 2) / (2 * np.pi) ** 0.5


SLOPES: dict[str, Callable[[Array], Array]] = {
    "identity": np.ones_like,
    "tanh": lambda values: 1 - np.tanh(values) ** 2,
    "sin": np.cos,
    "relu": lambda values: values > 0,
    "gelu": _gelu_slope,
    "sigmoid": lambda values: _sigmoid(values) * _sigmoid(-values),
    "silu": lambda values: _sigmoid(values) * (1 + values * _sigmoid(-values)),
    "softplus": _sigmoid,
}

DEFINED_ON_COMPLEX = ("identity", "tanh", "sin")
