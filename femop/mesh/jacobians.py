"""Compiled loops over the map from a reference cell: where points land, and the density there."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array, read_only
from ..runtime.compiled import compiled
from ..runtime.threads import run_ranges, serial_blas
from .blocks import Group
from .cells import CellType
from .quadrature import Rule

_STEPS_PER_RANGE = 1 << 21
_NONE = read_only(np.empty(0))


class Integrals(NamedTuple):
    """What a rule finds on each cell, as (n,) arrays."""

    net: Array  # the measure with folded parts subtracted; on a surface, its shadow's
    gross: Array  # the measure with folded parts added
    against: Array  # the weight of the points that face against the cell as a whole
    noise: Array  # the measure that rounding the coordinates could produce


def integrate_density(points: Array, group: Group, rule: Rule) -> Integrals:
    """Apply `rule` to the oriented density of each cell."""
    kind, nodes = group.kind, read_only(group.nodes)
    slopes = _slopes(kind, rule.points)
    points, weights = read_only(points), read_only(rule.weights)
    sums = np.empty((4, len(nodes)))
    run_ranges(
        lambda a, b: _integrate(points, nodes, kind.dim, slopes, weights, a, b, sums),
        len(nodes),
        max(_STEPS_PER_RANGE // slopes.size, 1),
    )
    return Integrals(*sums)


def map_reference(
    points: Array, kind: CellType, nodes: Array, reference: Array
) -> tuple[Array, Array]:
    """Map reference points into the (n, k) cells `nodes`.

    `reference` is (q, dim) for all cells alike, or (n, q, dim). Returns the (n, q, d) positions
    and the (n, q) densities: length, area or volume per unit of reference measure.
    """
    return _mapped(points, kind, nodes, reference, _NONE, _NONE)


def map_rule(
    points: Array, kind: CellType, nodes: Array, volumes: Array, rule: Rule
) -> tuple[Array, Array]:
    """Return a rule's (n, q, d) points in the cells, and (n, q) weights that sum to `volumes`.

    They do so on bent cells too, whose density no rule integrates exactly.
    """
    return _mapped(points, kind, nodes, rule.points, read_only(rule.weights), read_only(volumes))


def _mapped(
    points: Array, kind: CellType, nodes: Array, reference: Array, weights: Array, volumes: Array
) -> tuple[Array, Array]:
    points, nodes, count = read_only(points), read_only(nodes), reference.shape[-2]
    positions = np.empty((len(nodes), count, points.shape[1]))
    densities = np.empty((len(nodes), count))

    def tables(places: Array) -> tuple[Array, Array]:
        return read_only(kind.shape(places)), _slopes(
            kind, places[:1, :1] if kind.is_affine else places
        )

    shared = tables(reference[None]) if reference.ndim == 2 else None

    def fill(start: int, stop: int) -> None:
        rows = slice(start, stop)
        shapes, slopes = shared or tables(reference[rows])
        _map(
            points, nodes[rows], kind.dim, shapes, slopes, weights, volumes[rows],
            positions[rows], densities[rows],
        )  # fmt: skip

    with contextlib.nullcontext() if shared else serial_blas:
        run_ranges(fill, len(nodes), max(_STEPS_PER_RANGE // (8 * count * kind.nodes), 1))
    return positions, densities


def _slopes(kind: CellType, reference: Array) -> Array:
    """Return the (..., nodes, 3) derivatives of the shape functions."""
    slopes = np.zeros((*reference.shape[:-1], kind.nodes, 3))
    slopes[..., : kind.dim] = kind.gradients(reference).mT
    return slopes


@compiled(inline=True)
def _gather(points: Array, nodes: Array, cell: int, offsets: Array) -> None:
    """Write a cell's nodes relative to its first, which keeps the digits of map coordinates."""
    for axis in range(points.shape[1]):
        origin = points[nodes[cell, 0], axis]
        for i in range(1, nodes.shape[1]):
            offsets[i, axis] = points[nodes[cell, i], axis] - origin


@compiled(inline=True)
def _element(offsets: Array, slopes: Array, q: int, dim: int) -> Any:
    """Return the tangent, normal or determinant at point `q` as a vector, and then its length."""
    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
    for i in range(1, len(offsets)):
        x, y, z = offsets[i, 0], offsets[i, 1], offsets[i, 2]
        a, b, c = slopes[q, i, 0], slopes[q, i, 1], slopes[q, i, 2]
        ax, ay, az = ax + a * x, ay + a * y, az + a * z
        bx, by, bz = bx + b * x, by + b * y, bz + b * z
        cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
    if dim > 1:
        ax, ay, az = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
    if dim > 2:
        ax, ay, az = ax * cx + ay * cy + az * cz, 0.0, 0.0
    return ax, ay, az, abs(ax) if dim > 2 else math.sqrt(ax * ax + ay * ay + az * az)


@compiled
def _map(
    points: Array, nodes: Array, dim: int, shapes: Array, slopes: Array, weights: Array,
    volumes: Array, positions: Array, densities: Array,
) -> None:  # fmt: skip
    """A table with one row serves all cells, and one with one column all their points."""
    offsets, flat = np.zeros((nodes.shape[1], 3)), slopes.reshape(-1, nodes.shape[1], 3)
    for cell in range(len(nodes)):
        _gather(points, nodes, cell, offsets)
        row, first = min(cell, len(shapes) - 1), min(cell, len(slopes) - 1) * slopes.shape[1]
        density = total = 0.0
        for q in range(shapes.shape[1]):
            x = y = z = 0.0
            for i in range(1, nodes.shape[1]):
                share = shapes[row, q, i]
                x, y, z = (
                    x + share * offsets[i, 0],
                    y + share * offsets[i, 1],
                    z + share * offsets[i, 2],
                )
            for axis in range(points.shape[1]):
                offset = x if axis == 0 else y if axis == 1 else z
                positions[cell, q, axis] = points[np.uintp(nodes[cell, 0]), axis] + offset
            if q < slopes.shape[1]:
                density = _element(offsets, flat, first + q, dim)[3]
            densities[cell, q] = density * weights[q] if len(weights) else density
            total += densities[cell, q]
        for q in range(len(weights)):
            densities[cell, q] = densities[cell, q] / total * volumes[cell]


@compiled
def _integrate(
    points: Array, nodes: Array, dim: int, slopes: Array, weights: Array, start: int, stop: int,
    sums: Array,
) -> None:  # fmt: skip
    offsets = np.zeros((nodes.shape[1], 3))
    elements = np.zeros((len(weights), 4))
    for cell in range(start, stop):
        _gather(points, nodes, cell, offsets)
        size = reach = 0.0
        for axis in range(points.shape[1]):
            reach = max(reach, abs(points[nodes[cell, 0], axis]))
            for i in range(1, nodes.shape[1]):
                size = max(size, abs(offsets[i, axis]))
        nx = ny = nz = gross = against = 0.0
        for q in range(len(weights)):
            ax, ay, az, length = _element(offsets, slopes, q, dim)
            weight = weights[q]
            ax, ay, az, length = ax * weight, ay * weight, az * weight, length * weight
            elements[q, 0], elements[q, 1], elements[q, 2], elements[q, 3] = ax, ay, az, length
            nx, ny, nz, gross = nx + ax, ny + ay, nz + az, gross + length
        for q in range(len(weights)):
            if elements[q, 0] * nx + elements[q, 1] * ny + elements[q, 2] * nz <= 0:
                against += elements[q, 3]
        noise = 2.3e-16 * (size + reach)
        for _ in range(dim - 1):
            noise *= size
        sums[0, cell] = abs(nx) if dim > 2 else math.sqrt(nx * nx + ny * ny + nz * nz)
        sums[1, cell], sums[2, cell], sums[3, cell] = gross, against, noise
