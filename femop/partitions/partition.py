"""The Partition class, and the function that makes one from a mesh."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..mesh import Mesh, require_mesh
from ..runtime.arrays import Array, as_count, as_numbers, as_points, frozen
from .fill import fill_distance
from .gauss import gauss_points
from .tags import corner_tags, random_tags
from .vertices import vertex_weights

RULES = ("centroid", "vertex", "corner", "random", "nested", "gauss")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Partition:
    """(n, d) tags and their (n,) positive weights. Immutable.

    `Partition(tags, weights)` takes bare points; `partition(mesh)` also fills in the rest.

    Attributes:
        mesh: the mesh that was partitioned, or None.
        rule: how the tags were chosen, or None.
        degree: the degree of a Gauss rule, or None.
        cells: (n,) each tag's cell, ascending; None for vertex tags and bare points.
    """

    tags: Array
    weights: Array
    mesh: Mesh | None = None
    rule: str | None = None
    degree: int | None = None
    cells: Array | None = None

    def __init__(self, tags: ArrayLike, weights: ArrayLike) -> None:
        tags, weights = as_points(tags, "tags"), as_numbers(weights, "weights")
        if not len(tags):
            raise ValueError("a partition needs at least one tag")
        if weights.shape != (len(tags),):
            raise ValueError(
                f"weights must have shape ({len(tags)},), one for each tag, not {weights.shape}"
            )
        if weights.dtype.kind == "c":
            raise ValueError(f"weights must be real, but have dtype {weights.dtype}")
        if len(bad := np.flatnonzero(weights <= 0)):
            raise ValueError(
                f"weights must be positive, but {len(bad)} of {len(tags)} are not: "
                f"weight {bad[0]} is {weights[bad[0]]}"
            )
        vars(self).update(tags=frozen(tags), weights=frozen(weights.astype(float, copy=False)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def __repr__(self) -> str:
        count, dim = self.tags.shape
        rule = f"{self.rule} " if self.rule else ""
        return f"<Partition: {count:,} {rule}tags in {dim}D, measure {self.weights.sum():.6g}>"

    def fill_distance(self, points: ArrayLike | None = None) -> float:
        """Return the farthest that a point of the domain lies from its nearest tag.

        On a mesh the domain is searched, and the result is at most 1% too small. Bare tags have
        no domain, so pass (m, d) `points` that stand for it.
        """
        if points is not None:
            return fill_distance(self.tags, as_points(points, dim=self.tags.shape[1]))
        if self.mesh is None:
            raise ValueError("bare tags have no domain: pass points that cover it")
        return fill_distance(self.tags, self.mesh)


def partition(
    mesh: Mesh, tags: str = "centroid", *, degree: int | None = None, seed: int = 0
) -> Partition:
    """Return tags on `mesh`, with positive weights that sum to its measure.

    Args:
        tags: "centroid", "vertex" (the tags are `mesh.points`), "corner", "random", or "nested"
            (a refined mesh keeps the tags of the mesh that it came from).
        degree: asks for Gauss points that are exact on polynomials of this degree.
        seed: fixes the random tags.
    """
    require_mesh(mesh)
    if not isinstance(tags, str) or tags not in RULES:
        raise ValueError(f"tags must be one of {', '.join(RULES)}, not {tags!r}")
    seed = as_count(seed, "seed")
    cells: Array | None
    if degree is not None or tags == "gauss":
        if tags not in ("centroid", "gauss"):
            raise ValueError(f"a degree asks for Gauss points, so it cannot go with {tags} tags")
        tags, degree = "gauss", as_count(degree, "degree")
        points, weights, cells = gauss_points(mesh, degree)
    elif tags == "vertex":
        points, weights, cells = mesh.points, vertex_weights(mesh), None
    else:
        weights, cells = mesh.volumes, np.arange(len(mesh.volumes))
        if tags == "random":
            points = random_tags(mesh, seed)
        elif tags == "corner":
            points = corner_tags(mesh)
        else:
            points = mesh.nested_points if tags == "nested" else mesh.centroids
    part = Partition.__new__(Partition)
    part.__setstate__(
        {
            "tags": points,
            "weights": weights,
            "mesh": mesh,
            "rule": tags,
            "degree": degree,
            "cells": cells,
        }
    )
    return part
