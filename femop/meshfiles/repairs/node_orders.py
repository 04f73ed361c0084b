"""Node orders of second-order cells, written as the corners that each extra node lies between."""

import functools

import numpy as np

from ...mesh import CELL_TYPES, MeshError, cell_type
from ..contents import Block, check_indices

_MESHIO = {
    "line": "01",
    "triangle": "01 12 20 012",
    "quad": "01 12 23 30 0123",
    "tetra": "01 12 20 03 13 23",
    "pyramid": "01 12 23 30 04 14 24 34 0123",
    "wedge": "01 12 20 34 45 53 03 14 25 0143 1254 2035",
    "hexahedron": "01 12 23 30 45 56 67 74 04 15 26 37 0374 1265 0154 3267 0123 4567 01234567",
}

# Nastran and Exodus list the upright edges before those of the top face.
UPRIGHTS_FIRST = {
    "wedge": "01 12 20 03 14 25 34 45 53 0143 1254 2035",
    "hexahedron": "01 12 23 30 04 15 26 37 45 56 67 74 01234567 0123 4567 0374 1265 0154 3267",
}


@functools.cache
def type_with(shape: int | str, nodes: int, element: str) -> str:
    """Return the type up to second order that has this dimension or family, and these nodes."""
    for kind in map(cell_type, CELL_TYPES):
        if shape in (kind.dim, kind.family) and kind.nodes == nodes and kind.order < 3:
            return kind.name
    raise MeshError(f"{element} elements with {nodes} nodes are not supported")


def family(name: str) -> str:
    return cell_type(name).family


def _between(name: str, order: str) -> list[frozenset[int]]:
    corners = [frozenset([corner]) for corner in range(cell_type(name).corners)]
    return (corners + [frozenset(map(int, word)) for word in order.split()])[
        : cell_type(name).nodes
    ]


def reordered(name: str, nodes: np.ndarray, orders: dict[str, str]) -> np.ndarray:
    """Put cells into meshio's order from that of a format, which `orders` gives by family."""
    if name == family(name) or family(name) not in orders:
        return nodes
    theirs = _between(name, orders[family(name)])
    return nodes[:, [theirs.index(node) for node in _between(name, _MESHIO[family(name)])]]


def best_fitting(name: str, points: np.ndarray, *candidates: np.ndarray) -> np.ndarray:
    """Return the order that puts the extra nodes nearest their places on straight cells.

    Where a common writer departs from a format, files of both kinds are about.
    """
    if name == family(name) or not len(candidates[0]):
        return candidates[0]
    kind = cell_type(name)
    straight = kind.linear.shape(kind.reference)

    def misfit(nodes: np.ndarray) -> float:
        sample = nodes[:: len(nodes) // 64 + 1]
        check_indices(sample, len(points))
        x = points[sample] - points[sample[:, :1]].astype(float)
        return float(np.sum((x - straight @ x[:, : kind.corners]) ** 2))

    return min(candidates, key=misfit)


def standard_or_meshio(block: Block, points: np.ndarray, orders: dict[str, str]) -> Block:
    name, nodes = block
    standard = reordered(name, nodes, orders)
    return name, nodes if standard is nodes else best_fitting(name, points, standard, nodes)


def side(name: str, nodes: np.ndarray, corners: str) -> Block:
    """Return the edge or face of each cell that has these corners, in order round it."""
    own = _between(name, _MESHIO[family(name)])
    ring = [int(corner) for corner in corners]
    edges = [{a, b} for a, b in zip(ring, ring[1:] + ring[:1], strict=True)]
    wanted = [{corner} for corner in ring] + (edges if len(ring) > 2 else []) + [set(ring)]
    columns = [own.index(frozenset(node)) for node in wanted if frozenset(node) in own]
    return type_with(min(len(ring) - 1, 2), len(columns), name), nodes[:, columns]


def sides_of(
    cells: list[Block], indices: np.ndarray, number: int, tables: dict[str, str]
) -> list[Block]:
    """Return side `number`, from 1, of some cells; `tables` lists the corners of every side."""
    blocks, start = [], 0
    for name, nodes in cells:
        rows = indices[(indices >= start) & (indices < start + len(nodes))] - start
        start += len(nodes)
        corners = tables.get(family(name), "").split()
        if len(rows) and 0 < number <= len(corners):
            blocks.append(side(name, nodes[rows], corners[number - 1]))
    return blocks
