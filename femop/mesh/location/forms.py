"""Tables about a cell type, in the form that the search needs."""

import functools
import itertools
import math

import numpy as np

from ...runtime.arrays import Array
from ..cells import CellType

_choose = np.vectorize(math.comb)


@functools.cache
def outline(kind: CellType) -> tuple[Array, Array, Array]:
    """Describe the reference cell, which is a product of simplices, in three coordinates.

    Returns the walls as rows (a, b) with a·ξ + b ≥ 0 inside; each face, the whole cell first, as
    an origin and three edges; and each face's dimension and bit mask of the walls that it is in.
    """
    walls: list[Array] = []
    choices = []
    for axes in np.split(np.eye(kind.dim, 4), range(kind.simplex_axes, kind.dim)):
        walls += [*axes, np.eye(4)[3] - axes.sum(axis=0)]
        corners = [np.zeros(3), *axes[:, :3]]
        sizes = range(len(corners), 0, -1)
        choices.append([face for n in sizes for face in itertools.combinations(corners, n)])
    planes = np.array(walls)
    faces, facts = [], []
    for parts in itertools.product(*choices):
        origin = np.sum([part[0] for part in parts], axis=0)
        edges = [corner - part[0] for part in parts for corner in part[1:]]
        inner = origin + sum(edges) / 4
        touched = np.flatnonzero(planes[:, :3] @ inner + planes[:, 3] == 0)
        faces.append([origin, *edges, *np.zeros((3 - len(edges), 3))])
        facts.append([len(edges), np.sum(1 << touched)])
    return planes, np.array(faces), np.array(facts, np.int64)


@functools.cache
def centred_basis(kind: CellType) -> tuple[Array, Array, Array]:
    """Return the shape functions as polynomials in ξ - ½, which cancel less than those in ξ.

    That is (terms, 3) exponents and (nodes, terms) coefficients. Last come the starting points of
    a search: one near each node, then the centre.
    """
    old, new = kind.exponents[:, None], kind.exponents[None]
    shift = np.prod(_choose(old, new) * 0.5 ** (old - new), axis=-1)
    starts = np.vstack([0.8 * kind.reference + 0.2 * kind.centre, kind.centre])
    exponents = np.zeros((len(shift), 3), np.int64)
    exponents[:, : kind.dim] = kind.exponents
    return exponents, np.ascontiguousarray(kind.coefficients.T @ shift), starts


@functools.cache
def control_weights(kind: CellType) -> Array:
    """Return the (k, nodes) map to Bézier control points, whose hull holds a curved cell.

    A simplex is treated as a collapsed cube.
    """
    degree = int(max(kind.exponents.max(), kind.exponents[:, : kind.simplex_axes].sum(1).max()))
    steps = np.arange(degree + 1)
    t = steps[:, None] / degree
    bernstein = _choose(degree, steps) * t**steps * (1 - t) ** (degree - steps)
    grid = np.array(list(itertools.product(t[:, 0], repeat=kind.dim)))
    for axis in range(1, kind.simplex_axes):
        grid[:, :axis] *= 1 - grid[:, axis : axis + 1]
    return functools.reduce(np.kron, [np.linalg.inv(bernstein)] * kind.dim) @ kind.shape(grid)
