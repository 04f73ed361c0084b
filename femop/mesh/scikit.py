"""The one door to scikit-fem: conversions, and its way of splitting each reference cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from .blocks import Block, Group, group_blocks, mask_of, used_points
from .cells import CellType, cell_type
from .contents import Contents
from .errors import MeshError
from .rows import find_cells

_CLASSES = {
    "line": "MeshLine1",
    "triangle": "MeshTri1",
    "triangle6": "MeshTri2",
    "quad": "MeshQuad1",
    "quad9": "MeshQuad2",
    "tetra": "MeshTet1",
    "tetra10": "MeshTet2",
    "hexahedron": "MeshHex1",
    "hexahedron27": "MeshHex2",
    "wedge": "MeshWedge1",
}


def reference_split(family: str) -> Array:
    """Return the (children, corners, dim) corners of the reference cell's children."""
    kind = cell_type(family)
    columns = _columns(kind)
    parent = _class_of(kind)(kind.reference.T.copy(), columns[:, None].copy())
    fine = parent.refined()
    return fine.p.T[fine.t.T[:, np.argsort(columns)]]


def contents_from_skfem(mesh: Any) -> Contents:
    """Return the cells, subdomains and boundaries of a scikit-fem mesh."""
    element = getattr(mesh, "elem", None)
    kinds = [kind for kind in map(cell_type, _CLASSES) if _class_of(kind).elem is element]
    if not kinds:
        raise MeshError(
            f"cannot convert a {type(mesh).__name__}: "
            f"the scikit-fem meshes that convert are {', '.join(_CLASSES.values())}"
        )
    kind = kinds[0]
    nodes = mesh.dofs.element_dofs.T[:, np.argsort(_columns(kind))]
    used = used_points([Block(kind.name, nodes)], mesh.doflocs.shape[1])
    numbers = np.cumsum(used) - 1
    boundaries = {}
    for name, facets in (mesh.boundaries or {}).items():
        chosen = np.asarray(facets)
        known, owners = mesh.facets.T[chosen], nodes[mesh.f2t[0, chosen]]
        blocks = []
        for facet, local in kind.facets:
            corners = owners[:, local[: facet.corners]]
            same = corners[:, :, None] == known[:, None]
            wanted = same.any(axis=1).all(axis=1) & same.any(axis=2).all(axis=1)
            blocks.append(Block(facet.name, numbers[owners[wanted][:, local]]))
        boundaries[name] = [Block(g.kind.name, g.nodes) for g in group_blocks(blocks)]
    cells = [Block(kind.name, numbers[nodes])]
    regions = dict(mesh.subdomains or {})
    return Contents(mesh.doflocs.T[used], cells, {}, {}, regions, boundaries, np.flatnonzero(used))


def contents_to_skfem(contents: Contents, pieces: Sequence[Group]) -> Any:
    """Return a scikit-fem mesh with the same cells in the same order."""
    kind, nodes, cells = pieces[0]
    if len(pieces) > 1 or len(cells) != contents.cell_count:
        raise MeshError(
            "scikit-fem cannot hold mixed, collapsed or non-convex cells; this mesh comes to "
            + " and ".join(f"{len(piece.cells)} {piece.kind.name}" for piece in pieces)
        )
    if kind.name not in _CLASSES:
        raise MeshError(f"scikit-fem cannot hold {kind.name} cells, only {', '.join(_CLASSES)}")
    if kind.dim != contents.points.shape[1]:
        raise MeshError(
            f"scikit-fem cannot hold {kind.name} cells embedded in {contents.points.shape[1]}D"
        )
    nodes = nodes.take(np.argsort(cells, kind="stable"), axis=0).take(_columns(kind), axis=1)
    # scikit-fem numbers the corners first, and the other nodes by its own edges and facets.
    is_corner = mask_of(nodes[:, : kind.corners], len(contents.points))
    corners = np.flatnonzero(is_corner)
    linear = _class_of(kind.linear)
    options = {"sort_t": False} if kind.order > 1 else {}
    topology = np.ascontiguousarray((np.cumsum(is_corner) - 1)[nodes[:, : kind.corners].T])
    mesh = linear(np.ascontiguousarray(contents.points[corners].T), topology, **options)
    if kind.order > 1:
        mesh = _class_of(kind).from_mesh(mesh)
        mesh.doflocs[:, mesh.dofs.element_dofs.T] = contents.points.T[:, nodes]
    if contents.regions:
        mesh = mesh.with_subdomains({name: np.array(c) for name, c in contents.regions.items()})
    boundaries = {
        name: _facet_numbers(corners[mesh.facets.T], name, facets)
        for name, blocks in contents.boundaries.items()
        if (facets := [g for g in group_blocks(blocks) if g.kind.dim == kind.dim - 1])
    }
    return mesh.with_boundaries(boundaries) if boundaries else mesh


def _facet_numbers(known: Array, name: str, facets: Sequence[Group]) -> Array:
    def padded(corners: Array) -> Array:
        # scikit-fem stores a wedge's triangles as four corners, one of them repeated.
        rows = np.full(corners.shape[:1] + known.shape[1:], -1)
        ordered = np.sort(corners, axis=1)[:, : known.shape[1]]
        rows[:, : ordered.shape[1]] = np.where(np.diff(ordered, prepend=-1) > 0, ordered, -1)
        return rows

    wanted = np.concatenate([padded(g.nodes[:, : g.kind.corners]) for g in facets])
    numbers = find_cells(wanted, padded(known))
    if (numbers < 0).any():
        raise MeshError(f"scikit-fem cannot hold boundary {name!r}: it is not made of facets")
    return np.unique(numbers)


def _class_of(kind: CellType) -> Any:
    import skfem

    return getattr(skfem, _CLASSES[kind.name])


def _columns(kind: CellType) -> Array:
    """Return which of our nodes stands at each of scikit-fem's."""
    theirs = _class_of(kind).elem.doflocs
    return np.abs(theirs[:, None] - kind.reference).sum(axis=-1).argmin(axis=1)
