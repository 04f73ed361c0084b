"""Meshes of any size on which femop was not tuned, and the form that a case takes."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import skfem

import femop


class Race(NamedTuple):
    """One job, done by femop and by a baseline that may do only a `share` of it.

    With `agree`, the baseline's result must match the start of femop's to that relative error.
    """

    ours: Callable[[], Any]
    baseline: Callable[[], Any]
    share: float = 1.0
    agree: float | None = None
    start: Callable[[], Any] = lambda: None  # the part of the baseline that is not scaled up


class Case(NamedTuple):
    label: str
    scene: Callable[[int], femop.Mesh]
    baseline: str
    race: Callable[[femop.Mesh], Race]


CASES: dict[str, Case] = {}


def case(label, scene, baseline="NumPy"):
    def register(race):
        CASES[race.__name__] = Case(label, scene, baseline, race)
        return race

    return register


def fresh(mesh):
    """Return the mesh without anything that earlier calls have computed."""
    return copy.copy(mesh)


def wave(points):
    return np.cos(3 * points[:, 0]) + points[:, 1]


def _shaken_grid(kind, dim, boxes):
    divisions = round(boxes ** (1 / dim))
    grid = kind.init_tensor(*[np.linspace(0, 1, divisions + 1)] * dim)
    points = grid.p.T
    shake = np.random.default_rng(7).uniform(-0.15, 0.15, points.shape) / divisions
    return points + shake * (points % 1 > 0), grid.t.T


def graded(cells):
    """Triangles in the unit square that shrink toward one corner."""
    points, triangles = _shaken_grid(skfem.MeshTri, 2, cells / 2)
    return femop.Mesh(points * np.sqrt(points.max(axis=1, keepdims=True)), {"triangle": triangles})


def mixed(cells):
    """A square of quadrilaterals, of which every third is split into triangles."""
    points, quads = _shaken_grid(skfem.MeshQuad, 2, 0.75 * cells)
    split = np.arange(len(quads)) % 3 == 0
    triangles = quads[split][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return femop.Mesh(points, [("triangle", triangles), ("quad", quads[~split])])


def surface(cells):
    """Triangles on a saddle."""
    points, triangles = _shaken_grid(skfem.MeshTri, 2, cells / 2)
    heights = (points[:, 0] - 0.5) ** 2 - (points[:, 1] - 0.5) ** 2
    return femop.Mesh(np.column_stack([points, heights]), {"triangle": triangles})


def solid(cells):
    """Tetrahedra in a tapered block, with half of them as a region."""
    points, tetrahedra = _shaken_grid(skfem.MeshTet, 3, cells / 6)
    points[:, :2] *= 1 - 0.5 * points[:, 2:]
    half = points[tetrahedra[:, 0], 2] < 0.5
    return femop.Mesh(points, {"tetra": tetrahedra}, regions={"half": half})
