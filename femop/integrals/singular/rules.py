"""Chooses quadrature rules, and how far the near field reaches, for one singularity."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import roots_jacobi

from ...kernels.expansion import Expansion
from ...mesh import CellType, cell_type, reference_rule
from ...runtime.arrays import Array
from .cones import LANES, LEVELS

_SIMPLICES = ("line", "triangle", "tetra")
_DEGREES = {
    "line": (1, 3, 5, 7, 9, 13, 17, 23),
    "triangle": (2, 4, 5, 6, 8, 10, 14, 20),
    "tetra": (3, 4, 5, 6, 7, 8, 9, 11),
}
_PRODUCT_DEGREES = (3, 3, 5, 5, 7, 7, 9, 11)
# The more dimensions, the less of a cell lies beside the singularity.
_DISTANCE_GAIN = (1.0, 1.0, 1.5, 2.2)
_SMALLEST = 1e-15


class Table(NamedTuple):
    """Rule [i, j] is `columns[:, spans[i, j, 0] : spans[i, j, 1]]`; weights are the last row."""

    columns: Array
    spans: Array


def _table(rules: list[list[Array]]) -> Table:
    sizes = np.array([[rule.shape[1] for rule in row] for row in rules])
    ends = np.cumsum(sizes).reshape(sizes.shape)
    columns = np.hstack([rule for row in rules for rule in row])
    columns = np.ascontiguousarray(np.pad(columns, ((0, 0), (0, LANES))))
    return Table(columns, np.stack([ends - sizes, ends], axis=2))


def reach_and_error(dim: int, exponent: float, cells: int, degree: int) -> tuple[float, float]:
    """Return the near field's reach, in cell radii, and the error allowed on a near cell.

    Beyond c radii, the far rule errs by about h^(dim - exponent) / c³. Where that power is below
    2, the reach grows as the mesh is refined, up to a limit that keeps the cost linear.
    """
    lack = min(max(2 - (dim - exponent), 0), 1)
    least, strong, most = ((10, 16, 200), (2.5, 3.5, 7), (1.5, 2.0, 2.5))[dim - 1]
    start = least + lack * (strong - least)
    reach = min(start * max(cells ** (1 / dim) / 12, 1) ** (lack / 3), most)
    error = (1e-8, 2e-4, 1.5e-2)[dim - 1] * 0.1**lack * (start / reach) ** 3
    if degree >= 2:
        return max(reach, 2), error * 0.3 ** min(degree - 1, 6)
    return reach, error


@functools.lru_cache(maxsize=64)
def cell_rules(kind: CellType, error: float) -> tuple[Table, Array]:
    """Return rules for simplices of dimension 0 to 3, then for a whole cell, in rising order.

    With them comes each rule's least distance from the singularity, over the cell's radius.
    """
    rules, distances = [[np.array([[0.0], [0.0], [0.0], [1.0]])] * LEVELS], [np.zeros(LEVELS)]
    for each in (*map(cell_type, _SIMPLICES), kind):
        each = each if each.dim <= kind.dim else cell_type("line")  # never used
        degrees = np.array(_DEGREES.get(each.family, _PRODUCT_DEGREES))
        rules.append([_solid_rule(each, degree) for degree in degrees.tolist()])
        exact = np.maximum(degrees + 2 - kind.order, 1)
        distances.append(np.sinh(-math.log(error) / exact) / _DISTANCE_GAIN[each.dim])
    return _table(rules), np.array(distances)


def _solid_rule(kind: CellType, degree: int) -> Array:
    reference, weights = reference_rule(kind.family, degree)
    if kind.family == "pyramid":
        weights = weights * (1 - reference[:, 2]) ** 2
    rule = np.zeros((4, len(weights)))
    rule[: kind.dim], rule[3] = kind.to_solid(reference).T, weights / weights.sum()
    return rule


def negligible(dim: int, exponent: float, error: float) -> float:
    """Return the share of a cell's size, around the singularity, that holds only `error`."""
    return max(error ** (1 / min(max(dim - exponent, 0.05), 2)), _SMALLEST)


def ray_rules(dim: int, exponent: float, error: float, finest: float, touching: Array) -> Table:
    """Return rules along the rays of cones: [k - 1, level] is for a cone of dimension k.

    Level 0 is the rule `touching`, for an apex at the singularity. At level j the singularity is
    at least 2^(2 - j) ray lengths from the apex, or else nearer than `finest`.
    """
    levels = max(math.ceil(2 - math.log2(finest)), 2)
    exponent = min(max(round(exponent, 1), 0.5), dim + 3)
    return _table(
        [[touching, *_clear_rules(k, exponent, error, levels)] for k in range(1, dim + 1)]
    )


@functools.lru_cache(maxsize=64)
def _clear_rules(dim: int, exponent: float, error: float, levels: int) -> list[Array]:
    """Return the shortest rules, stretched by sinh, that integrate a model of the kernel."""
    rules, count = [], 2
    for level in range(1, levels + 1):
        gap = 2.0 ** (2 - level)
        exact = _model(_stretched(dim, gap, 96), gap, exponent)
        while count < 90:
            rule = _stretched(dim, gap, count)
            if np.abs(_model(rule, gap, exponent) - exact).max() <= error * exact[0].min():
                break
            count += 1
        rules.append(rule)
    return rules


def _stretched(dim: int, gap: float, count: int) -> Array:
    nodes, weights = _jacobi(count, 0.0)
    length = math.asinh(1 / gap)
    t = gap * np.sinh(length * nodes)
    return np.array([t, dim * t ** (dim - 1) * weights * length * gap * np.cosh(length * nodes)])


def _model(rule: Array, gap: float, exponent: float) -> Array:
    t, weights = rule
    squares = np.array([t * t + gap * gap, t * t + 2 * gap * gap, (t + gap) ** 2])
    values = squares ** (-exponent / 2)
    return np.array([values @ weights, values @ (t * weights)])


@functools.lru_cache(maxsize=512)
def _jacobi(count: int, power: float) -> Array:
    """Return the Gauss rule on [0, 1] for a polynomial times t^power."""
    nodes, weights = roots_jacobi(count, 0, power)
    return np.array([(nodes + 1) / 2, weights / 2 / (nodes + 1) ** power])


def touching_rule(
    kernel: Expansion,
    x: Array,
    lengths: Array,
    dim: int,
    exponent: float,
    error: float,
    degree: int,
) -> Array:
    """Return the shortest rule that integrates the kernel itself along rays from the points `x`.

    The rays have these `lengths`, and the kernel is multiplied by a polynomial of this `degree`.
    """
    power = max(dim - 1 - exponent, -0.9999)
    # Nearer than this, the rounding of coordinates would swamp the distance.
    floor = min(max(1e4 * float(np.spacing(np.abs(x).max()) / lengths.min()), 1e-10), 1e-2)
    edges = 0.25 ** np.arange(math.ceil(-math.log(floor, 4)) + 1)
    panels = [[[low], [0]] + 3 * low * _jacobi(8, 0.0) for low in edges[1:]]
    rules = [rule for rule in _candidates(power) if rule[0, 0] >= floor]
    rules.append(np.hstack([*panels, edges[-1] * _jacobi(1, power)]))
    t, weights = np.hstack(rules)
    weights = dim * t ** (dim - 1) * weights
    direction = np.sqrt(np.arange(2, x.shape[1] + 2))
    rays = np.outer(lengths, t).reshape(-1, 1) * direction / np.linalg.norm(direction)
    values = np.array([kernel.values(point[None], point + rays)[0] for point in x])
    values = np.moveaxis(np.nan_to_num(values).reshape(len(x) * len(lengths), len(t), -1), 1, 2)
    terms = np.array([values * weights, values * weights * t**degree])
    starts = np.cumsum([0] + [rule.shape[1] for rule in rules])
    sums = np.add.reduceat(terms, starts[:-1], axis=3)
    sizes = np.abs(terms[0, ..., starts[-2] :]).sum(axis=(1, 2))[:, None, None]
    best = int((np.abs(sums - sums[..., -1:]) <= error * sizes).all(axis=(0, 1, 2)).argmax())
    return np.array([t, weights])[:, starts[best] : starts[best + 1]]


def _candidates(power: float) -> Iterator[Array]:
    for count in (1, 2, 3, 4, 6, 8, 12, 16, 24):
        for grading in (1, 2, 3)[: 1 + 2 * (count > 2)]:
            s, weights = _jacobi(count, grading * (power + 1) - 1)
            yield np.array([s**grading, grading * s ** (grading - 1) * weights])
