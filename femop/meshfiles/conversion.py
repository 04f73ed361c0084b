"""Converts meshes to and from meshio's."""

from typing import Any

import numpy as np

from ..mesh import Mesh, MeshError, cell_type
from .assembly import assembled
from .contents import Contents, contents_of, groups_by_tag

_BOOKKEEPING = ("gmsh:dim_tags", "gmsh:geometrical", "gmsh:bounding_entities")


def from_meshio(mesh: Any) -> Mesh:
    """Convert a `meshio.Mesh` by the rules of `read_mesh`.

    Cell sets, Gmsh's physical groups and MED's families become regions and boundary groups.
    """
    try:
        if any(block.type.startswith("polyhedron") for block in mesh.cells):
            raise ValueError("polyhedra are not supported")
        found = contents_of(mesh)
        _add_groups(found, mesh)
        for name in _BOOKKEEPING:
            found.point_data.pop(name, None)
            found.cell_data.pop(name, None)
        return assembled(found)
    except ValueError as error:
        raise MeshError(f"cannot convert the meshio mesh: {error}") from error


def _add_groups(found: Contents, mesh: Any) -> None:
    starts = np.cumsum([0, *(len(nodes) for _, nodes in found.cells)])
    for name, parts in mesh.cell_sets.items():
        for start, stop, rows in zip(starts, starts[1:], parts, strict=False):
            if rows is not None and name not in _BOOKKEEPING:
                cells = np.asarray(rows, dtype=np.int64).ravel()
                if ((cells < 0) | (cells >= stop - start)).any():
                    raise ValueError(f"the cell set {name!r} has an index outside its block")
                found.groups.append((name, start + cells))
    if (physical := found.cell_data.pop("gmsh:physical", None)) is not None:
        names = {tuple(np.ravel(value)): name for name, value in mesh.field_data.items()}
        for start, (name, nodes) in zip(starts, found.cells, strict=False):
            for tag, rows in groups_by_tag(physical[start : start + len(nodes)]):
                if tag:
                    found.groups.append((names.get((tag, cell_type(name).dim), tag), start + rows))
    if hasattr(mesh, "cell_tags") and "cell_tags" in found.cell_data:
        for family, rows in groups_by_tag(found.cell_data.pop("cell_tags")):
            found.groups += [(name, rows) for name in mesh.cell_tags.get(family, ())]


def to_meshio(mesh: Mesh) -> Any:
    """Return a `meshio.Mesh` with copies of the arrays.

    Regions and boundary groups become cell sets. The boundary cells follow the mesh's own in
    further blocks, on which cell data is NaN, or zero for integers.
    """
    import meshio

    sides = [(label, block) for label, blocks in mesh.boundaries.items() for block in blocks]
    blocks = []
    for name, nodes in (*mesh.cells, *(block for _, block in sides)):
        block = meshio.CellBlock("vertex", nodes.copy())
        block.type, block.dim = name, cell_type(name).dim  # its constructor lacks some types
        blocks.append(block)
    starts = np.cumsum([0, *map(len, blocks)])
    cell_data = {}
    for name, values in mesh.cell_data.items():
        shape = (starts[-1] - len(values), *values.shape[1:])
        padding = np.full(shape, np.nan if values.dtype.kind in "fc" else 0, values.dtype)
        cell_data[name] = np.split(np.concatenate([values, padding]), starts[1:-1])
    groups = {name: np.sort(cells) for name, cells in mesh.regions.items()}
    for i, (label, _) in enumerate(sides, len(mesh.cells)):
        groups[label] = np.append(groups.get(label, starts[:0]), np.arange(*starts[i : i + 2]))
    cell_sets = {
        name: [
            part - start
            for part, start in zip(
                np.split(cells, cells.searchsorted(starts[1:-1])), starts, strict=False
            )
        ]
        for name, cells in groups.items()
    }
    point_data = {name: values.copy() for name, values in mesh.point_data.items()}
    return meshio.Mesh(mesh.points.copy(), blocks, point_data, cell_data, cell_sets=cell_sets)
