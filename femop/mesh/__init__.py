"""Meshes: cell types, geometry, refinement and point location."""

from .blocks import Block, Group, joined
from .cells import CELL_TYPES, FROM_GMSH, CellType, cell_type
from .errors import MeshError
from .geometry import find_reference, for_ranges, is_undistorted
from .inputs import drop_zero_axes
from .jacobians import map_reference, map_rule
from .measures import lacks_measure
from .mesh import Mesh, require_mesh
from .quadrature import Rule, reference_rule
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
    "Rule",
    "cell_type",
    "drop_zero_axes",
    "find_cells",
    "find_reference",
    "for_ranges",
    "is_undistorted",
    "joined",
    "lacks_measure",
    "least_per_owner",
    "map_reference",
    "map_rule",
    "reference_rule",
    "require_mesh",
    "split_cells",
]
