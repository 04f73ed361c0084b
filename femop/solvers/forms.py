"""The Galerkin matrix of an integral operator, on a scikit-fem basis."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..integrals.algebra import Composable
from ..integrals.problem import as_tol
from ..kernels import Kernel, KernelLike, as_kernel
from ..kernels.expansion import Expansion, Term
from ..mesh import Mesh
from ..partitions import partition
from ..runtime.arrays import Array, as_numbers
from ..runtime.memory import require_memory
from .projection import Projection, is_unbounded
from .resolution import HIGHEST_DEGREE, resolving_degree
from .short_range import short_range_matrix
from .simplices import has_simplices
from .spaces import Space

# From so many cell diameters on, Gauss points alone resolve the sphere at which a kernel ends.
_LONG_RANGE = {1: 100, 2: 8, 3: 2.5}


class GalerkinOperator(Composable):
    """The (N, N) matrix of ∬ φᵢ(x) κ(x, y) φⱼ(y) dx dy, which `galerkin` returns."""

    def __init__(self, kernel: KernelLike, basis: Any, tol: float, degree: int | None) -> None:
        kernel, space, tol = as_kernel(kernel), Space(basis), as_tol(tol)
        mesh, dim = space.mesh, space.mesh.points.shape[1]
        expansion = kernel.expansion(dim, dim)
        space.check_kernel(expansion)
        super().__init__(complex if expansion.is_complex else float, (space.size, space.size))
        short = [term for term in expansion.terms if _is_short(term, mesh)]
        rest = [term for term in expansion.terms if not _is_short(term, mesh)]
        self._matrix, self._projection = sparse.csr_matrix(self.shape, dtype=self.dtype), None
        if short:
            terms = Expansion(expansion.shape, short)
            radius = max(term.core.radius or 0 for term in short)
            self._matrix += short_range_matrix(terms, radius, space, differences=False)
        if rest:
            terms = Expansion(expansion.shape, rest)
            part = partition(mesh, degree=_degree(terms, space) if degree is None else degree)
            self._projection = Projection(_Terms(terms), part, space.sampling(part), tol)
            _ = self._projection.operator  # reports a bad kernel now

    def toarray(self) -> Array:
        """Return the matrix as a dense array."""
        size = self.dtype.itemsize * float(self.shape[0]) ** 2
        advice = "use the operator in an iterative solver"
        require_memory(4 * size, f"a dense matrix of {self.shape[0]:,} unknowns", advice)
        matrix = self._matrix.toarray()
        return matrix + self._projection.toarray() if self._projection else matrix

    def tosparse(self) -> sparse.csr_matrix:
        """Return the matrix in sparse form, to be added to those of scikit-fem."""
        return (
            self._matrix + self._projection.tosparse() if self._projection else self._matrix.copy()
        )

    def _matmat(self, block: Array) -> Array:
        block = as_numbers(block, "the vector")
        near = self._matrix @ block
        return near + self._projection.multiply(block) if self._projection else near

    def _rmatmat(self, block: Array) -> Array:
        block = as_numbers(block, "the vector")
        near = (self._matrix.T @ block.conj()).conj()
        return near + self._projection.multiply(block, adjoint=True) if self._projection else near


def galerkin(
    kernel: KernelLike, basis: Any, tol: float = 0.0, *, degree: int | None = None
) -> GalerkinOperator:
    """Return ∬ φᵢ(x) κ(x, y) φⱼ(y) dx dy as a SciPy operator, in the numbering of `basis`.

    Its `toarray()` and `tosparse()` assemble the matrix. Adding a sparse matrix gives an operator.

    Args:
        kernel: smooth, weakly singular, or with a radius. A (c, c) kernel couples the components
            of a vector-valued basis, and a scalar one acts on each alike.
        basis: a scikit-fem `Basis`. Its quadrature is not used: femop chooses one for the kernel.
        tol: the relative error allowed in the sums, as in `IntegralOperator`.
        degree: of the Gauss rule, in place of femop's choice.
    """
    return GalerkinOperator(kernel, basis, tol, degree)


class _Terms(Kernel):
    """Some of the terms of another kernel."""

    def __init__(self, terms: Expansion) -> None:
        self._terms = terms

    def _expand(self, dx: int, dy: int) -> Expansion:
        return self._terms


def _shortness(term: Term, mesh: Mesh) -> float:
    """Return by what factor the cells are too large to resolve the term's radius."""
    typical = np.average(mesh.diameters, weights=mesh.volumes)
    return _LONG_RANGE[mesh.dim] * typical / (term.core.radius or math.inf)


def _is_short(term: Term, mesh: Mesh) -> bool:
    return has_simplices(mesh) and _shortness(term, mesh) > 1


def _degree(kernel: Expansion, space: Space) -> int:
    mesh = space.mesh
    for_radius = math.ceil(3 * max(_shortness(term, mesh) for term in kernel.terms))
    least = max(2 * space.degree, min(for_radius, HIGHEST_DEGREE[mesh.dim]))
    if is_unbounded(kernel, mesh.centroids):
        return max(least, 4 if mesh.dim < 3 else 2)
    return resolving_degree(kernel, mesh, max(least, space.degree + 2))
