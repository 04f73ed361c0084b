"""Writes Gmsh's text format 2.2, which lists a cell once for each group that it is in."""

import itertools
from pathlib import Path
from typing import TextIO

import numpy as np
from meshio.gmsh.common import _meshio_to_gmsh_type

from ...mesh import Mesh, cell_type
from ..contents import Block, groups_by_tag, in_space
from ..repairs.gmsh import in_meshio_order


def _write_rows(file: TextIO, row: str, table: np.ndarray) -> None:
    for start in range(0, len(table), 10_000):
        part = table[start : start + 10_000]
        file.write((row + "\n") * len(part) % tuple(part.ravel().tolist()))


def _write_numbered(file: TextIO, values: np.ndarray) -> None:
    table = np.column_stack([np.arange(1.0, len(values) + 1), values])
    _write_rows(file, "%d" + " %r" * (table.shape[1] - 1), table)


def _check(mesh: Mesh, fields: list[tuple[str, np.ndarray]]) -> None:
    if lacking := {name for name, _ in mesh.cells} - set(_meshio_to_gmsh_type):
        raise ValueError(f"Gmsh has no {', '.join(sorted(lacking))} cells: write .vtu")
    for name in (*mesh.regions, *mesh.boundaries, *(name for name, _ in fields)):
        if not isinstance(name, str) or not name.isprintable() or '"' in name or not name:
            raise ValueError(f"Gmsh cannot hold the name {name!r}: write .vtu or .xdmf")
    for name, values in fields:
        exact = values.dtype.kind == "f" or np.abs(values).max() <= 2**53
        if values.dtype.kind == "c" or values.shape[1:] not in ((), (1,), (3,), (9,)) or not exact:
            raise ValueError(
                f"Gmsh holds real fields of 1, 3 or 9 components, which {name!r} is not: "
                "write .vtu or .xdmf"
            )


def _physical_tags(mesh: Mesh, groups: list[tuple[int, str]]) -> list[int]:
    """Keep the groups' numbers, by which solvers refer to them, and give new groups free ones."""
    free = itertools.count(max(mesh.group_numbers.values(), default=0) + 1)
    tags: dict[tuple[int, int], None] = {}
    for dim, name in groups:
        tag = mesh.group_numbers.get((dim, name))
        tags[dim, tag if tag and (dim, tag) not in tags else next(free)] = None
    return [tag for _, tag in tags]


def _listings(mesh: Mesh, tags: list[int]) -> list[tuple[Block, np.ndarray]]:
    """Return blocks with the physical tag of each cell. The mesh's own come first, in order."""
    starts = np.cumsum([0, *(len(nodes) for _, nodes in mesh.cells)])
    first_tag, again = np.zeros(starts[-1], np.int64), []
    for tag, cells in zip(tags, mesh.regions.values(), strict=False):
        taken = cells[first_tag[cells] > 0]
        first_tag[cells[first_tag[cells] == 0]] = tag
        for block, rows in groups_by_tag(np.searchsorted(starts, taken, side="right") - 1):
            name, nodes = mesh.cells[block]
            again.append(((name, nodes[taken[rows] - starts[block]]), np.full(len(rows), tag)))
    for tag, sides in zip(tags[len(mesh.regions) :], mesh.boundaries.values(), strict=True):
        again += [((name, nodes), np.full(len(nodes), tag)) for name, nodes in sides]
    return [*zip(mesh.cells, np.split(first_tag, starts[1:-1]), strict=True), *again]


def write(
    path: Path, mesh: Mesh, point_data: dict[str, np.ndarray], cell_data: dict[str, np.ndarray]
) -> None:
    _check(mesh, [*point_data.items(), *cell_data.items()])
    groups = [(mesh.dim, name) for name in mesh.regions]
    groups += [(cell_type(sides[0][0]).dim, name) for name, sides in mesh.boundaries.items()]
    physical = _physical_tags(mesh, groups)
    listings = _listings(mesh, physical)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$PhysicalNames\n{len(groups)}\n")
        for tag, (dim, name) in zip(physical, groups, strict=True):
            file.write(f'{dim} {tag} "{name}"\n')
        file.write(f"$EndPhysicalNames\n$Nodes\n{len(mesh.points)}\n")
        _write_numbered(file, in_space(mesh.points))
        file.write(f"$EndNodes\n$Elements\n{sum(len(tags) for _, tags in listings)}\n")
        done = 0
        for (name, nodes), tags in listings:
            _, places = in_meshio_order(name, np.arange(nodes.shape[1])[None])
            numbers = np.arange(done + 1, (done := done + len(nodes)) + 1)
            # Gmsh attaches groups to entities, so each group gets an entity of its own.
            table = np.column_stack([numbers, tags, tags + 1, nodes[:, np.argsort(places[0])] + 1])
            row = f"%d {_meshio_to_gmsh_type[name]} 2" + " %d" * (table.shape[1] - 1)
            _write_rows(file, row, table)
        file.write("$EndElements\n")
        for section, fields in (("NodeData", point_data), ("ElementData", cell_data)):
            for name, values in fields.items():
                width = values.size // len(values)
                file.write(f'${section}\n1\n"{name}"\n1\n0.0\n3\n0\n{width}\n{len(values)}\n')
                _write_numbered(file, values)
                file.write(f"$End{section}\n")
