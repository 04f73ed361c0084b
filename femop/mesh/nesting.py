"""Hands one point of each cell down to the child that contains it."""

from collections.abc import Sequence

import numpy as np

from ..runtime.arrays import Array
from .blocks import Group
from .geometry import find_reference
from .rows import least_per_owner


def find_heirs(
    points: Array, pieces: Sequence[Group], diameters: Array, parents: Array, held: Array
) -> Array:
    """Return, for the (m, d) points `held` by the m parents, the child that contains each."""
    has_siblings = np.bincount(parents)[parents] > 1
    gaps = np.where(has_siblings, np.inf, 0)
    for piece in pieces:
        kind, nodes, cells = piece.select(has_siblings[piece.cells])
        if len(cells):
            np.minimum.at(gaps, cells, find_reference(points, kind, nodes, held[parents[cells]])[1])
    # The point often lies where children meet. Always taking the first would bias a sum.
    noise = 1e-9 * diameters + 4 * np.spacing(np.abs(points).max())
    lots = np.random.default_rng(len(parents)).random(len(parents))
    return least_per_owner(parents, np.where(gaps < noise, -lots, gaps), len(held))
