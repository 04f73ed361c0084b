"""Seeded random operators on random meshes, and references for them."""

from typing import Any, NamedTuple

import numpy as np
import shapes

import femop
from femop.studies import smooth_inputs

FAMILIES = {"smooth": 1e-6, "relu": 1e-3, "wendland": 1e-3}
_SAMPLES = {2: ("lshape", "lshape_graded", "square", "plate"), 3: ("cube", "fichera")}
_TYPES = {
    2: ("triangle", "triangle6", "quad", "quad9"),
    3: ("tetra", "tetra10", "hexahedron", "wedge"),
}


class Case(NamedTuple):
    family: str
    request: float
    G: Any
    a: Any
    mesh: Any


def random_case(seed):
    """Six seeds in a row cover each family in 2D and 3D."""
    random = np.random.default_rng(seed)
    family, dim = list(FAMILIES)[seed % 3], 2 + seed // 3 % 2
    if random.random() < 0.5:
        mesh = femop.sample_mesh(str(random.choice(_SAMPLES[dim])))
    else:
        divisions = int(random.integers(2, 7 if dim == 2 else 4))
        mesh = shapes.box(str(random.choice(_TYPES[dim])), divisions, random.uniform(0, 0.1))
    stretch = (np.eye(dim) + random.uniform(-0.2, 0.2, (dim, dim))) * 10 ** random.uniform(-1, 1)
    mesh = femop.Mesh(mesh.points @ stretch + random.normal(0, 3, dim), mesh.cells)
    G = femop.random_operator(
        mesh,
        seed=seed,
        layers=int(random.integers(1, 4)),
        channels=int(random.integers(2, 6)),
        activation="relu" if family == "relu" else str(random.choice(["tanh", "gelu", "sin"])),
        kernel="wendland" if family == "wendland" else "gaussian",
    )
    return Case(family, FAMILIES[family], G, smooth_inputs(mesh, 1, seed=seed)[0], mesh)


def queries(mesh, seed):
    """Nodes, and random points that the estimate has not seen."""
    draws = range(1 + 1000 // len(mesh.volumes))
    inner = [femop.partition(mesh, "random", seed=10_000 * seed + k).tags for k in draws]
    return np.concatenate([mesh.points, *inner])


def distance(values, exact):
    return float(np.linalg.norm(values - exact, axis=-1).max())


def reference(case, u, points):
    """Return values from a better rule than that of `u`, and their distance from a second one.

    Both are summed by G itself, with odd degrees, which the adaptive search never uses.
    """
    mesh, degree = u.partition.mesh, u.partition.degree
    if case.family != "smooth" and mesh.dim == 2:
        rules = [(mesh.refined(), degree + 1), (mesh.refined(), degree + 5)]
    else:
        rules = [(mesh, degree + 3), (mesh, degree + 5)]
    tol = 0.0 if case.family == "wendland" else 1e-4 * case.request
    second, best = (
        case.G(case.a, femop.partition(cells, degree=d), tol=tol)(points) for cells, d in rules
    )
    return best, distance(second, best)
