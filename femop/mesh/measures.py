"""The measure, diameter and quality of cells, and the refusal of those that have no measure."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array, read_only
from ..runtime.compiled import compiled
from ..runtime.threads import run_ranges
from .blocks import Group
from .cells import cell_type
from .errors import MeshError
from .quadrature import Rule, reference_rule

# Meshers leave cells whose Jacobian dips below zero at a corner. Up to this share of a cell may
# be inside out.
_TOLERATED_FOLD = 1e-3
_FOLD_DEGREE = 15
# A bent curve or surface has a density that is no polynomial, so its rule is raised until the
# measure settles.
_BENT_DEGREES = (7, 13, 25, 51, 101)
_SETTLED = 1e-10
_STEPS_PER_RANGE = 1 << 21

# The measure of each regular cell of diameter 1.
_REGULAR = {
    "line": 1.0,
    "triangle": 3**0.5 / 4,
    "quad": 1 / 2,
    "tetra": 2**0.5 / 12,
    "hexahedron": 3**-1.5,
    "wedge": 3**0.5 / 4 * 2**-1.5,
    "pyramid": 1 / 12,
}


class Integrals(NamedTuple):
    """What a rule finds on each cell, as (n,) arrays."""

    net: Array  # the measure with folded parts subtracted; on a surface, its shadow's
    gross: Array  # the measure with folded parts added
    against: Array  # the weight of the points that face against the cell as a whole
    noise: Array  # the measure that rounding the coordinates could produce


def integrate_density(points: Array, group: Group, rule: Rule) -> Integrals:
    """Apply `rule` to the oriented density of each cell."""
    kind, nodes = group.kind, read_only(group.nodes)
    slopes = np.zeros((len(rule.weights), kind.nodes, 3))
    slopes[:, :, : kind.dim] = kind.gradients(rule.points).mT
    points, weights = read_only(points), read_only(rule.weights)
    sums = np.empty((4, len(nodes)))
    run_ranges(
        lambda a, b: _integrate(points, nodes, kind.dim, slopes, weights, a, b, sums),
        len(nodes),
        max(_STEPS_PER_RANGE // slopes.size, 1),
    )
    return Integrals(*sums)


def turned_at_nodes(points: Array, group: Group) -> Array:
    """Return which cells have a node where they face against their own orientation."""
    kind = group.kind
    sums = integrate_density(points, group, Rule(kind.reference, np.ones(kind.nodes)))
    return sums.against > 1e-9 * sums.gross + kind.nodes * sums.noise


def cell_measures(points: Array, group: Group) -> tuple[Array, Array]:
    """Return each cell's measure, and the measure below which that is mere rounding."""
    kind = group.kind
    sums = integrate_density(points, group, reference_rule(kind.family, kind.jacobian_degree))
    if kind.is_affine or kind.dim == points.shape[1]:
        return sums.net, sums.noise
    measures, bent = sums.net, np.arange(len(group.cells))
    for degree in _BENT_DEGREES:
        rule = reference_rule(kind.family, degree)
        finer = integrate_density(points, group.select(bent), rule).gross
        unsettled = np.abs(finer - measures[bent]) > _SETTLED * finer
        measures[bent] = finer
        bent = bent[unsettled]
        if not len(bent):
            break
    return measures, sums.noise


def lacks_measure(points: Array, name: str, nodes: Array) -> Array:
    """Return which of the (n, k) cells of a type are flat, to the rounding of the coordinates."""
    kind = cell_type(name)
    rule = reference_rule(kind.family, kind.jacobian_degree if kind.is_affine else _FOLD_DEGREE)
    sums = integrate_density(points, Group(kind, nodes, np.arange(len(nodes))), rule)
    return sums.gross <= sums.noise


def refuse_folded(points: Array, group: Group) -> None:
    """Raise MeshError if a cell crosses itself."""
    if group.kind.is_affine:
        return
    # Curved cells can fold between their nodes; a first-order quad cannot.
    suspect = turned_at_nodes(points, group)
    if group.kind.order > 1:
        rule = reference_rule(group.kind.family, group.kind.jacobian_degree)
        suspect |= integrate_density(points, group, rule).against > 0
    suspects = group.select(suspect)
    if len(suspects.cells):
        sums = integrate_density(points, suspects, reference_rule(group.kind.family, _FOLD_DEGREE))
        folded = (sums.against > _TOLERATED_FOLD * sums.gross) | (sums.net < 1e-9 * sums.gross)
        refuse(
            points, suspects.select(folded), "tangled (self-intersecting, or nodes out of order)"
        )


def refuse(points: Array, faulty: Group, fault: str) -> None:
    """Raise MeshError that counts and places the cells of `faulty`, if there are any."""
    if count := len(faulty.cells):
        place = ", ".join(f"{x:.9g}" for x in points[faulty.nodes[0, 0]])
        raise MeshError(
            f"{count} {faulty.kind.name} {'cell is' if count == 1 else 'cells are'} {fault}; "
            f"the first is cell {faulty.cells[0]}, at ({place})"
        )


def cell_diameters(points: Array, group: Group) -> Array:
    """Return the largest distance between two nodes of each cell."""
    points, nodes = read_only(points), read_only(group.nodes)
    diameters = np.empty(len(nodes))
    run_ranges(
        lambda a, b: _diameters(points, nodes[a:b], diameters[a:b]),
        len(nodes),
        _STEPS_PER_RANGE // group.kind.nodes**2,
    )
    return diameters


def cell_quality(group: Group, volumes: Array, diameters: Array) -> Array:
    """Return each cell's measure over that of the regular cell of its diameter, at most 1."""
    regular = _REGULAR[group.kind.family] * diameters[group.cells] ** group.kind.dim
    return np.minimum(volumes[group.cells] / regular, 1.0)


@compiled
def _integrate(
    points: Array,
    nodes: Array,
    dim: int,
    slopes: Array,
    weights: Array,
    start: int,
    stop: int,
    sums: Array,
) -> None:
    offsets = np.zeros((nodes.shape[1], 3))
    elements = np.zeros((len(weights), 4))  # each point's weighted tangent, normal or determinant
    for cell in range(start, stop):
        size = reach = 0.0
        for axis in range(points.shape[1]):
            origin = points[nodes[cell, 0], axis]
            reach = max(reach, abs(origin))
            for i in range(1, nodes.shape[1]):
                offsets[i, axis] = points[nodes[cell, i], axis] - origin
                size = max(size, abs(offsets[i, axis]))
        nx = ny = nz = gross = against = 0.0
        for q in range(len(weights)):
            ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
            for i in range(1, nodes.shape[1]):
                x, y, z = offsets[i, 0], offsets[i, 1], offsets[i, 2]
                a, b, c = slopes[q, i, 0], slopes[q, i, 1], slopes[q, i, 2]
                ax, ay, az = ax + a * x, ay + a * y, az + a * z
                bx, by, bz = bx + b * x, by + b * y, bz + b * z
                cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
            if dim > 1:
                ax, ay, az = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            if dim > 2:
                ax, ay, az = ax * cx + ay * cy + az * cz, 0.0, 0.0
            ax, ay, az = ax * weights[q], ay * weights[q], az * weights[q]
            length = abs(ax) if dim > 2 else math.sqrt(ax * ax + ay * ay + az * az)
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


@compiled
def _diameters(points: Array, nodes: Array, diameters: Array) -> None:
    for cell in range(len(nodes)):
        longest = 0.0
        for i in range(nodes.shape[1]):
            for j in range(i):
                square = 0.0
                for axis in range(points.shape[1]):
                    gap = points[nodes[cell, i], axis] - points[nodes[cell, j], axis]
                    square += gap * gap
                longest = max(longest, square)
        diameters[cell] = math.sqrt(longest)
