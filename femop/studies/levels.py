"""The meshes of a study: uniform refinements of one, or the user's own."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..mesh import Mesh, require_mesh
from ..neural import size_of
from ..runtime.arrays import as_count

_DEFAULT_LEVELS = 4
# Meshes of one curved domain differ a little. Beyond this share they are different domains.
_DOMAIN_SLACK = 0.2


class Levels:
    """Meshes from coarse to fine. Refinements are made on demand, also beyond the last level."""

    def __init__(self, mesh: Mesh | Sequence[Mesh], count: int | None) -> None:
        given: Any = mesh if isinstance(mesh, list | tuple) else [mesh]
        self._meshes: list[Mesh] = list(given)
        for each in self._meshes:
            require_mesh(each)
        self.given = len(self._meshes)
        if isinstance(mesh, Mesh):
            self.count = as_count(_DEFAULT_LEVELS if count is None else count, "levels", 2)
        else:
            self.count = as_count(self.given, "the number of meshes", 2)
            if count not in (None, self.count):
                raise ValueError(f"levels is {count}, but {self.count} meshes were given")
            _check_sequence(self._meshes)

    def __getitem__(self, level: int) -> Mesh:
        while len(self._meshes) <= level:
            self._meshes.append(self._meshes[-1].refined())
        return self._meshes[level]

    def cells(self, level: int) -> float:
        """Return about how many cells the level has, without making it."""
        nearest, halvings = self._nearest(level)
        return len(nearest.volumes) * 2.0 ** (nearest.dim * halvings)

    def h(self, level: int) -> float:
        """Return about the largest cell diameter of the level, without making it."""
        nearest, halvings = self._nearest(level)
        return nearest.h / 2.0**halvings

    def _nearest(self, level: int) -> tuple[Mesh, int]:
        made = min(level, len(self._meshes) - 1)
        return self._meshes[made], min(level - made, 100)  # enough for any refusal, and finite

    @property
    def first_on_final_domain(self) -> int:
        """The coarsest level from which on all meshes have the same measure."""
        measures = np.array([each.volumes.sum() for each in self._meshes[: self.given]])
        differing = np.flatnonzero(np.abs(measures / measures[-1] - 1) > 1e-10)
        return int(differing.max(initial=-1)) + 1


def _check_sequence(meshes: list[Mesh]) -> None:
    for level, (coarse, fine) in enumerate(itertools.pairwise(meshes)):
        pair = f"meshes {level} and {level + 1}"
        dims = [f"{each.dim}D cells in {each.points.shape[1]}D space" for each in (coarse, fine)]
        if dims[0] != dims[1]:
            raise ValueError(f"{pair} must cover one domain, but have {dims[0]} and {dims[1]}")
        measures = coarse.volumes.sum(), fine.volumes.sum()
        if max(measures) > (1 + 3 * _DOMAIN_SLACK) * min(measures):
            raise ValueError(
                f"{pair} must cover one domain, but have measures "
                f"{measures[0]:.6g} and {measures[1]:.6g}"
            )
        boxes = [np.array([each.points.min(0), each.points.max(0)]) for each in (coarse, fine)]
        if np.abs(boxes[0] - boxes[1]).max() > _DOMAIN_SLACK * size_of(fine):
            raise ValueError(
                f"{pair} must cover one domain, but span {boxes[0].tolist()} and "
                f"{boxes[1].tolist()}"
            )
        if fine.h > 0.99 * coarse.h:
            raise ValueError(
                f"the meshes must go from coarse to fine, but {pair} have largest cell diameters "
                f"{coarse.h:.4g} and {fine.h:.4g}"
            )
