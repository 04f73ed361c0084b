"""The stiffness matrix of nonlocal diffusion and of bond-based peridynamics."""

from typing import Any

from scipy import sparse

from ..kernels import KernelLike, as_kernel
from .short_range import short_range_matrix
from .spaces import Space


def nonlocal_diffusion(kernel: KernelLike, basis: Any) -> sparse.csr_matrix:
    """Return the sparse matrix of ½ ∬ (φᵢ(y) - φᵢ(x)) κ(x, y) (φⱼ(y) - φⱼ(x)) dx dy.

    Args:
        kernel: a `Kernel` whose radius is the horizon. It may be singular, below r^-(d + 2) on a
            continuous basis. A (c, c) kernel couples the components of a vector-valued basis.
        basis: a scikit-fem `Basis` on first-order simplices or quadrilaterals. Its quadrature is
            not used.

    Returns:
        An (N, N) matrix in the numbering of `basis`.
    """
    kernel, space = as_kernel(kernel), Space(basis)
    if kernel.radius is None:
        raise ValueError("nonlocal diffusion needs a horizon: use femop.Kernel(f, radius=horizon)")
    dim = space.mesh.points.shape[1]
    expansion = kernel.expansion(dim, dim)
    space.check_kernel(expansion)
    return short_range_matrix(expansion, kernel.radius, space, differences=True)
