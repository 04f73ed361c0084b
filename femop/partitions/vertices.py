"""Shares the measure of each cell among its nodes."""

import functools

import numpy as np

from ..mesh import CellType, Group, Mesh, for_ranges, map_reference, reference_rule
from ..runtime.arrays import Array

_NEWTON_STEPS = 40


def vertex_weights(mesh: Mesh) -> Array:
    """Return the (n,) positive measure that belongs to each point of `mesh`."""
    weights = np.zeros(len(mesh.points))
    for piece, volumes in zip(mesh.pieces, mesh.piece_volumes, strict=True):
        measures = _shares(mesh.points, piece) * volumes[:, None]
        weights += np.bincount(piece.nodes.ravel(), measures.ravel(), len(weights))
    return weights


def _shares(points: Array, piece: Group) -> Array:
    """Return the share of each node in its cell, as (n, nodes) or (1, nodes)."""
    kind = piece.kind
    if kind.is_affine:
        return np.full((1, kind.nodes), 1 / kind.nodes)
    reference, claims = _claims(kind)
    shares = np.empty(piece.nodes.shape)

    def fill(rows: slice) -> None:
        measures = map_reference(points, kind, piece.nodes[rows], reference)[1] @ claims
        shares[rows] = measures / measures.sum(axis=1, keepdims=True)

    for_ranges(fill, len(shares), claims.size)
    return shares


@functools.cache
def _claims(kind: CellType) -> tuple[Array, Array]:
    """Return (q, dim) quadrature points, and how their weights are divided among the nodes.

    Shape functions of higher order go negative. Maximum-entropy coordinates do not, and they too
    reproduce the first-order functions, which is what makes the rule second order.
    """
    reference, weights = reference_rule(kind.family, kind.linear.jacobian_degree + kind.order)
    hats = kind.linear.shape(reference)
    if kind.order == 1:
        return reference, weights[:, None] * hats
    gaps = kind.linear.shape(kind.reference) - hats[:, None]
    logits = np.zeros((len(weights), kind.nodes, 1))
    for _ in range(_NEWTON_STEPS):
        claims = np.exp(logits)
        claims /= claims.sum(axis=1, keepdims=True)
        step = np.linalg.pinv(gaps.mT @ (claims * gaps), rcond=1e-12) @ (gaps.mT @ claims)
        logits -= gaps @ step
    return reference, weights[:, None] * claims[..., 0]
