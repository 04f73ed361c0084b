"""What the samples mean on each cell, and the rule that integrates cells from afar."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...mesh import CellType, Group, Mesh, is_undistorted, map_reference, reference_rule
from ...partitions import Partition
from ...partitions.gauss import _extra_degree
from ...runtime.arrays import Array

_HIGHEST_FIT = 3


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
    charges: Any  # the sparse (sources, tags) map from samples to weighted values
    has_tags_first: bool  # whether the sources begin with the tags


def layout_of(part: Partition, mesh: Mesh) -> Layout:
    """Return the cells of a partition by type, with the points of their far rules."""
    groups = list(_groups(mesh))
    own_rule = (part.degree or 0) >= 2
    # Simplices that are whole cells, in the mesh's order, have the tags as their centroids.
    cells = groups[0][0].cells
    simplices = groups[0][0].kind.is_affine and np.array_equal(cells, np.arange(len(part.tags)))
    first = own_rule or (part.rule == "centroid" and simplices and len(groups) == 1)
    sources, patches = [part.tags] if own_rule else [], []
    for (group, volumes, distorted), (basis, tags, gauss) in zip(
        groups, _samples(part, groups), strict=True
    ):
        kind, nodes, _ = group
        start = sum(map(len, sources))
        if own_rule:
            indices, weights, shares = tags, part.weights[tags], np.eye(len(gauss))
        elif kind.is_affine:
            # Corners and centroid make a rule of degree 2, and cells share their corners.
            centres = map_reference(mesh.points, kind, nodes, kind.centre[None])[0][:, 0]
            sources += [part.tags if first else centres, mesh.points]
            indices = start + np.column_stack([np.arange(len(nodes)), len(nodes) + nodes])
            rule = np.append(kind.nodes, np.full(kind.nodes, 1 / kind.nodes)) / (kind.nodes + 1)
            weights = np.outer(volumes, rule)
            shares = basis(np.vstack([kind.centre, kind.reference]))
        else:
            reference, rule = reference_rule(kind.family, kind.order + 1)
            positions, weights = map_reference(mesh.points, kind, nodes, reference)
            weights *= rule
            weights *= (volumes / weights.sum(axis=1))[:, None]
            sources.append(positions.reshape(weights.size, -1))
            indices, shares = (
                start + np.arange(weights.size).reshape(-1, len(rule)),
                basis(reference),
            )
        patches.append(
            Patch(kind, nodes, volumes, distorted, basis, tags, indices, weights, shares)
        )
    points = np.concatenate(sources)
    charges = sum(_charges(patch, (len(points), len(part.tags))) for patch in patches)
    return Layout(patches, points, charges, first)


def _groups(mesh: Mesh) -> Iterator[tuple[Group, Array, bool]]:
    for piece, volumes in zip(mesh.pieces, mesh.piece_volumes, strict=True):
        plain = is_undistorted(mesh.points, piece.kind, piece.nodes)
        for rows, distorted in ((plain, False), (~plain, True)):
            if rows.any():
                yield piece.select(rows), volumes[rows], distorted


def _samples(part: Partition, groups: list[Any]) -> Iterator[tuple[Basis, Array, Array]]:
    """Yield each group's basis, its (cells, samples) tags, and their reference points."""
    if part.degree is None:
        for (kind, nodes, cells), _, _ in groups:
            if part.cells is None:
                yield Basis(kind.exponents, kind.coefficients), nodes, kind.reference
            else:
                constant = Basis(np.zeros((1, kind.dim), np.int64), np.ones((1, 1)))
                yield constant, cells[:, None], kind.centre[None]
        return
    rules = [
        reference_rule(group.kind.family, part.degree + distorted * _extra_degree(group.kind))
        for group, _, distorted in groups
    ]
    # Gauss points are made group by group, and then sorted by cell.
    owners = [
        np.repeat(g.cells, len(r.weights)) for (g, _, _), r in zip(groups, rules, strict=True)
    ]
    places = np.argsort(np.argsort(np.concatenate(owners), kind="stable"))
    ends = np.cumsum([len(each) for each in owners])
    degree = min(part.degree // 2, _HIGHEST_FIT)
    for (reference, weights), tags in zip(rules, np.split(places, ends[:-1]), strict=True):
        powers = itertools.product(range(degree + 1), repeat=reference.shape[1])
        exponents = np.array([power for power in powers if sum(power) <= degree], np.int64)
        monomials, roots = Basis(exponents, np.eye(len(exponents)))(reference), np.sqrt(weights)
        projection = np.linalg.pinv(roots[:, None] * monomials) * roots
        yield Basis(exponents, projection), tags.reshape(-1, len(weights)), reference


def _charges(patch: Patch, shape: tuple[int, int]) -> Any:
    points, samples = np.nonzero(patch.shares)
    entries = patch.weights[:, points] * patch.shares[points, samples]
    places = patch.sources[:, points].ravel(), patch.tags[:, samples].ravel()
    return sparse.csr_array((entries.ravel(), places), shape)
