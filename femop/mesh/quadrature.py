"""Quadrature rules on the reference cells, all with positive weights and interior points."""

import functools
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array, frozen
from .cells import cell_type

# Basix tabulates the Xiao-Gimbutas rules, which have the fewest points, up to these degrees.
_TABULATED = {"triangle": 30, "tetra": 15}


class Rule(NamedTuple):
    """(q, dim) reference points and their (q,) weights."""

    points: Array
    weights: Array


@functools.cache
def reference_rule(family: str, degree: int) -> Rule:
    """Return a rule that is exact to `degree`, and to that degree per axis on a cube.

    On a pyramid it is exact for such polynomials times the Jacobian's factor (1 - w)².
    """
    return Rule(*map(frozen, _rule(family, degree)))


def _rule(family: str, degree: int) -> Rule:
    kind = cell_type(family)
    if kind.is_affine and degree <= 1:
        return Rule(kind.centre[None], np.array([1 / (1, 1, 2, 6)[kind.dim]]))
    if family == "line":
        points, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
        return Rule((points[:, None] + 1) / 2, weights / 2)
    if kind.is_affine:
        return _simplex_rule(family, degree)
    base = _rule({"quad": "line", "wedge": "triangle"}.get(family, "quad"), degree)
    return _product(base, _tapered(degree, 2) if family == "pyramid" else _rule("line", degree))


def _simplex_rule(family: str, degree: int) -> Rule:
    kind = cell_type(family)
    # On a triangle at degree 3, the collapsed rule below has four points and the table six.
    if degree <= _TABULATED[family] and (family, degree) != ("triangle", 3):
        import basix

        shape = basix.CellType.triangle if kind.dim == 2 else basix.CellType.tetrahedron
        table = basix.make_quadrature(shape, degree, basix.QuadratureType.xiao_gimbutas)
        return Rule(*map(np.asarray, table))
    base = _rule("line" if kind.dim == 2 else "triangle", degree)
    points, weights = _product(base, _tapered(degree, kind.dim - 1))
    shrink = 1 - points[:, -1]
    points[:, :-1] *= shrink[:, None]
    return Rule(points, weights * shrink ** (kind.dim - 1))


def _tapered(degree: int, power: int) -> Rule:
    """Return the Gauss-Jacobi rule on [0, 1] for polynomials times (1 - w) ** power."""
    from scipy.special import roots_jacobi

    points, weights = roots_jacobi(degree // 2 + 1, power, 0)
    return Rule((points[:, None] + 1) / 2, weights / 2 / (1 - points) ** power)


def _product(first: Rule, second: Rule) -> Rule:
    i, j = np.indices((len(first.weights), len(second.weights))).reshape(2, -1)
    points = np.hstack([first.points[i], second.points[j]])
    return Rule(points, first.weights[i] * second.weights[j])
