"""Reads a scikit-fem basis: its mesh, its shape functions and its numbering."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.expansion import Expansion
from ..mesh import Mesh, find_reference, reference_rule
from ..partitions import Partition
from ..runtime.arrays import Array


class Space:
    """The functions of a basis, as `components` copies of one scalar element.

    Attributes:
        dofs: (cells, functions, components) numbers of the unknowns, out of `size`.
        degree: the shape functions' degree, which on quadrilaterals and hexahedra is per axis.
    """

    def __init__(self, basis: Any) -> None:
        if "CellBasis" not in (kind.__name__ for kind in type(basis).__mro__):
            raise TypeError(
                f"expected a scikit-fem Basis on cells, not a {type(basis).__name__}: make one "
                "with skfem.Basis(mesh, element), where a femop.Mesh needs mesh.to_skfem()"
            )
        self._element = basis.elem
        while hasattr(self._element, "elem"):  # vector-valued or discontinuous
            self._element = self._element.elem
        self.components = math.prod(np.shape(basis.basis[0][0])[:-2])
        self._functions = basis.Nbfun // self.components
        self._check_element(basis)
        self.size = int(basis.N)
        self.dofs = basis.element_dofs.T.reshape(-1, self._functions, self.components).copy()
        self.is_continuous = bool(basis.elem.nodal_dofs)
        self.mesh = _covered_mesh(basis)
        kind = self.mesh.groups[0].kind
        self.degree = math.ceil(self._element.maxdeg / (1 if kind.linear.is_affine else kind.dim))

    def shapes(self, reference: Array) -> Array:
        """Return the (q, functions) scalar shape functions at (q, dim) reference points."""
        columns = [self._element.lbasis(reference.T, i)[0] for i in range(self._functions)]
        return np.column_stack(columns)

    def check_kernel(self, kernel: Expansion) -> None:
        """Raise unless the kernel acts on this many components."""
        if kernel.shape not in ((), (self.components,) * 2):
            raise ValueError(
                f"a kernel of shape {kernel.shape} does not fit a basis with {self.components} "
                "components: a (c, c) kernel needs skfem.ElementVector(element, c)"
            )

    def sampling(self, part: Partition) -> sparse.csr_array:
        """Return the (tags · components, size) values of the functions at Gauss points."""
        kind, nodes, _ = self.mesh.groups[0]
        if kind.is_affine:
            reference = reference_rule(kind.family, part.degree).points
            values = np.tile(self.shapes(reference), (len(nodes), 1))
        else:
            reference, _ = find_reference(self.mesh.points, kind, nodes[part.cells], part.tags)
            values = self.shapes(reference)
        columns = self.dofs.swapaxes(1, 2)[part.cells].reshape(-1, self._functions)
        return rows_of(values.repeat(self.components, axis=0), columns, self.size)

    def _check_element(self, basis: Any) -> None:
        """Raise unless every cell has the reference cell's scalar functions, unchanged."""
        plain = len(basis.basis[0]) == 1 and hasattr(self._element, "lbasis")
        if plain and "ElementH1" in (kind.__name__ for kind in type(self._element).__mro__):
            theirs = (np.reshape(f[0], (self.components, -1, len(basis.W))) for f in basis.basis)
            ours = self.shapes(basis.X.T).T.repeat(self.components, axis=0)
            if all(
                np.allclose(values[i % self.components, :1000], ours[i])
                for i, values in enumerate(theirs)
            ):
                return
        raise ValueError(
            f"{type(basis.elem).__name__} is not supported: use a Lagrange element such as P0, P1 "
            "or P2, alone or in an ElementVector or ElementDG"
        )


def rows_of(values: Array, columns: Array, width: int) -> sparse.csr_array:
    """Return the matrix whose row i holds `values[i]` in `columns[i]`."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), width))


def _covered_mesh(basis: Any) -> Mesh:
    mesh = Mesh.from_skfem(basis.mesh)
    kind, nodes, _ = mesh.groups[0]
    if len(nodes) != basis.mesh.nelements or [piece.kind for piece in mesh.pieces] != [kind]:
        raise ValueError("the basis has repeated, collapsed or non-convex cells")
    if basis.tind is None:
        return mesh
    used, nodes = np.unique(nodes[basis.tind], return_inverse=True)
    return Mesh(mesh.points[used], {kind.name: nodes.reshape(-1, kind.nodes)})
