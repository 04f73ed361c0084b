"""The reference problems of oracles.json, with their formulas as Python functions."""

import json
from pathlib import Path

import numpy as np

_TEXT = Path(__file__).with_name("oracles.json").read_text()
PROBLEMS = {problem["id"]: problem for problem in json.loads(_TEXT)["problems"]}
_NAMES = ("exp", "log", "sin", "cos", "where", "maximum", "pi")


def _evaluate(formula, **variables):
    return eval(formula, {name: getattr(np, name) for name in _NAMES} | variables)


def _axes(letter, coordinates):
    return {f"{letter}{axis}": value for axis, value in enumerate(coordinates)}


def kernel_of(formula):
    """Return the formula as a function of one pair of points."""

    def kernel(x, y):
        variables = _axes("x", x) | _axes("y", y)
        if len(x) == len(y):
            r2 = np.sum((x - y) ** 2)
            variables |= {"r2": r2, "r": np.sqrt(r2)}
        return _evaluate(formula, **variables)

    return kernel


def function_of(formula):
    """Return the formula, in x or in y, as a function from (n, d) points to (n,) values."""
    return lambda points: (
        _evaluate(formula, **_axes("x", points.T), **_axes("y", points.T)) + np.zeros(len(points))
    )
