"""Cell types: their reference cells, node orders, shape functions and facets.

Reference cells are the unit simplex, the unit cube, and for wedges the unit triangle times
[0, 1]. A pyramid is the unit cube whose top face collapses onto the apex, which makes its
rational shape functions polynomials.

Names and node orders are meshio's: VTK's up to second order, Gmsh's at third order. meshio leaves
wedge18 and pyramid14 in whichever order the file had. Here they extend wedge15 and pyramid13, so
cells from a Gmsh file must be reordered: `nodes[:, FROM_GMSH[name]]`.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array, frozen
from .errors import MeshError

FROM_GMSH = {
    "wedge18": (0, 1, 2, 3, 4, 5, 6, 9, 7, 12, 14, 13, 8, 10, 11, 15, 17, 16),
    "pyramid14": (0, 1, 2, 3, 4, 5, 8, 10, 6, 7, 9, 11, 12, 13),
}

_QUAD8 = "00 20 22 02 10 21 12 01"
_HEXAHEDRON20 = "000 200 220 020 002 202 222 022 100 210 120 010 102 212 122 012 001 201 221 021"
_WEDGE15 = "000 200 020 002 202 022 100 110 010 102 112 012 001 201 021"
_PYRAMID13 = "000 200 220 020 002 100 210 120 010 001 201 221 021"

# Each type's order and nodes. A node has one digit per axis, in steps of 1 / the largest digit.
_LAYOUTS = {
    "vertex": (1, ""),
    "line": (1, "0 1"),
    "line3": (2, "0 2 1"),
    "line4": (3, "0 3 1 2"),
    "triangle": (1, "00 10 01"),
    "triangle6": (2, "00 20 02 10 11 01"),
    "triangle7": (2, "00 60 06 30 33 03 22"),
    "triangle10": (3, "00 30 03 10 20 21 12 02 01 11"),
    "quad": (1, "00 10 11 01"),
    "quad8": (2, _QUAD8),
    "quad9": (2, f"{_QUAD8} 11"),
    "quad16": (3, "00 30 33 03 10 20 31 32 23 13 02 01 11 21 22 12"),
    "tetra": (1, "000 100 010 001"),
    "tetra10": (2, "000 200 020 002 100 110 010 001 101 011"),
    "tetra20": (
        3,
        "000 300 030 003 100 200 210 120 020 010 002 001 012 021 102 201 110 101 011 111",
    ),
    "hexahedron": (1, "000 100 110 010 001 101 111 011"),
    "hexahedron20": (2, _HEXAHEDRON20),
    "hexahedron27": (2, f"{_HEXAHEDRON20} 011 211 101 121 110 112 111"),
    "hexahedron64": (
        3,
        "000 300 330 030 003 303 333 033 100 200 010 020 001 002 310 320 301 302 230 130 331 332 "
        "031 032 103 203 013 023 313 323 233 133 110 120 220 210 101 201 202 102 011 012 022 021 "
        "311 321 322 312 231 131 132 232 113 213 223 123 111 211 221 121 112 212 222 122",
    ),
    "wedge": (1, "000 100 010 001 101 011"),
    "wedge15": (2, _WEDGE15),
    "wedge18": (2, f"{_WEDGE15} 101 111 011"),
    "wedge40": (
        3,
        "000 300 030 003 303 033 100 200 010 020 001 002 210 120 301 302 031 032 103 203 013 023 "
        "213 123 110 113 101 201 202 102 011 012 022 021 211 121 122 212 111 112",
    ),
    "pyramid": (1, "000 100 110 010 001"),
    "pyramid13": (2, _PYRAMID13),
    "pyramid14": (2, f"{_PYRAMID13} 110"),
}
CELL_TYPES = tuple(_LAYOUTS)
_SERENDIPITY = ("quad8", "hexahedron20", "wedge15", "pyramid13")

# The corners of each facet, ordered so that its normal points out of the reference cell.
_FACETS = {
    "vertex": "",
    "line": "0 1",
    "triangle": "01 12 20",
    "quad": "01 12 23 30",
    "tetra": "021 013 123 032",
    "hexahedron": "0321 4567 0154 1265 2376 3047",
    "wedge": "021 345 0143 1254 2035",
    "pyramid": "0321 014 124 234 304",
}
_FACET_FAMILIES = {1: "vertex", 2: "line", 3: "triangle", 4: "quad"}


@dataclass(frozen=True, eq=False, repr=False)
class CellType:
    """A kind of cell. Its corners are its first nodes, and `family` names its linear type."""

    name: str
    family: str
    order: int
    reference: Array  # (nodes, dim): where the nodes lie in the reference cell

    def __repr__(self) -> str:
        return f"cell_type({self.name!r})"

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return cell_type, (self.name,)

    @property
    def dim(self) -> int:
        """The topological dimension."""
        return self.reference.shape[1]

    @property
    def nodes(self) -> int:
        """The number of nodes."""
        return len(self.reference)

    @property
    def linear(self) -> "CellType":
        """The first-order type of the same family."""
        return cell_type(self.family)

    @property
    def corners(self) -> int:
        """The number of corners."""
        return self.linear.nodes

    @property
    def is_affine(self) -> bool:
        """Whether this is a first-order simplex, whose Jacobian is constant."""
        return self.nodes == self.dim + 1

    @property
    def simplex_axes(self) -> int:
        """How many leading reference coordinates sum to at most 1. The rest are each at most 1."""
        return {"triangle": 2, "wedge": 2, "tetra": 3}.get(self.family, 1)

    @property
    def centre(self) -> Array:
        """(dim,) reference coordinates of an undistorted cell's centroid."""
        if self.family == "pyramid":
            return np.array([0.5, 0.5, 0.25])
        return self.linear.reference.mean(axis=0)

    @property
    def jacobian_degree(self) -> int:
        """The degree of a rule that integrates the Jacobian's determinant exactly."""
        if self.corners == self.dim + 1:
            return self.dim * (int(self.exponents.max()) - 1)
        return self.dim * self.order - 1

    @functools.cached_property
    def exponents(self) -> Array:
        """(terms, dim) powers of the monomials that the shape functions are made of."""
        return frozen(np.array(sorted({power for f in _space(self) for power in f}), np.int64))

    @functools.cached_property
    def coefficients(self) -> Array:
        """(terms, nodes): shape function i is the sum over t of [t, i] times monomial t."""
        space = _space(self)
        span = np.array([[f.get(tuple(power), 0) for f in space] for power in self.exponents])
        inverse = np.linalg.inv(_monomials(self.reference, self.exponents) @ span)
        # The true values are multiples of 1/8; rounding removes the inversion's error.
        return frozen(np.round(span @ inverse * 8) / 8)

    def shape(self, reference: Array) -> Array:
        """Return the (..., nodes) shape functions at (..., dim) reference points."""
        return np.tensordot(_monomials(reference, self.exponents), self.coefficients, 1)

    def gradients(self, reference: Array) -> Array:
        """Return the (..., dim, nodes) derivatives of the shape functions."""
        slopes = [
            _monomials(reference, np.maximum(self.exponents - step, 0)) * (self.exponents @ step)
            for step in np.eye(self.dim, dtype=np.int64)
        ]
        return np.stack([np.tensordot(slope, self.coefficients, 1) for slope in slopes], axis=-2)

    def margin(self, reference: Array) -> Array:
        """Return how far (..., dim) reference points lie inside the cell; negative outside."""
        slant = 1 - reference[..., : self.simplex_axes].sum(axis=-1)
        return np.minimum(np.minimum(reference, 1 - reference).min(axis=-1), slant)

    def to_solid(self, reference: Array) -> Array:
        """Return positions in an undistorted cell: the same, except that a pyramid tapers."""
        return self.linear.shape(reference) @ self.linear.reference

    def from_solid(self, positions: Array) -> Array:
        """Return the reference coordinates of positions in an undistorted cell."""
        if self.family != "pyramid":
            return positions
        height = positions[..., 2:]
        across = positions[..., :2] / np.where(height < 1, 1 - height, 1)
        return np.concatenate([across, height], axis=-1)

    @functools.cached_property
    def facets(self) -> tuple[tuple["CellType", Array], ...]:
        """Each facet's type, and its nodes as local indices in that type's order."""
        return tuple(self._facet(list(map(int, word))) for word in _FACETS[self.family].split())

    def _facet(self, corners: list[int]) -> tuple["CellType", Array]:
        solid = self.to_solid(self.reference)
        for facet in reversed(types_of(_FACET_FAMILIES[len(corners)], self.order)):
            wanted = facet.linear.shape(facet.reference) @ solid[corners]
            matches = np.abs(wanted[:, None] - solid).sum(axis=-1) < 1e-9
            if matches.any(axis=1).all():
                break
        return facet, frozen(matches.argmax(axis=1))


@functools.cache
def cell_type(name: str) -> CellType:
    """Return the cell type with meshio's name `name`, or raise MeshError."""
    if name not in _LAYOUTS:
        raise MeshError(
            f"cells of type {name!r} are not supported; the types are {', '.join(CELL_TYPES[1:])}"
        )
    order, layout = _LAYOUTS[name]
    digits = np.array([list(map(int, word)) for word in layout.split(" ")], float)
    return CellType(name, name.rstrip("0123456789"), order, frozen(digits / digits.max(initial=1)))


def types_of(family: str, order: int) -> list[CellType]:
    """Return the types of one family and order, with the fewest nodes first."""
    return [
        kind
        for kind in map(cell_type, CELL_TYPES)
        if kind.family == family and (kind.order == order or kind.dim == 0)
    ]


def _monomials(reference: Array, exponents: Array) -> Array:
    values = np.ones((len(exponents), *reference.shape[:-1]))
    for term, powers in enumerate(exponents.tolist()):
        for axis, power in enumerate(powers):
            for _ in range(power):
                values[term] *= reference[..., axis]
    return np.moveaxis(values, 0, -1)


def _space(kind: CellType) -> list[dict[tuple[int, ...], int]]:
    """Return a basis of the type's polynomials, each as a map from powers to factors."""
    powers = list(itertools.product(range(kind.order + 1), repeat=kind.dim))
    incomplete = kind.name in _SERENDIPITY
    if kind.family == "pyramid":  # uⁱ vʲ (1 - w)ᵏ with k ≥ i, j
        falling = ((1,), (1, -1), (1, -2, 1))
        return [
            {(i, j, m): factor for m, factor in enumerate(falling[k])}
            for i, j, k in powers
            if k >= max(i, j) and not (incomplete and i == j == 2)
        ]
    split = kind.simplex_axes
    degrees = {power: (sum(power[:split]), *power[split:]) for power in powers}
    space = [
        {power: 1}
        for power, degree in degrees.items()
        if max(degree) <= kind.order and not (incomplete and degree.count(2) > 1)
    ]
    bubble: dict[tuple[int, ...], int] = {(1, 1): 1, (2, 1): -1, (1, 2): -1}
    return [*space, bubble] if kind.name == "triangle7" else space
