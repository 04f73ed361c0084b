"""Gauss points on every cell of a mesh."""

import numpy as np

from ..mesh import CellType, Mesh, is_undistorted, joined, map_rule, reference_rule
from ..runtime.arrays import Array
from ..runtime.memory import require_memory

_HIGHEST_DEGREE = 200


def gauss_points(mesh: Mesh, degree: int) -> tuple[Array, Array, Array]:
    """Return the (n, d) points, their (n,) weights and their (n,) ascending cells."""
    if degree > _HIGHEST_DEGREE:
        raise ValueError(f"degree must be at most {_HIGHEST_DEGREE}, not {degree}")
    jobs = []
    for piece, volumes in zip(mesh.pieces, mesh.piece_volumes, strict=True):
        plain = is_undistorted(mesh.points, piece.kind, piece.nodes)
        for rows, extra in ((plain, 0), (~plain, extra_degree(piece.kind))):
            if rows.any():
                rule = reference_rule(piece.kind.family, degree + extra)
                jobs.append((piece.select(rows), volumes[rows], rule))
    count = sum(len(volumes) * len(rule.weights) for _, volumes, rule in jobs)
    require_memory(
        count * 24 * (mesh.points.shape[1] + 2),
        f"a partition of {count:,} Gauss points",
        "lower the degree, or use a coarser mesh",
    )
    parts = []
    for (kind, nodes, owners), volumes, rule in jobs:
        positions, shares = map_rule(mesh.points, kind, nodes, volumes, rule)
        owners = np.repeat(owners, len(rule.weights))
        parts.append((positions.reshape(len(owners), -1), shares.ravel(), owners))
    points, weights, cells = map(joined, zip(*parts, strict=True))
    listed = joined([piece.cells for piece, _, _ in jobs])
    if (listed[1:] >= listed[:-1]).all():
        return points, weights, cells
    order = np.argsort(cells, kind="stable")
    return points.take(order, axis=0), weights[order], cells[order]


def extra_degree(kind: CellType) -> int:
    """Return what a distorted cell adds: enough to stay exact as long as its edges are straight."""
    return max(kind.linear.jacobian_degree, 0 if kind.order == 1 else kind.order)
