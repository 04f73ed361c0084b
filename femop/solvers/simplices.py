"""A basis restated as polynomials on simplices, which are all that overlaps are found for."""

import itertools
from typing import NamedTuple

import numpy as np

from ..integrals.cut_terms import is_simplicial, monomials
from ..mesh import Mesh, find_reference
from ..runtime.arrays import Array
from .spaces import Space

_HALVES = [[0, 1, 2], [0, 2, 3]]


class Simplices(NamedTuple):
    """Simplices, with the unknowns of the cells that they are parts of."""

    mesh: Mesh
    dofs: Array  # (simplices, functions, components)
    coefficients: Array  # (simplices, functions, monomials), in barycentric coordinates
    degree: int


def has_simplices(mesh: Mesh) -> bool:
    """Whether `simplices_of` takes a basis on this mesh."""
    return is_simplicial(mesh) or mesh.groups[0].kind.name == "quad"


def simplices_of(space: Space) -> Simplices:
    """Return the cells of `space`, with each quadrilateral as two triangles.

    Interpolation there is exact on parallelograms, and elsewhere keeps continuity and linear
    functions.
    """
    mesh, (kind, nodes, _) = space.mesh, space.mesh.groups[0]
    if not has_simplices(mesh):
        raise ValueError(
            "nonlocal diffusion needs a mesh of first-order lines, triangles, quadrilaterals or "
            f"tetrahedra, not {mesh!r}"
        )
    degree = space.degree * (1 if kind.is_affine else 2)
    lattice = _lattice(mesh.dim, degree)
    fit = np.linalg.inv(monomials(lattice.T, degree))
    if kind.is_affine:
        shared = space.shapes(lattice[:, 1:]).T @ fit
        return Simplices(
            mesh, space.dofs, np.broadcast_to(shared, (len(nodes), *shared.shape)), degree
        )
    triangles = nodes[:, _HALVES].reshape(-1, 3)
    points = (lattice @ mesh.points[triangles]).reshape(-1, 2)
    reference, _ = find_reference(mesh.points, kind, nodes.repeat(2 * len(lattice), axis=0), points)
    values = space.shapes(reference).reshape(len(triangles), len(lattice), -1)
    halves = Mesh(mesh.points, {"triangle": triangles})
    return Simplices(halves, space.dofs.repeat(2, axis=0), values.mT @ fit, degree)


def _lattice(dim: int, degree: int) -> Array:
    """Return the (n, dim + 1) barycentric coordinates of the Lagrange points."""
    if not degree:
        return np.full((1, dim + 1), 1 / (dim + 1))
    return np.mean(list(itertools.combinations_with_replacement(np.eye(dim + 1), degree)), axis=1)
