"""Chooses the degree of a Gauss rule from how much a kernel varies across the cells."""

import numpy as np

from ..kernels import KernelError
from ..kernels.expansion import Expansion
from ..mesh import Mesh, map_reference, reference_rule
from ..runtime.arrays import Array

_SAMPLED_CELLS = 5
_SAMPLED_SOURCES = 500
HIGHEST_DEGREE = {1: 40, 2: 20, 3: 11}
_LARGEST_ERROR = 3e-3
_CHEAP_POINTS = 30_000  # below this, a smaller error is worth a higher degree
_HOPELESS_ERROR = 5e-2


def resolving_degree(kernel: Expansion, mesh: Mesh, least: int) -> int:
    """Return a degree, from `least` up, that integrates a bounded kernel over pairs of cells.

    A cell with itself is the hardest pair. Its error is measured on a few cells, the largest
    among them, against all that the cell receives from the mesh.
    """
    index = int(np.argmax([volumes.sum() for volumes in mesh.piece_volumes]))
    (kind, nodes, cells), volumes = mesh.pieces[index], mesh.piece_volumes[index]
    sample = np.append(spread(volumes, _SAMPLED_CELLS), mesh.diameters[cells].argmax())

    def with_themselves(degree: int) -> Array:
        rule = reference_rule(kind.family, degree)
        points, densities = map_reference(mesh.points, kind, nodes[sample], rule.points)
        sums = [
            np.einsum("i,ij...,j", w, kernel.values(x, x), w).ravel()
            for x, w in zip(points, densities * rule.weights, strict=True)
        ]
        return np.array(sums) / volumes[sample, None]

    sources = spread(mesh.volumes, _SAMPLED_SOURCES)
    table = np.abs(kernel.values(mesh.centroids[cells[sample]], mesh.centroids[sources]))
    table[cells[sample, None] == sources] = 0
    received = table.mean(axis=1).reshape(len(sample), -1).max(axis=1) * mesh.volumes.sum()
    degree = least
    while True:
        coarse, fine = with_themselves(degree), with_themselves(degree + 4)
        sizes = np.maximum(received + np.abs(fine).max(axis=1), np.finfo(float).tiny)
        error = np.max(np.abs(coarse - fine).max(axis=1) / sizes)
        points = len(mesh.volumes) * len(reference_rule(kind.family, degree + 2).weights)
        # An error that is NaN comes from the kernel, and the sum will say where.
        if not error > _LARGEST_ERROR * min(points / _CHEAP_POINTS, 1) ** 2:
            return degree
        if degree + 2 > HIGHEST_DEGREE[mesh.dim]:
            break
        degree += 2
    if error > _HOPELESS_ERROR:
        raise KernelError(
            f"the kernel is too narrow for cells of up to {mesh.h:.3g} across: refine the mesh"
        )
    return degree


def spread(weights: Array, count: int) -> Array:
    """Return `count` ascending indices, each standing for an equal share of the weights."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])
