"""Finds the cells in which a rule integrates badly.

An integrand is a kernel times a hidden field, and a rule is good in a cell where it integrates
both factors well. Each is measured as a share of its own mass, so units do not matter.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..integrals import IntegralOperator
from ..kernels import Kernel, as_kernel
from ..kernels.expansion import Expansion
from ..kernels.mlp_network import Network
from ..partitions import Partition
from ..runtime.arrays import Array
from .trials import Trial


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
    return np.array(
        [
            np.abs(a - b).sum(axis=1) / (max(np.abs(a).sum(), np.abs(b).sum()) or 1.0)
            for a, b in zip(first, second, strict=True)
        ]
    ).reshape(len(first), -1 if first else 0)


def worst_cells(defects: Array, share: float) -> Array:
    """Return the fewest cells that hold `share` of the sum of the (cells,) `defects`."""
    order = np.argsort(-defects)
    totals = np.cumsum(defects[order])
    return order[: np.searchsorted(totals, share * totals[-1]) + 1]
