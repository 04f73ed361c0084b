"""What the samples mean on each cell, and the rule that integrates cells from afar."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...mesh import CellType, Group, Mesh, is_undistorted, map_reference, reference_rule
from ...partitions import Partition
from ...partitions.gauss import extra_degree
from ...runtime.arrays import Array

HIGHEST_FIT = 3
# With the rest on the corners, these make rules of degree 2 or 3. Cells share their corners, so
# the far sum has few more sources than cells.
_CENTRE_SHARES = {
    "line": 2 / 3,
    "triangle": 3 / 4,
    "tetra": 4 / 5,
    "quad": 2 / 3,
    "hexahedron": 2 / 3,
}


class Basis(NamedTuple):
    """Polynomials on a reference cell, one for each sample that the cell reads."""

    exponents: Array  # (terms, dim)
    coefficients: Array  # (terms, samples)

    def __call__(self, reference: Array) -> Array:
        return np.prod(reference[:, None] ** self.exponents, axis=2) @ self.coefficients


@dataclass(frozen=True, eq=False)
class Patch:
    """Cells of one type, which are either all distorted or all affine."""

    kind: CellType
    nodes: Array
    volumes: Array
    distorted: bool
    basis: Basis
    tags: Array  # (cells, samples)
    sources: Array  # (cells, q): the points of the far rule
    weights: Array  # (cells, q)
    shares: Array  # (q, samples): the basis at those points


class Layout(NamedTuple):
    patches: list[Patch]
    sources: Array
    weights: Array
    samples: Any  # the sparse map from values at the tags to values at the sources


def layout_of(part: Partition, mesh: Mesh) -> Layout:
    """Return the cells of a partition by type, with the points of their far rules."""
    groups = list(_groups(mesh))
    own_rule = (part.degree or 0) >= 2
    sources, patches = [part.tags] if own_rule else [], []
    for (group, volumes, distorted), (basis, tags) in zip(
        groups, _samples(part, groups), strict=True
    ):
        kind, nodes, _ = group
        if own_rule:
            rule = tags, part.weights[tags], np.eye(tags.shape[1])
        else:
            straight = kind.order == 1 or not (distorted or part.cells is None)
            points, indices, reference, weights = _far_rule(mesh, part, group, straight, distorted)
            weights *= (volumes / weights.sum(axis=1))[:, None]
            rule = sum(map(len, sources)) + indices, weights, basis(reference)
            sources.append(points)
        patches.append(Patch(kind, nodes, volumes, distorted, basis, tags, *rule))
    points = np.concatenate(sources)
    first, *others = (_charges(patch, (len(points), len(part.tags))) for patch in patches)
    totals = sum(np.bincount(p.sources.ravel(), p.weights.ravel(), len(points)) for p in patches)
    samples = sparse.diags_array(1 / totals, format="csr") @ sum(others, first)
    return Layout(patches, points, np.asarray(totals), samples)


def _far_rule(
    mesh: Mesh, part: Partition, group: Group, straight: bool, distorted: bool
) -> tuple[Array, Array, Array, Array]:
    """Return points, each cell's indices of them, their reference places and relative weights."""
    kind, nodes, cells = group
    if not (straight and kind.family in _CENTRE_SHARES):
        reference, rule = reference_rule(kind.family, kind.order + 1)
        positions, densities = map_reference(mesh.points, kind, nodes, reference)
        indices = np.arange(densities.size).reshape(densities.shape)
        return positions.reshape(densities.size, -1), indices, reference, densities * rule
    kind, nodes, share = kind.linear, nodes[:, : kind.corners], _CENTRE_SHARES[kind.family]
    reference = np.vstack([kind.centre, kind.reference])
    rule = np.append(share, np.full(kind.nodes, (1 - share) / kind.nodes))
    if distorted:
        positions, densities = map_reference(mesh.points, kind, nodes, reference)
        centres, weights = positions[:, 0], densities * rule
    else:
        weights = np.tile(rule, (len(nodes), 1))
        if part.rule == "centroid" and sum(len(p.cells) for p in mesh.pieces) == len(part.tags):
            centres = part.tags[cells]
        else:
            centres = map_reference(mesh.points, kind, nodes, reference[:1])[0][:, 0]
    used = np.bincount(nodes.ravel(), minlength=len(mesh.points)) > 0
    indices = np.column_stack([np.arange(len(nodes)), (len(nodes) - 1 + np.cumsum(used))[nodes]])
    return np.concatenate([centres, mesh.points[used]]), indices, reference, weights


def _groups(mesh: Mesh) -> Iterator[tuple[Group, Array, bool]]:
    for piece, volumes in zip(mesh.pieces, mesh.piece_volumes, strict=True):
        plain = is_undistorted(mesh.points, piece.kind, piece.nodes)
        for rows, distorted in ((plain, False), (~plain, True)):
            if rows.any():
                yield piece.select(rows), volumes[rows], distorted


def _samples(part: Partition, groups: list[Any]) -> Iterator[tuple[Basis, Array]]:
    """Yield each group's basis and its (cells, samples) tags."""
    if part.degree is None:
        for (kind, nodes, cells), _, _ in groups:
            if part.cells is None:
                yield Basis(kind.exponents, kind.coefficients), nodes
            else:
                constant = Basis(np.zeros((1, kind.dim), np.int64), np.ones((1, 1)))
                yield constant, cells[:, None]
        return
    rules = [
        reference_rule(group.kind.family, part.degree + distorted * extra_degree(group.kind))
        for group, _, distorted in groups
    ]
    # Gauss points are made group by group, and then sorted by cell.
    owners = [
        np.repeat(g.cells, len(r.weights)) for (g, _, _), r in zip(groups, rules, strict=True)
    ]
    places = np.argsort(np.argsort(np.concatenate(owners), kind="stable"))
    ends = np.cumsum([len(each) for each in owners])
    degree = min(part.degree // 2, HIGHEST_FIT)
    for (reference, weights), tags in zip(rules, np.split(places, ends[:-1]), strict=True):
        powers = itertools.product(range(degree + 1), repeat=reference.shape[1])
        exponents = np.array([power for power in powers if sum(power) <= degree], np.int64)
        monomials, roots = Basis(exponents, np.eye(len(exponents)))(reference), np.sqrt(weights)
        projection = np.linalg.pinv(roots[:, None] * monomials) * roots
        yield Basis(exponents, projection), tags.reshape(-1, len(weights))


def _charges(patch: Patch, shape: tuple[int, int]) -> Any:
    points, samples = np.nonzero(patch.shares)
    entries = patch.weights[:, points] * patch.shares[points, samples]
    places = patch.sources[:, points].ravel(), patch.tags[:, samples].ravel()
    return sparse.csr_array((entries.ravel(), places), shape)
