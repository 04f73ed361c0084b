"""Estimates the error of a Gauss rule from the two rules below it, on the same mesh."""

from dataclasses import dataclass

import numpy as np

from ..mesh import Mesh
from ..runtime.arrays import Array
from ..studies.probes import gauge_for
from .defects import Factors, disagreement
from .trials import Trial, sup_norm

_TAG_QUERIES = 64
_ROUNDING = 32 * float(np.finfo(float).eps)
_SUM_PEAK = 20  # a fast sum's largest error, over its root mean square


@dataclass(frozen=True)
class Comparison:
    """What three rules of rising degree say about the last of them."""

    error: float
    rate: float  # the factor by which the last rise in degree cut the error
    size: float  # of the output
    rounding: float  # the part of `error` that no refinement removes
    queries: Array


def compare(trials: list[Trial], queries: Array, sensitivity: float) -> Comparison:
    """Compare three trials at `queries`. `sensitivity` turns a sum's error into the output's."""
    low, middle, high = (trial.field(queries) for trial in trials)
    near, far, size = sup_norm(high - middle), sup_norm(high - low), sup_norm(high)
    rounding = _ROUNDING * (size + sensitivity)
    # Errors of opposite sign can make two outputs agree by chance, but not every cell's integrals.
    factors = Factors(trials[2], queries, 4, stationary=False)
    first, second, third = map(factors.of, trials)
    local_near, local_far = (disagreement(third, other).sum() for other in (second, first))
    rate = max(near / (far + rounding or 1.0), local_near / (local_far + _ROUNDING))
    # At a slow rate the best rule is little better than the others, so the widest gap counts.
    quadrature = max(2 * near, min(2.0, 8 * rate) * far)
    sums = _SUM_PEAK * trials[2].tol * sensitivity
    return Comparison(quadrature + sums + rounding, rate, size, rounding, queries)


def queries_on(mesh: Mesh, at: Mesh | Array | None, seed: int) -> Array:
    """Return the points at which the sup norm is taken, while `mesh` is the one integrated over."""
    points = gauge_for(at, mesh, "sup", seed).points
    if at is not None or 2 * len(mesh.volumes) < len(points):
        return points
    return np.concatenate([points, mesh.centroids])  # the error can vary from cell to cell


def with_tags(queries: Array, trial: Trial, whole_domain: bool) -> Array:
    """Return `queries` and some tags among them.

    A kernel that is narrower than the gaps between tags gives nearly zero by every rule, except
    at a rule's own tags.
    """
    tags = trial.part.tags
    if whole_domain:
        chosen = np.random.default_rng(len(tags)).integers(len(tags), size=_TAG_QUERIES)
    elif queries.shape[1] == tags.shape[1]:
        from scipy.spatial import KDTree

        distances, nearest = KDTree(tags, balanced_tree=False).query(queries)
        chosen = np.unique(nearest[distances < trial.mesh.diameters[trial.cells[nearest]]])
    else:
        return queries
    return np.concatenate([queries, tags[chosen]])
