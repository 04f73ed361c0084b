"""Looks between the Gauss points, for features that all the rules miss alike."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.polynomial import legendre

from ..mesh import CellType, Mesh, Rule, map_rule
from ..partitions import Partition
from ..runtime.arrays import Array
from .defects import Factors, disagreement
from .regions import collapsed
from .trials import Trial

_SCAN_POINTS = {1: 1 << 12, 2: 1 << 15, 3: 1 << 17}
_MOST_PER_AXIS = 192
_BATCH = 1 << 16
_INSET = 1e-5  # of a cell, so that data may jump or be singular on its boundary
# The scan may touch only the tail of a feature that the rules miss, and is itself inexact.
_TAIL_MARGIN, _MARGIN = 1000, 3


def overlooked(fine: Trial, coarse: Trial, queries: Array) -> Array:
    """Return each cell's part of the error that a dense scan finds in `fine`, as a share of mass.

    Where `fine` is farther from the scan than from `coarse`, their agreement means nothing, and
    the excess counts with a margin. The rest adds up as independent errors do.
    """
    mesh = fine.mesh
    factors = Factors(fine, queries, 4, stationary=False)

    def integrals(rule: Partition, cells: Array) -> list[Array]:
        return factors.integrals(rule, cells, fine.sketch(rule.tags, cells))

    upper, lower = (integrals(trial.part, trial.cells) for trial in (fine, coarse))
    if not upper:
        return np.zeros(len(mesh.volumes))
    shares = np.maximum(mesh.volumes / mesh.volumes.sum(), 1 / len(mesh.volumes))
    # Rounded to few sizes, so that few rules are built.
    sizes = np.rint(2 ** (np.rint(4 * np.log2(_SCAN_POINTS[mesh.dim] * shares) / mesh.dim) / 4))
    least = fine.degree // 2 + 3
    per_axis = np.clip(sizes, least, _MOST_PER_AXIS).astype(int)
    batches = (integrals(*batch) for batch in _batches(mesh, per_axis))
    dense = functools.reduce(lambda a, b: list(map(np.add, a, b)), batches)

    found, expected = disagreement(dense, upper), disagreement(upper, lower)
    blind = (found > 10 * expected + 1e-13) & (per_axis >= 2 * least)
    excess = np.maximum(found - expected, 0) * np.where(blind, _TAIL_MARGIN, _MARGIN)
    scatter = found**2 / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-300)
    return (excess + scatter).sum(axis=0)


def _batches(mesh: Mesh, per_axis: Array) -> Iterator[tuple[Partition, Array]]:
    """Yield parts of a rule with `per_axis` points along each cell, and each point's cell."""
    for (kind, nodes, cells), volumes in zip(mesh.pieces, mesh.piece_volumes, strict=True):
        for size in np.unique(per_axis[cells]).tolist():
            closed = _closed_rule(kind.linear, size)
            alike = np.flatnonzero(per_axis[cells] == size)
            step = _BATCH // len(closed.weights) + 1
            for rows in np.split(alike, range(step, len(alike), step)):
                points, weights = map_rule(mesh.points, kind, nodes[rows], volumes[rows], closed)
                rule = Partition(points.reshape(weights.size, -1), weights.ravel())
                yield rule, np.repeat(cells[rows], len(closed.weights))


@functools.lru_cache(64)
def _closed_rule(kind: CellType, size: int) -> Rule:
    """Return a Lobatto product rule. Gauss points never see a kink that runs close to a facet."""
    from scipy.special import roots_jacobi

    line = np.array([2 * _INSET - 1, *roots_jacobi(size - 2, 1, 1)[0], 1 - 2 * _INSET])
    shares = np.linalg.solve(legendre.legvander(line, size - 1).T, np.eye(size)[0])
    indices = np.indices([size] * kind.dim).reshape(kind.dim, -1).T
    points, jacobians = collapsed(kind, (line[indices] + 1) / 2)
    return Rule(points, shares[indices].prod(axis=1) * jacobians)
