"""The measure, diameter and quality of cells, and the refusal of those that have no measure."""

import math

import numpy as np

from ..runtime.arrays import Array, read_only
from ..runtime.compiled import compiled
from ..runtime.threads import run_ranges
from .blocks import Group
from .cells import cell_type
from .errors import MeshError
from .jacobians import integrate_density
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
