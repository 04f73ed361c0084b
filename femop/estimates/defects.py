"""Finds the cells in which a rule integrates badly.

An integrand is a kernel times a hidden field, and a rule is good in a cell where it integrates
both factors well. Each is measured as a share of its own mass, so units do not matter.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from ..integrals import IntegralOperator
from ..kernels import Kernel, as_kernel
from ..kernels.expansion import Expansion
from ..kernels.mlp_network import Network
from ..mesh import Mesh, map_reference, reference_rule
from ..partitions import Partition
from ..runtime.arrays import Array
from .trials import Trial

SCAN_POINTS = {1: 1 << 13, 2: 1 << 15, 3: 1 << 17}
_MOST_PER_AXIS = 256


class Factors:
    """The cell integrals of the hidden fields, and of each kernel as a function of its source."""

    def __init__(self, trial: Trial, queries: Array, count: int, *, stationary: bool) -> None:
        """Look at each kernel from `count` targets; at a function of x - y only if `stationary`."""
        random = np.random.default_rng(len(trial.cells))
        tags, layers = trial.part.tags, trial.operator.layers
        self._cell_count = len(trial.mesh.volumes)
        self._integrated = [t for t, layer in enumerate(layers) if layer.kernel is not None]
        self._views = []
        for t in self._integrated:
            kernel = as_kernel(layers[t].kernel)
            targets = queries if t == self._integrated[-1] else tags
            expansion = kernel.expansion(targets.shape[1], tags.shape[1])
            if _has_values(kernel, expansion) and (stationary or not expansion.stationary):
                targets = targets[random.choice(len(targets), min(count, len(targets)), False)]
                mixture = random.standard_normal(len(targets) * (expansion.shape or (1,))[0])
                self._views.append((kernel, targets, mixture))

    def of(self, trial: Trial) -> list[Array]:
        """Return each factor's (cells, k) integrals by the rule of `trial`."""
        return self.integrals(trial.part, trial.cells, trial.hidden)

    def integrals(self, rule: Partition, cells: Array, hidden: Sequence[Array]) -> list[Array]:
        """Return each factor's (cells, k) integrals, given the hidden fields at the rule's tags."""
        count = len(cells)
        summing = sparse.csc_array(
            (rule.weights, cells, np.arange(count + 1)), (self._cell_count, count)
        )
        factors = [hidden[t].swapaxes(0, 1).reshape(count, -1) for t in self._integrated]
        unweighted = Partition(rule.tags, np.ones(count)) if self._views else rule
        for kernel, targets, mixture in self._views:
            operator = IntegralOperator(kernel, unweighted, at=targets)
            factors.append(operator.rmatvec(mixture).reshape(count, -1))
        return [summing @ factor for factor in factors]


def _has_values(kernel: Kernel, expansion: Expansion) -> bool:
    """Whether the kernel is a function of two points alone."""
    networks = [term.core for term in expansion.terms if isinstance(term.core, Network)]
    return not kernel.needs_input and all(n.linear and not n.ball.normalize for n in networks)


def disagreement(first: Sequence[Array], second: Sequence[Array]) -> Array:
    """Return the (factors, cells) distances between two rules' integrals, as shares of the mass."""
    return _shares([_sizes(a - b) for a, b in zip(first, second, strict=True)], first, second)


def overlooked(fine: Trial, coarse: Trial, queries: Array) -> Array:
    """Return, per cell, the share of mass that both rules miss and a dense scan finds.

    Where `fine` is farther from the scan than from `coarse`, their agreement means nothing.
    Cells in which `fine` is about as dense as the scan count as seen.
    """
    mesh = fine.mesh
    wanted = SCAN_POINTS[mesh.dim] * mesh.volumes / mesh.volumes.sum()
    scanned = wanted > 2 * np.bincount(fine.cells)
    if not scanned.any():
        return np.zeros(len(wanted))
    points, weights, owners = map(np.concatenate, zip(*_scan(mesh, wanted, scanned), strict=True))
    factors = Factors(fine, queries, 4, stationary=False)
    dense, upper, lower = (
        factors.integrals(rule, cells, fine.sketch(rule.tags, cells))
        for rule, cells in (
            (Partition(points, weights), owners),
            (fine.part, fine.cells),
            (coarse.part, coarse.cells),
        )
    )
    excess = [
        scanned * np.maximum(_sizes(a - b) - _sizes(b - c), 0)
        for a, b, c in zip(dense, upper, lower, strict=True)
    ]
    return _shares(excess, dense, upper).sum(axis=0)


def _scan(mesh: Mesh, wanted: Array, scanned: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield points, weights and cells of Gauss rules with about `wanted` points in each cell."""
    # Rounded up to few sizes, so that few rules are built.
    per_axis = np.ceil(2 ** (np.ceil(4 * np.log2(wanted) / mesh.dim) / 4)).astype(int)
    per_axis = np.minimum(per_axis, _MOST_PER_AXIS)
    for piece, volumes in zip(mesh.pieces, mesh.piece_volumes, strict=True):
        sizes = np.where(scanned, per_axis, 0)[piece.cells]
        for size in np.unique(sizes[sizes > 0]).tolist():
            rows = sizes == size
            rule = reference_rule(piece.kind.family, 2 * size + 1)
            points, weights = map_reference(mesh.points, piece.kind, piece.nodes[rows], rule.points)
            weights *= rule.weights
            weights *= (volumes[rows] / weights.sum(axis=1))[:, None]
            cells = np.repeat(piece.cells[rows], len(rule.weights))
            yield points.reshape(len(cells), -1), weights.ravel(), cells


def _sizes(integrals: Array) -> Array:
    return np.abs(integrals).sum(axis=1)


def _shares(defects: Sequence[Array], first: Sequence[Array], second: Sequence[Array]) -> Array:
    masses = [max(_sizes(a).sum(), _sizes(b).sum()) for a, b in zip(first, second, strict=True)]
    rows = [defect / (mass or 1.0) for defect, mass in zip(defects, masses, strict=True)]
    return np.array(rows)


def worst_cells(defects: Array, share: float) -> Array:
    """Return the fewest cells that hold `share` of the sum of the (cells,) `defects`."""
    order = np.argsort(-defects)
    totals = np.cumsum(defects[order])
    return order[: np.searchsorted(totals, share * totals[-1]) + 1]
