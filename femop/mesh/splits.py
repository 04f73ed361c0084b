"""How each reference cell splits into children, and where the children's nodes lie in it."""

import functools
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .cells import CellType, cell_type, types_of
from .scikit import reference_split


class Split(NamedTuple):
    """The children of one cell type, whose nodes are the parent's followed by new ones."""

    weights: Array  # (new, nodes): each new node as a combination of the parent's
    children: list[tuple[CellType, Array]]  # (variants, children, nodes) local indices by type
    diagonals: Array  # (variants, nodes): the combination that gives a variant's inner diagonal


@functools.cache
def split_of(kind: CellType, cubic: bool = False) -> Split:
    """Return the split of `kind` into children of the same order, or of third if `cubic`."""
    # Positions are multiples of 1/12 at every order, so this grid identifies them exactly.
    numbers = {_key(node): i for i, node in enumerate(kind.to_solid(kind.reference))}
    children = []
    for family, corners in _child_corners(kind.family).items():
        child = kind if family == kind.family else types_of(family, kind.order)[0]
        child = types_of(family, 3)[0] if cubic else child
        nodes = child.linear.shape(child.reference) @ corners
        rows = nodes.reshape(np.prod(nodes.shape[:3]), kind.dim)
        table = [numbers.setdefault(_key(node), len(numbers)) for node in rows]
        children.append((child, np.reshape(table, nodes.shape[:3])))
    new = np.array(list(numbers), float)[kind.nodes :] / 12
    weights = kind.shape(kind.from_solid(new))
    weights[np.abs(weights) < 1e-12] = 0
    diagonals = np.zeros((1, kind.nodes))
    if kind.family == "tetra":
        ends = np.array([_inner_diagonal(variant) for variant in _child_corners("tetra")["tetra"]])
        diagonals = kind.shape(ends[:, 0]) - kind.shape(ends[:, 1])
    return Split(weights, children, diagonals)


def shortest_diagonals(split: Split, cells: Array) -> Array:
    """Return the variant of `split` that keeps the shape of each of the (n, nodes, d) cells."""
    diagonals = split.diagonals @ (cells - cells[:, :1])
    return np.einsum("nvd,nvd->nv", diagonals, diagonals).argmin(axis=1)


def split_cells(kind: CellType, cells: Array) -> list[tuple[CellType, Array]]:
    """Split loose cells, given as (n, nodes, d) coordinates, and return the children by type."""
    split = split_of(kind)
    new = cells[:, :1] + split.weights @ (cells - cells[:, :1])
    nodes = np.concatenate([cells, new], axis=1)
    rows, variants = np.arange(len(cells))[:, None, None], shortest_diagonals(split, cells)
    return [
        (child, nodes[rows, table[variants]].reshape(-1, child.nodes, cells.shape[2]))
        for child, table in split.children
    ]


def _key(position: Array) -> tuple[int, ...]:
    return tuple(np.rint(12 * position).astype(int).tolist())


@functools.cache
def _child_corners(family: str) -> dict[str, Array]:
    """Return, by family, the (variants, children, corners, dim) corners of the children."""
    if family == "vertex":
        return {family: np.zeros((1, 1, 1, 0))}
    if family == "pyramid":
        return _pyramid_children()
    if family == "wedge":
        layers = [
            [(*corner, z) for z in np.sort(span.ravel()) for corner in triangle]
            for triangle in _child_corners("triangle")["triangle"][0]
            for span in reference_split("line")
        ]
        return {family: np.array([layers])}
    corners = reference_split(family)
    # Cycling the axes gives a tetrahedron's three choices of inner diagonal.
    turns = range(3 if family == "tetra" else 1)
    return {family: _oriented(family, np.array([np.roll(corners, t, axis=-1) for t in turns]))}


def _pyramid_children() -> dict[str, Array]:
    """Return six pyramids, one of them upside down, and the four tetrahedra between them."""
    corners = cell_type("pyramid").reference
    base, apex = corners[:4], corners[4]
    centre, waist = base.mean(axis=0), (base + apex) / 2
    upright = [(corners + corner) / 2 for corner in corners]
    gaps = [[(base[i - 1] + base[i]) / 2, centre, waist[i - 1], waist[i]] for i in range(4)]
    return {
        "pyramid": np.array([[*upright, [*waist[::-1], centre]]]),
        "tetra": _oriented("tetra", np.array([gaps])),
    }


def _oriented(family: str, corners: Array) -> Array:
    """Mirror the children that are inside out, so that all keep their parent's orientation."""
    kind = cell_type(family)
    mirrored = 1 - kind.reference if kind.dim == 1 else kind.reference[:, [1, 0, 2][: kind.dim]]
    mirror = kind.shape(mirrored).argmax(axis=1)
    inside_out = np.linalg.det(kind.gradients(kind.centre) @ corners) < 0
    return np.where(inside_out[..., None, None], corners[:, :, mirror], corners)


def _inner_diagonal(children: Array) -> Array:
    """Return the two midpoints that belong to the most children: the ends of the diagonal."""
    positions, counts = np.unique(children.reshape(-1, 3), axis=0, return_counts=True)
    return positions[np.argsort(counts)[-2:]]
