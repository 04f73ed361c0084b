"""The Karhunen-Loève expansion of a covariance, and the Gaussian random fields that it gives."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..fields import Field, reconstruct
from ..integrals.cut_terms import paired_values
from ..integrals.problem import as_tol
from ..kernels import KernelError, KernelLike, as_kernel
from ..kernels.expansion import Expansion
from ..mesh import Mesh, require_mesh
from ..runtime.arrays import Array, as_count, as_numbers, frozen
from .covariance import Covariance
from .projection import is_symmetric, is_unbounded
from .resolution import spread

_SAMPLES = 48
_MOST_NEGATIVE = 1e-2  # of the largest eigenvalue; a covariance cut off at a radius has a little


@dataclass(frozen=True, eq=False, repr=False)
class KarhunenLoeve:
    """The leading eigenpairs of a covariance on a mesh, which `karhunen_loeve` returns.

    Attributes:
        eigenvalues: (modes,) descending, each as often as its multiplicity.
        eigenvectors: the L²-orthonormal modes at `mesh.points`, (n, modes) or (n, c, modes).
        variance: the variance integrated over the mesh, which is the sum of all eigenvalues.
    """

    mesh: Mesh
    eigenvalues: Array
    eigenvectors: Array
    variance: float

    def __repr__(self) -> str:
        return (
            f"<KarhunenLoeve: {len(self.eigenvalues)} modes, {self.captured:.1%} of the variance>"
        )

    @property
    def captured(self) -> float:
        """The share of the variance that these modes hold."""
        return float(self.eigenvalues.sum() / self.variance)

    def mode(self, index: int) -> Field:
        """Return one eigenfunction."""
        return reconstruct(self.eigenvectors[..., index], self.mesh)

    def field(self, coefficients: ArrayLike) -> Field:
        """Return Σₖ √λₖ ξₖ eₖ(x), for (modes,) coefficients ξ."""
        xi = as_numbers(coefficients, "coefficients")
        if xi.shape != self.eigenvalues.shape:
            raise ValueError(
                f"coefficients must have shape {self.eigenvalues.shape}, not {xi.shape}"
            )
        return reconstruct(self.eigenvectors @ (np.sqrt(self.eigenvalues) * xi), self.mesh)

    def sample(self, seed: int = 0) -> Field:
        """Return the Gaussian random field of mean zero that belongs to `seed`."""
        random = np.random.default_rng(as_count(seed, "seed"))
        return self.field(random.standard_normal(len(self.eigenvalues)))


def karhunen_loeve(
    kernel: KernelLike, mesh: Mesh, modes: int = 20, tol: float = 1e-8
) -> KarhunenLoeve:
    """Return the largest eigenpairs of ∫ κ(x, y) e(y) dy = λ e(x), by Galerkin's method.

    Args:
        kernel: a covariance: real, symmetric and bounded. A (c, c) kernel gives vector fields.
        mesh: its own shape functions are the basis, so there is one unknown for each point.
        tol: the residual allowed, relative to the largest eigenvalue. It covers the fast sums
            and the iteration; the mesh's own error comes on top.
    """
    require_mesh(mesh)
    kernel, modes, tol = as_kernel(kernel), as_count(modes, "modes", 1), as_tol(tol)
    expansion = kernel.expansion(mesh.points.shape[1], mesh.points.shape[1])
    _check_covariance(expansion, mesh)
    count = expansion.shape[0] if expansion.shape else 1
    if modes > count * len(mesh.points):
        raise ValueError(
            f"a mesh of {len(mesh.points)} points has only {count * len(mesh.points)} modes, not "
            f"{modes}: refine it"
        )
    problem = Covariance(kernel, mesh, count, tol)
    values, vectors = problem.eigenpairs(modes)
    # Signs are arbitrary: fix them by a pattern that no symmetry of the mesh shares.
    vectors = vectors * np.copysign(1, np.random.default_rng(0).random(len(vectors)) @ vectors)
    tags, weights = problem.part.tags, problem.part.weights
    diagonal = paired_values(expansion, tags, tags[:, None]).reshape(-1, count, count)
    variance = float(weights @ np.trace(diagonal, axis1=1, axis2=2))
    if not variance > 0:
        raise KernelError("the kernel is not a covariance: κ(x, x) is not positive on the mesh")
    vectors = vectors.reshape(len(mesh.points), *expansion.shape[:1], modes)
    return KarhunenLoeve(mesh, frozen(np.maximum(values, 0)), frozen(vectors), variance)


def _check_covariance(kernel: Expansion, mesh: Mesh) -> None:
    if kernel.is_complex or len(set(kernel.shape)) > 1:
        raise KernelError("a covariance must be real, and a scalar or a square matrix")
    if is_unbounded(kernel, mesh.centroids):
        raise KernelError("the kernel is infinite at x = y, so the field has no finite variance")
    if not is_symmetric(kernel, mesh.points):
        raise KernelError("a covariance must be symmetric, but κ(x, y) differs from κ(y, x)")
    points = mesh.centroids[spread(mesh.volumes, _SAMPLES)]
    table = kernel.values(points, points)
    if kernel.shape:
        table = table.swapaxes(1, 2).reshape(_SAMPLES * kernel.shape[0], -1)
    if not np.isfinite(table).all():
        raise KernelError("the kernel is not finite between some points of the mesh")
    values = np.linalg.eigvalsh(table)
    if values[0] < -_MOST_NEGATIVE * values[-1]:
        raise KernelError("the kernel is not a covariance: it has negative eigenvalues")
