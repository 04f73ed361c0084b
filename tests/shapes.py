"""Small conforming meshes of every cell type. All of them fill the unit interval, square or cube.

box("wedge15", 2)                 # 2 divisions along each axis
box("hexahedron", 3, bend=0.1)    # inner nodes moved: warped or curved cells, the same domain
mixed(3, order=2)                 # hexahedra, wedges, pyramids and tetrahedra together
lifted(box("quad9"))              # a curved surface in 3D
"""

import itertools

import numpy as np

from femop.mesh import CELL_TYPES, Mesh, cell_type

TYPES = CELL_TYPES[1:]
LINEAR_TYPES = tuple(name for name in TYPES if cell_type(name).order == 1)
SIMPLEX_TYPES = tuple(name for name in TYPES if cell_type(name).linear.is_affine)


def _fill_unit_box(family):
    """Return the (cells, corners, dim) corners of cells that fill one box."""
    kind, cube = cell_type(family), cell_type("hexahedron")
    if family in ("triangle", "tetra"):
        steps = itertools.permutations(np.eye(kind.dim))
        return np.array([np.cumsum([np.zeros(kind.dim), *path], axis=0) for path in steps])
    if family == "wedge":
        halves = _fill_unit_box("triangle")
        return np.array([[(*corner, z) for z in (0, 1) for corner in half] for half in halves])
    if family == "pyramid":
        return np.array([[*cube.reference[face[::-1]], cube.centre] for _, face in cube.facets])
    return kind.reference[None]


def from_corners(blocks, bend=0.0):
    """Return the mesh of (type, (cells, corners, dim) coordinates) blocks, sharing equal nodes."""
    kinds = [cell_type(name) for name, _ in blocks]
    nodes = [
        kind.linear.shape(kind.reference) @ corners
        for kind, (_, corners) in zip(kinds, blocks, strict=True)
    ]
    listed = np.concatenate([block.reshape(-1, block.shape[-1]) for block in nodes])
    _, first, numbers = np.unique(
        np.rint(listed * 1e9).astype(int), axis=0, return_index=True, return_inverse=True
    )
    points = listed[first]
    bump = np.prod(4 * points * (1 - points), axis=1, keepdims=True)
    points = points + bend * bump * np.array([1.0, -0.7, 0.5])[: points.shape[1]]
    stops = np.cumsum([block[..., 0].size for block in nodes])
    parts = zip(kinds, np.split(numbers.ravel(), stops[:-1]), strict=True)
    return Mesh(points, [(kind.name, part.reshape(-1, kind.nodes)) for kind, part in parts])


def box(name, divisions=2, bend=0.0):
    """Return the unit box in cells of one type. Up to a `bend` of 0.1, no cell tangles."""
    kind = cell_type(name)
    origins = np.array(list(itertools.product(range(divisions), repeat=kind.dim)))
    corners = (origins[:, None, None] + _fill_unit_box(kind.family)) / divisions
    return from_corners([(name, corners.reshape(-1, kind.corners, kind.dim))], bend)


def mixed(dim, order=1, bend=0.0):
    """Return the unit square or cube in cells of every family, of first or second order."""
    if dim == 2:
        blocks = [("quad", _fill_unit_box("quad")), ("triangle", _fill_unit_box("triangle"))]
        places = [0, 1]
    else:
        pyramids = _fill_unit_box("pyramid")  # the first has its base on the outside, at z = 0
        blocks = [
            ("hexahedron", _fill_unit_box("hexahedron")),
            ("pyramid", pyramids[1:]),
            ("tetra", pyramids[0][[[0, 1, 2, 4], [0, 2, 3, 4]]]),
            ("wedge", _fill_unit_box("wedge")),
        ]
        places = [0, 1, 1, 2]
    second = {"quad": 9, "triangle": 6, "hexahedron": 27, "pyramid": 14, "tetra": 10, "wedge": 18}
    along = np.eye(dim)[0]
    return from_corners(
        [
            (
                f"{family}{second[family]}" if order == 2 else family,
                (corners + place * along) / (1 + places[-1] * along),
            )
            for (family, corners), place in zip(blocks, places, strict=True)
        ],
        bend,
    )


def moved(mesh, points):
    """Return `mesh` with other coordinates."""
    return Mesh(points, mesh.cells, regions=mesh.regions, boundaries=mesh.boundaries)


def lifted(mesh, height=0.3):
    """Return a mesh of lines or of surface cells, bent into one more dimension."""
    lift = height * (mesh.points.sum(axis=1) ** 2)
    return moved(mesh, np.column_stack([mesh.points, lift]))
