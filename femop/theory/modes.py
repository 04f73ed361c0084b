"""Orthonormal functions on a mesh, to encode fields as numbers and to decode them."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from scipy import sparse

from ..fields import Field, reconstruct
from ..kernels import KernelLike
from ..mesh import Mesh, require_mesh
from ..neural import Function, gradients_of, sample_functions
from ..neural.calculus import fixed
from ..partitions import Partition, partition
from ..runtime.arrays import Array, as_count, as_numbers, as_points
from ..runtime.memory import require_memory
from ..solvers import karhunen_loeve

BOUNDARIES = ("neumann", "dirichlet")
_MOST_DENSE_UNKNOWNS = 500
_LEAST_NEW_SHARE = 1e-5  # of a function's norm, that the functions before it may not span


class Modes(Field):
    """Real scalar functions, made L²-orthonormal on `mesh` in their order, by Gram-Schmidt.

    `functions` maps (n, d) points to (n, count) values, and so do the modes. Inner products use
    `rule`, a Gauss rule that is exact for products of the mesh's own shape functions.
    """

    def __init__(self, functions: Function, mesh: Mesh) -> None:
        self._functions, self.mesh, self.rule = fixed(functions), mesh, _gauss_rule(mesh)
        table = self._given(self.rule.tags)
        self.count = table.shape[1]
        weighted = np.sqrt(self.rule.weights)[:, None] * table
        triangle = np.linalg.qr(weighted, mode="r")
        new = np.diagonal(triangle)
        sizes = np.linalg.norm(weighted, axis=0)
        if len(new) < self.count or (np.abs(new) <= _LEAST_NEW_SHARE * sizes).any():
            raise ValueError(f"the {self.count} functions are not independent on this mesh")
        self._mixing = scipy.linalg.solve_triangular(triangle, np.diag(np.sign(new)))

    def _given(self, points: Array) -> Array:
        values = sample_functions([self._functions], points, "the modes")
        if len(values) > 1 or values.dtype.kind == "c":
            raise ValueError("modes must be real, with values of shape (n, count)")
        return values[0]

    def __repr__(self) -> str:
        return f"<Modes: {self.count} on {len(self.mesh.volumes):,} cells>"

    def __call__(self, points: ArrayLike) -> Array:
        """Return the (m, count) values at (m, d) points."""
        return self._given(as_points(points)) @ self._mixing

    def gradient(self, points: ArrayLike) -> Array:
        """Return the (m, count, d) derivatives at (m, d) points."""
        slopes = gradients_of([self._functions], as_points(points), "the modes")[:, 0]
        return np.moveaxis(slopes @ self._mixing, 0, -1)

    @functools.cached_property
    def table(self) -> Array:
        """The (tags, count) values at the tags of `rule`."""
        table = self(self.rule.tags)
        table.flags.writeable = False
        return table

    def sampled(self, functions: Sequence[Function], name: str = "the input") -> Array:
        """Return the (batch, tags) values of real scalar functions at the tags of `rule`."""
        values = sample_functions(functions, self.rule.tags, name)
        if values.shape[::2] != (len(functions), 1) or values.dtype.kind == "c":
            raise ValueError(f"{name} must be a real scalar function, as the modes are")
        return values[..., 0]

    def coefficients(self, functions: Sequence[Function], name: str = "the input") -> Array:
        """Return the (batch, count) inner products of scalar functions with the modes."""
        weights, table = self.rule.weights, self.table
        return np.concatenate([self.sampled([each], name) * weights @ table for each in functions])

    def combination(self, coefficients: ArrayLike) -> Function:
        """Return the function Σₖ cₖ eₖ, for (count,) coefficients."""
        numbers = as_numbers(coefficients, "coefficients")
        if numbers.shape != (self.count,):
            raise ValueError(f"coefficients must have shape ({self.count},), not {numbers.shape}")
        return _Combination(self, numbers.copy())


class _Combination(Field):
    def __init__(self, modes: Modes, coefficients: Array) -> None:
        self._modes, self._coefficients = modes, coefficients

    def __call__(self, points: ArrayLike) -> Array:
        return self._modes(points) @ self._coefficients

    def gradient(self, points: ArrayLike) -> Array:
        return self._coefficients @ self._modes.gradient(points)


def laplace_modes(mesh: Mesh, count: int, boundary: str = "neumann") -> Modes:
    """Return the lowest eigenfunctions of -Δ on the mesh's shape functions, on surfaces too.

    `boundary` is "neumann", whose first mode is constant, or "dirichlet", whose modes vanish there.
    """
    from scipy.sparse.linalg import LinearOperator, eigsh, splu
    from scipy.spatial import KDTree

    if boundary not in BOUNDARIES:
        raise ValueError(f"boundary must be one of {', '.join(BOUNDARIES)}, not {boundary!r}")
    rule, count = _gauss_rule(mesh), as_count(count, "count", 1)
    free = np.arange(len(mesh.points))
    if boundary == "dirichlet":
        free = free[KDTree(mesh.boundary().points).query(mesh.points)[0] > 0]
    if count > len(free):
        raise ValueError(f"this mesh has only {len(free)} {boundary} modes, not {count}: refine it")
    require_memory(40.0 * count * len(rule.tags), f"{count} modes", "ask for fewer")
    location = mesh.locator.find(rule.tags, nearest=True)

    def form(gradient: bool) -> sparse.csc_array:
        values = mesh.locator.weights(location, gradient)[:, free]
        weights = np.repeat(rule.weights, values.shape[0] // len(rule.weights))
        return (values.T @ sparse.diags_array(weights) @ values).tocsc()

    stiffness, mass = form(True), form(False)
    if len(free) <= max(_MOST_DENSE_UNKNOWNS, 4 * count):
        values, vectors = scipy.linalg.eigh(stiffness.toarray(), mass.toarray())
    else:
        # The shift keeps the Neumann matrix regular. Spare modes catch both of a close pair.
        shift = -(mesh.volumes.sum() ** (-2 / mesh.dim))
        start = np.random.default_rng(0).standard_normal(len(free))
        options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        factors = splu(stiffness - shift * mass, "MMD_AT_PLUS_A", **options)
        inverse = LinearOperator(mass.shape, factors.solve, dtype=float)
        values, vectors = eigsh(
            stiffness, count + 4, mass, shift, v0=start, OPinv=inverse, tol=1e-12
        )
    nodal = np.zeros((len(mesh.points), count))
    nodal[free] = vectors[:, np.argsort(values)[:count]]
    return _nodal_modes(nodal, mesh)


def karhunen_loeve_modes(kernel: KernelLike, mesh: Mesh, count: int) -> Modes:
    """Return the leading modes of a scalar covariance: the best for its fields, in mean square."""
    vectors = karhunen_loeve(kernel, mesh, count).eigenvectors
    if vectors.ndim != 2:
        raise ValueError("modes are scalar, so the covariance must be a scalar kernel")
    return _nodal_modes(vectors, mesh)


def _nodal_modes(values: Array, mesh: Mesh) -> Modes:
    # Tags of another mesh of a curved domain can lie just outside this one.
    return Modes(reconstruct(values, mesh, outside="nearest"), mesh)


def _gauss_rule(mesh: Mesh) -> Partition:
    require_mesh(mesh)
    return partition(mesh, degree=2 * max(piece.kind.order for piece in mesh.pieces) + 2)
