"""VTK's cell types, of which meshio drops or refuses pixels, voxels, strips and Lagrange cells."""

import itertools

import numpy as np
from meshio._vtk_common import vtk_to_meshio_type

from ...mesh import CELL_TYPES, MeshError, cell_type
from ..contents import Block, Contents
from .node_orders import best_fitting
from .records import face_type

_EMPTY, _POLYGON = 0, 7
_CHAINS = {2: "vertex", 4: "line", 6: "triangle"}
_RASTER = {8: ("quad", [0, 1, 3, 2]), 11: ("hexahedron", [0, 1, 3, 2, 4, 5, 7, 6])}
_GHOST_OR_HIDDEN = 1 | 32
POLYDATA_TYPES = (2, 4, _POLYGON, 6)  # vertices, lines, polygons, strips: the order of their data
LAGRANGE = {
    68: ("line", "line3", "line4"),
    69: ("triangle", "triangle6", "triangle10"),
    70: ("quad", "quad9", "quad16"),
    71: ("tetra", "tetra10", "tetra20"),
    72: ("hexahedron", "hexahedron27", "hexahedron64"),
    73: ("wedge", "wedge18", "wedge40"),
}
# For each node in the mesh's order, its place in VTK's cell.
# fmt: off
VTK_PLACES = {
    "quad16": [*range(8), 9, 8, 11, 10, 12, 13, 15, 14],
    "tetra20": [*range(10), 11, 10, 15, 14, 13, 12, 19, 16, 18, 17],
    "wedge40": [
        *range(8), 11, 10, 18, 19, 8, 9, 20, 21, 22, 23, 12, 13, 17, 16, 14, 15, 24, 25, 26, 27,
        29, 28, 35, 37, 36, 34, 30, 31, 33, 32, 38, 39,
    ],
    "hexahedron64": [
        *range(10), 14, 15, 24, 25, 10, 11, 26, 27, 13, 12, 28, 29, 30, 31, 16, 17, 22, 23, 18, 19,
        21, 20, 48, 50, 51, 49, 40, 41, 43, 42, 32, 34, 35, 33, 36, 37, 39, 38, 45, 44, 46, 47,
        52, 53, 55, 54, 56, 57, 59, 58, 60, 61, 63, 62,
    ],
}
# fmt: on


def _block(kind: int, nodes: np.ndarray, points: np.ndarray) -> Block:
    width = nodes.shape[1]
    if kind in _CHAINS:
        name = _CHAINS[kind]
        links = np.lib.stride_tricks.sliding_window_view(nodes, cell_type(name).nodes, axis=1)
        if name == "triangle":  # every other triangle of a strip is listed backwards
            links = links.copy()
            links[:, 1::2] = links[:, 1::2][..., [1, 0, 2]]
        return name, links.reshape(-1, cell_type(name).nodes)
    if kind == _POLYGON:
        return face_type(width), nodes
    if kind in LAGRANGE:
        name = next((n for n in LAGRANGE[kind] if cell_type(n).nodes == width), "")
        if not name:
            raise MeshError(
                f"{vtk_to_meshio_type[kind]} cells with {width} nodes are not supported: "
                "orders 1 to 3 are"
            )
        places = VTK_PLACES.get(name, slice(None))
        orders = [nodes[:, places]]
        if name in ("hexahedron27", "hexahedron64"):  # VTK 9 exchanged two edges
            orders.append(_with_last_edges_swapped(nodes)[:, places])
        elif name == "tetra20":  # Gmsh exports these in its own order
            orders.append(nodes)
        return name, best_fitting(name, points, *orders)
    name, raster = _RASTER.get(kind, (vtk_to_meshio_type.get(kind, "unknown"), slice(None)))
    if name not in CELL_TYPES:
        raise MeshError(f"VTK cell type {kind} ({name}) is not supported")
    if width != cell_type(name).nodes:
        raise MeshError(f"a {name} cell has {width} nodes")
    return name, nodes[:, raster]


def _with_last_edges_swapped(nodes: np.ndarray) -> np.ndarray:
    per_edge = round(nodes.shape[1] ** (1 / 3)) - 2
    places = np.arange(nodes.shape[1])
    last_two = slice(8 + 10 * per_edge, 8 + 12 * per_edge)
    places[last_two] = np.roll(places[last_two], per_edge)
    return nodes[:, places]


def vtk_contents(
    points: np.ndarray,
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    point_data: dict[str, np.ndarray],
    cell_data: dict[str, np.ndarray],
) -> Contents:
    """Decode `cells`: the connectivity, where each cell ends in it, and each cell's type."""
    connectivity, ends, kinds = (array.ravel() for array in cells)
    ends = ends.astype(np.int64, copy=False)
    widths = np.diff(ends, prepend=0)
    if len(ends) != len(kinds) or widths.sum() != len(connectivity) or (widths < 0).any():
        raise MeshError("its cell offsets, types and connectivity do not agree")
    for name, values in cell_data.items():
        if len(values) != len(kinds):
            raise MeshError(f"cell data {name!r} has {len(values)} values for {len(kinds)} cells")
    if "HigherOrderDegrees" in cell_data:
        degrees = cell_data.pop("HigherOrderDegrees")
        if np.ptp(degrees[kinds == 70, :2], axis=1).any() or np.ptp(degrees[kinds == 72], 1).any():
            raise MeshError("Lagrange cells whose order differs by direction are not supported")
    if "vtkGhostType" in cell_data:  # copies of cells that another piece owns
        ghosts = cell_data.pop("vtkGhostType").ravel().astype(int) & _GHOST_OR_HIDDEN
        kinds = np.where(ghosts, _EMPTY, kinds)
    changes = np.flatnonzero((kinds[1:] != kinds[:-1]) | (widths[1:] != widths[:-1])) + 1
    bounds = [0, *changes.tolist(), len(kinds)] if len(kinds) else []
    blocks, copies = [], np.zeros(len(kinds), np.int64)
    for start, stop in itertools.pairwise(bounds):
        if kinds[start] != _EMPTY:
            nodes = connectivity[ends[start] - widths[start] : ends[stop - 1]]
            blocks.append(_block(int(kinds[start]), nodes.reshape(stop - start, -1), points))
            copies[start:stop] = len(blocks[-1][1]) // (stop - start)
    if (copies != 1).any():
        cell_data = {name: values.repeat(copies, axis=0) for name, values in cell_data.items()}
    point_data.pop("vtkGhostType", None)
    is_drawing = bool(np.isin(kinds[bounds[:-1]], (_EMPTY, *POLYDATA_TYPES)).all())
    return Contents(points, blocks, point_data, cell_data, is_drawing=is_drawing)


def polydata_cells(
    parts: dict[int, tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join the connectivity and ends of each kind of cell in polygonal data."""
    kinds = [kind for kind in POLYDATA_TYPES if kind in parts]
    if not kinds:
        raise MeshError("it holds no cells")
    widths = [np.diff(parts[kind][1].ravel().astype(np.int64), prepend=0) for kind in kinds]
    connectivity = np.concatenate([parts[kind][0].ravel().astype(np.int64) for kind in kinds])
    return connectivity, np.concatenate(widths).cumsum(), np.repeat(kinds, list(map(len, widths)))
