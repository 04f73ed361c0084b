"""Meshes: cell types, geometry, refinement and point location."""

from .blocks import Block, Group
from .cells import CELL_TYPES, FROM_GMSH, CellType, cell_type
from .errors import MeshError
from .geometry import find_reference, for_ranges, is_undistorted, map_reference
from .inputs import drop_zero_axes
from .measures import lacks_measure
from .mesh import Mesh
from .quadrature import reference_rule
from .rows import find_cells, least_per_owner
from .splits import split_cells

__all__ = [
    "CELL_TYPES",
    "FROM_GMSH",
    "Block",
    "CellType",
    "Group",
    "Mesh",
    "MeshError",
    "cell_type",
    "drop_zero_axes",
    "find_cells",
    "find_reference",
    "for_ranges",
    "is_undistorted",
    "lacks_measure",
    "least_per_owner",
    "map_reference",
    "reference_rule",
    "split_cells",
]
