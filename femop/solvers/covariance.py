"""The Galerkin eigenproblem of a covariance kernel, on the shape functions of a mesh."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse

from ..integrals import integrate
from ..kernels import Kernel
from ..mesh import Mesh, map_reference, reference_rule
from ..partitions import Partition, partition
from ..runtime.arrays import Array
from ..runtime.curve import morton_order
from ..runtime.memory import require_memory
from ..runtime.threads import serial_blas
from .eigenpairs import largest_eigenpairs
from .projection import Projection
from .resolution import resolving_degree, spread
from .spaces import rows_of

_MOST_DENSE_UNKNOWNS = 1200
_COARSE_POINTS = 1200
_MOST_GAUSS_POINTS = 400_000  # beyond this, cells that resolve the kernel get one point each
_RANDOM_VECTORS = 4
_WARM_UP_TOL = 1e-4
_LEAST_TOL = 1e-13


class Covariance:
    """A symmetric, bounded kernel of `count` components, between the shape functions of a mesh."""

    def __init__(self, kernel: Kernel, mesh: Mesh, count: int, tol: float) -> None:
        self._kernel, self._mesh, self._count = kernel, mesh, count
        self._tol = max(tol, _LEAST_TOL)
        self._order = max(piece.kind.order for piece in mesh.pieces)
        self.part, sampling = _sampled(mesh, self._degree())
        self._fine = self._project(self.part, sampling, self._tol)

    def eigenpairs(self, modes: int) -> tuple[Array, Array]:
        """Return descending eigenvalues, and their (unknowns, modes) orthonormal functions."""
        mass, size = _mass(self._fine), len(self._mesh.points) * self._count
        width = modes + max(modes // 4, 8)
        if size <= max(_MOST_DENSE_UNKNOWNS, 6 * width):
            matrix, subset = self._fine.toarray(), (size - modes, size - 1)
            with serial_blas:
                values, vectors = scipy.linalg.eigh(matrix, mass.toarray(), subset_by_index=subset)
            return values[::-1], vectors[:, ::-1]
        require_memory(130.0 * size * width, f"{modes} modes on this mesh", "ask for fewer modes")
        start = self._coarse_modes(width)
        if self._order == 1:  # there are far fewer vertices than Gauss points
            tol = max(self._tol, _WARM_UP_TOL)
            rough = self._project(
                partition(self._mesh, "vertex"), sparse.eye_array(size // self._count), tol
            )
            _, start = largest_eigenpairs(rough.multiply, _mass(rough), start, modes, 5 * tol)
            del rough
        values, vectors = largest_eigenpairs(self._fine.multiply, mass, start, modes, self._tol)
        return values[:modes], vectors[:, :modes]

    def _degree(self) -> int:
        mesh, dim = self._mesh, self._mesh.points.shape[1]
        expansion = self._kernel.expansion(dim, dim)
        points = sum(
            len(p.nodes) * len(reference_rule(p.kind.family, 2).weights) for p in mesh.pieces
        )
        simplices = all(piece.kind.is_affine for piece in mesh.pieces)
        least = 0 if simplices and points > _MOST_GAUSS_POINTS else 2 * self._order
        return resolving_degree(expansion, mesh, least)

    def _project(self, part: Partition, sampling: Any, tol: float) -> Projection:
        if self._count > 1:
            sampling = sparse.kron(sampling, sparse.eye_array(self._count))
        return Projection(self._kernel, part, sampling.tocsr(), tol)

    def _coarse_modes(self, width: int) -> Array:
        """Return (unknowns, width) modes of a Nyström problem on clusters of equal volume."""
        mesh, count = self._mesh, self._count
        order = morton_order(self.part.tags)
        tags, weights = self.part.tags[order], self.part.weights[order]
        starts = np.unique([0, *spread(weights, max(_COARSE_POINTS // count, 3 * width))])
        volumes = np.add.reduceat(weights, starts)
        middles = (starts + np.append(starts[1:], len(tags))) // 2
        coarse = Partition(tags[middles], volumes)
        roots = sparse.diags_array(volumes**-0.5)
        matrix = self._project(coarse, roots, 0.0).toarray()
        found = min(width - _RANDOM_VECTORS, len(matrix))
        _, vectors = scipy.linalg.eigh(
            matrix, subset_by_index=(len(matrix) - found, len(matrix) - 1)
        )
        values = vectors.T.reshape(found, -1, count) / np.sqrt(volumes)[:, None]
        extended = integrate(self._kernel, values, coarse, at=mesh.points).reshape(found, -1).T
        # Noise reaches the modes that the clusters miss, and those of eigenvalue 0.
        block = np.random.default_rng(0).standard_normal((len(extended), width))
        block *= 1e-6 * np.abs(extended).max() or 1.0
        block[:, :found] += extended
        return block


def _mass(projection: Projection) -> Any:
    """Return the mass matrix by the kernel's own rule, so that their errors largely cancel."""
    return (projection.sampling.T @ projection.weighted).tocsr()


def _sampled(mesh: Mesh, degree: int) -> tuple[Partition, Any]:
    """Return Gauss points, and the (tags, nodes) values of the mesh's shape functions at them."""
    tags, weights, blocks = [], [], []
    for kind, nodes, _ in mesh.pieces:
        rule = reference_rule(kind.family, degree)
        positions, densities = map_reference(mesh.points, kind, nodes, rule.points)
        tags.append(positions.reshape(densities.size, -1))
        weights.append((densities * rule.weights).ravel())
        values = np.tile(kind.shape(rule.points), (len(nodes), 1))
        blocks.append(rows_of(values, nodes.repeat(len(rule.weights), axis=0), len(mesh.points)))
    return Partition(np.concatenate(tags), np.concatenate(weights)), sparse.vstack(blocks)
