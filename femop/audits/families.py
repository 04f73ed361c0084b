"""Families of partitions of one domain, each with its own density of points.

A mesh's own refinements would not do: in 3D they outgrow any budget within two steps, and a fine
mesh has no coarse levels. So the domain is filled with grains, and each family halves the heap
again and again. A cell is a heap, its weight the heap's measure, its tag the centre of mass.
All families share the grains, so a right model has the same limit on all of them.
"""

import weakref
from collections.abc import Iterator

import numpy as np

from ..mesh import Mesh
from ..neural import size_of
from ..partitions import Partition
from ..runtime.arrays import Array
from ..runtime.threads import run_in_order
from .grains import grains

Families = dict[str, list[Partition]]

FEWEST_CELLS = 32
_MOST_LEVELS = 5
_GRAINS_PER_CELL = 8
_CONTRAST = 6.0  # of the highest density to the lowest
_BANDS = 3.0  # along the longest side of the domain

# A test suite audits many models on one mesh.
_LATEST: weakref.WeakKeyDictionary[Mesh, tuple[tuple[int, int], Families]] = (
    weakref.WeakKeyDictionary()
)


def halvings_per_level(dim: int) -> int:
    """Return how often each cell is halved from one level to the next."""
    return max(dim, 2)


def families_of(mesh: Mesh, max_cells: int, seed: int) -> Families:
    """Return each family's partitions, from coarse to fine, of at most `max_cells` cells."""
    latest = _LATEST.get(mesh)
    if latest is None or latest[0] != (max_cells, seed):
        latest = _LATEST[mesh] = (max_cells, seed), _build(mesh, max_cells, seed)
    return latest[1]


def _build(mesh: Mesh, max_cells: int, seed: int) -> Families:
    deepest = max_cells.bit_length() - 1
    depths = range(deepest, FEWEST_CELLS.bit_length() - 2, -halvings_per_level(mesh.dim))
    generator = np.random.default_rng([seed, 1])
    heap = grains(mesh, _GRAINS_PER_CELL << deepest, generator)
    unit = (heap.tags - heap.tags[0]) / size_of(mesh)

    def family(density: Array) -> list[Partition]:
        levels = enumerate(_halvings(unit, heap.weights * density, deepest))
        wanted = depths[:_MOST_LEVELS]
        return [_cells(mesh, heap, *heaps) for depth, heaps in levels if depth in wanted]

    densities, built = _densities(unit, generator), list[list[Partition]]()
    run_in_order(family, list(densities.values()), built.append)
    return dict(zip(densities, built, strict=True))


def _densities(points: Array, generator: np.random.Generator) -> dict[str, Array]:
    """A wide kernel feels a slow change of density, and a narrow one only a quick change."""
    # Drawn in proportion to the domain's own spread, a direction never lies across a thin side.
    directions = np.atleast_2d(np.cov(points.T)) @ generator.standard_normal((points.shape[1], 2))
    along, across = (points @ (directions / np.linalg.norm(directions, axis=0))).T
    waves = np.sin(2 * np.pi * (_BANDS * across + generator.random()))
    return {
        "uniform": np.ones(len(points)),
        "graded": _CONTRAST ** (along / np.ptp(along)),
        "banded": _CONTRAST ** (waves / 2),
    }


def _halvings(points: Array, masses: Array, depth: int) -> Iterator[tuple[Array, Array]]:
    """Cut every heap across its longest axis into equal masses, `depth` times over.

    Yields the order of the grains and the start of each heap, before and after each cut.
    """
    order, starts = np.arange(len(points)), np.zeros(1, np.int64)
    axes, masses = np.ascontiguousarray(points.T), masses / masses.mean()
    yield order, starts
    for _ in range(depth):
        sizes = np.diff(starts, append=len(order))
        offsets = axes - np.repeat(np.add.reduceat(axes, starts, axis=1) / sizes, sizes, axis=1)
        inertia = np.zeros((len(starts), len(axes), len(axes)))
        for i, j in zip(*np.tril_indices(len(axes)), strict=True):
            inertia[:, i, j] = np.add.reduceat(offsets[i] * offsets[j], starts)
        longest = np.linalg.eigh(inertia)[1][:, :, -1]
        heights = np.einsum("dn,dn->n", offsets, np.repeat(longest.T, sizes, axis=1))
        # Heights lie within ±2, so one sort orders the heaps and the grains in each.
        moves = np.argsort(heights + np.repeat(4.0 * np.arange(len(starts)), sizes))
        order, axes, masses = order[moves], axes.take(moves, axis=1), masses[moves]
        totals = np.cumsum(masses)
        middles = totals[starts + sizes - 1] - np.add.reduceat(masses, starts) / 2
        cuts = np.searchsorted(totals - masses / 2, middles)
        starts = np.union1d(starts, cuts[cuts < len(order)])
        yield order, starts


def _cells(mesh: Mesh, heap: Partition, order: Array, starts: Array) -> Partition:
    """Return the heaps as a partition, shuffled so that no model can lean on their order."""
    points, weights = heap.tags[order], heap.weights[order]
    measures = np.add.reduceat(weights, starts)
    moments = np.add.reduceat((points - points[0]) * weights[:, None], starts)
    tags = points[0] + moments / measures[:, None]
    # Around a hole or on a curved surface, a centre misses the domain.
    if (outside := mesh.locate(tags) < 0).any():
        tags[outside] = mesh.locator.nearest(tags[outside])
    shuffle = np.random.default_rng(order[:4]).permutation(len(tags))
    return Partition(tags[shuffle], measures[shuffle])
