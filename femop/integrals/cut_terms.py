"""What integrals over parts of simplices are made of: corners, polynomials and kernel values."""

import itertools

import numpy as np

from ..kernels.cores import Core, TracedFunction
from ..kernels.expansion import Expansion, mixed
from ..kernels.expression import Evaluator
from ..mesh import Mesh
from ..runtime.arrays import Array


def is_simplicial(mesh: Mesh) -> bool:
    """Whether the cells are first-order simplices that fill their space."""
    affine = all(group.kind.is_affine for group in mesh.groups)
    return affine and mesh.dim == mesh.points.shape[1]


def simplex_nodes(mesh: Mesh, job: str) -> Array:
    """Return the (cells, d + 1) corners, or raise if `job` cannot be done on this mesh."""
    if not is_simplicial(mesh):
        raise ValueError(
            f"{job} can be integrated only on first-order lines in 1D, triangles in 2D or "
            f"tetrahedra in 3D, not on {mesh!r}"
        )
    return mesh.groups[0].nodes


def monomials(barycentric: Array, degree: int) -> Array:
    """Return a (terms, ...) basis of the polynomials, at (d + 1, ...) barycentric coordinates."""
    if degree == 1:
        return barycentric
    factors = itertools.combinations_with_replacement(range(len(barycentric)), degree)
    return np.array([barycentric[list(chosen)].prod(axis=0) for chosen in factors])


def batches(costs: Array, budget: float) -> list[slice]:
    """Return consecutive slices that cover `costs`, each of about `budget` or of one item."""
    starts = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // budget, prepend=-1))
    return [slice(a, b) for a, b in itertools.pairwise([*starts, len(costs)])]


def paired_values(kernel: Expansion, x: Array, y: Array) -> Array:
    """Return the (p, q, *shape) values between each of (p, d) points x and its (p, q, d) y."""
    total = np.zeros((*y.shape[:2], *kernel.shape), complex if kernel.is_complex else float)
    with np.errstate(all="ignore"):
        for core, left, right in kernel.terms:
            block = _core_values(core, x, y)
            if core.shape:
                total += mixed(left, mixed(block, right))
            else:
                total += np.multiply.outer(block, left)
    return total


def _core_values(core: Core, x: Array, y: Array) -> Array:
    if isinstance(core, TracedFunction):
        return np.broadcast_to(Evaluator([core.root])(x[:, None], y)[0], y.shape[:2])
    # A block function knows only whole tables, so keep the diagonals of small ones.
    step = max(32 // y.shape[1], 4)
    rows = []
    for start in range(0, len(x), step):
        few, theirs = x[start : start + step], y[start : start + step]
        table = core.values(few, theirs.reshape(-1, y.shape[2]))
        own = np.arange(len(few))
        rows.append(table.reshape(len(few), *theirs.shape[:2], *core.shape)[own, own])
    return np.concatenate(rows)
