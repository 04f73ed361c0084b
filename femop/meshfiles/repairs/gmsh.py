"""Gmsh 2.2 and 4.0 to 4.2.

meshio parses the header and plain nodes. Its element and data sections lose the
tags that tie a file together, so those are read here, with the variants that it lacks.
"""

import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from meshio.gmsh import _gmsh40, _gmsh41, common, main

from ...mesh import FROM_GMSH, MeshError, cell_type
from ..contents import Block, Contents, groups_by_tag
from .isolation import private_copy
from .records import Labels, node_labels, runs
from .streams import CUT_SHORT, check_count, decoded, open_bytes, parse_numbers, read_numbers


def _next_line(file: IO[bytes]) -> str:
    return next((decoded(line).strip() for line in iter(file.readline, b"") if line.strip()), "")


def _close_section(file: IO[bytes], name: str) -> None:
    """meshio would skip whatever a too small count leaves over, and accept a missing end."""
    if _next_line(file) != f"$End{name}":
        raise MeshError(f"${name} does not end where its counts say: the file is cut or damaged")


_skip_section = private_copy(common)._fast_forward_to_end_block
_MAIN, _V40, _V41 = (
    private_copy(module, _fast_forward_to_end_block=_close_section)
    for module in (main, _gmsh40, _gmsh41)
)


def _cell_type(number: int) -> tuple[str, int]:
    if number not in common._gmsh_to_meshio_type:
        raise MeshError(
            f"Gmsh element type {number} is not supported (incomplete cells above order 2, "
            "pyramids above order 2, polygons and polyhedra are not)"
        )
    name = common._gmsh_to_meshio_type[number]
    return name, cell_type(name).nodes


def in_meshio_order(name: str, nodes: np.ndarray) -> Block:
    if name in FROM_GMSH:  # meshio leaves these as they are
        return name, nodes[:, FROM_GMSH[name]]
    return name, common._gmsh_to_meshio_order(name, nodes)


class _Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.header()
        self.points: list[np.ndarray] = []
        self.node_tags: list[np.ndarray] = []
        self.cells: list[Block] = []
        self.cell_tags: list[np.ndarray] = []
        self.cell_count = 0
        self.names: dict[tuple[int, int], str] = {}
        self.physical_tags: Any = ({}, {}, {}, {})
        self.members: list[tuple[int, int, np.ndarray]] = []  # dimension, physical tag, cells
        self.data: dict[tuple[str, str], tuple[int, list[tuple[np.ndarray, np.ndarray]]]] = {}

    def header(self) -> None:
        version, size, self.is_text = _MAIN._read_header(self.file)
        self.version = float(version)  # Gmsh writes 4.0 as "4", which meshio takes for 4.1
        if not (2 <= self.version < 3 or self.version in (4.0, 4.1, 4.2)):
            raise MeshError(
                f"MSH version {version} is not supported: save it with Mesh.MshFileVersion = 4.1"
            )
        self.size = size
        self.count_type = f"u{size}" if self.version >= 4.1 else "L"

    def numbers(self, dtype: Any, count: int) -> np.ndarray:
        return read_numbers(self.file, dtype, count, " " if self.is_text else "")

    def counts(self, count: int) -> list[int]:
        return self.numbers(self.count_type, count).tolist()

    def tagged_rows(self, count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        if self.is_text:
            table = self.numbers(float, count * (1 + width)).reshape(count, 1 + width)
            return table[:, 0].astype(np.int64), table[:, 1:]
        table = self.numbers([("tag", "i4"), ("values", "f8", (width,))], count)
        return table["tag"], table["values"]

    def section(self, name: str) -> None:
        if name == "Entities" and self.version == 4.0:
            self.physical_tags = _V40._read_entities(self.file, self.is_text)
        elif name == "MeshFormat":  # a view that was appended to the file
            self.header()
        elif name == "Polytopes":
            raise MeshError("it has polygons or polyhedra, which are not supported in this format")
        elif name == "Nodes":
            self.nodes()
        elif name in ("NodeData", "ElementData"):
            self.tagged_data(name)
        elif name in _OWN_SECTIONS:
            _OWN_SECTIONS[name](self)
            _close_section(self.file, name)
        else:
            _skip_section(self.file, name)

    def physical_names(self) -> None:
        """meshio keeps one group for each name, though dimensions may share it."""
        for _ in range(int(_next_line(self.file))):
            numbers, _, name = _next_line(self.file).partition('"')
            *dim, tag = map(int, numbers.split())
            for own in dim or range(4):  # version 2.0 gives no dimension
                self.names[own, tag] = name.removesuffix('"')

    def partitioned_entities(self) -> None:
        self.counts(1)
        self.tag_list(2)
        self.entities(partitioned=True)

    def entities(self, partitioned: bool = False) -> None:
        for dim, count in enumerate(self.counts(4)):
            for _ in range(count):
                tag, *parent = self.numbers("i4", 3 if partitioned else 1).tolist()
                if partitioned:
                    self.tag_list()
                self.numbers(float, 3 if dim == 0 and self.version >= 4.1 else 6)
                tags = self.tag_list()
                # A cut between partitions inherits the groups of the entity that it cuts.
                self.physical_tags[dim][tag] = [] if parent and parent[0] != dim else tags
                if dim:
                    self.tag_list()
                if dim and self.version >= 4.2:
                    self.tag_list(2)  # the dimension and tag of each embedded entity

    def tag_list(self, width: int = 1) -> list[int]:
        return self.numbers("i4", width * self.counts(1)[0]).tolist()

    def nodes(self) -> None:
        start = self.file.tell()
        if self.version < 4:
            self.add_nodes(*self.tagged_rows(int(_next_line(self.file)), 3))
            return _close_section(self.file, "Nodes")
        if self.version >= 4.1:
            total = self.counts(4)[1]
            check_count(self.file, total)
            self.file.seek(start)
            try:
                points, tags, _ = _V41._read_nodes(self.file, self.is_text, self.size)
                return self.add_nodes(tags + 1, points)
            except _V41.ReadError:  # parametric nodes
                self.file.seek(start)
        for _ in range(self.counts(4 if self.version >= 4.1 else 2)[0]):
            dim, _, parametric = self.block_header()
            count, width = self.counts(1)[0], 3 + dim * bool(parametric)
            if self.version >= 4.1:
                tags = self.numbers(self.count_type, count)
                self.add_nodes(tags, self.numbers(float, count * width).reshape(count, width))
            else:
                self.add_nodes(*self.tagged_rows(count, width))
        return _close_section(self.file, "Nodes")

    def parametric_nodes(self) -> None:
        """Version 2.2 follows the coordinates with a dimension, an entity and parameters."""
        count = int(_next_line(self.file))
        check_count(self.file, count)
        table = np.empty((count, 4))
        for row in table:
            if self.is_text:
                row[:] = self.file.readline().split()[:4]
            else:
                row[0], row[1:] = self.numbers("i4", 1)[0], self.numbers(float, 3)
                self.numbers(float, self.numbers("i4", 2)[0] % 3)
        self.add_nodes(table[:, 0], table[:, 1:])

    def add_nodes(self, tags: np.ndarray, rows: np.ndarray) -> None:
        self.node_tags.append(tags.astype(np.int64, copy=False))
        self.points.append(rows[:, :3])

    def block_header(self) -> tuple[int, int, int]:
        first, second, kind = self.numbers("i4", 3).tolist()
        return (first, second, kind) if self.version >= 4.1 else (second, first, kind)

    def elements(self) -> None:
        if self.version < 4:
            return self.listed_elements()
        blocks, total, *_ = self.counts(4 if self.version >= 4.1 else 2)
        before = self.cell_count
        for _ in range(blocks):
            dim, entity, kind = self.block_header()
            (name, width), count = _cell_type(kind), self.counts(1)[0]
            index_type = f"i{self.size}" if self.version >= 4.1 else "i4"
            table = self.numbers(index_type, count * (1 + width)).reshape(count, 1 + width)
            cells = self.add_cells(name, table[:, 0], table[:, 1:])
            self.members += [(dim, tag, cells) for tag in self.physical_tags[dim].get(entity, ())]
        if self.cell_count - before > total:
            raise MeshError(f"$Elements holds more than the {total} elements that it declares")

    def listed_elements(self) -> None:
        """Version 2.2, where each element carries its own physical tag."""
        count = int(_next_line(self.file))
        start, rest = self.file.tell(), self.file.read()
        end = rest.find(b"$EndElements")
        if end < 0:
            raise MeshError(CUT_SHORT)
        self.file.seek(start + end)
        if self.is_text:
            tables = runs(parse_numbers(rest[:end], np.int64), _text_element)
            blocks = [(t[0, 1], t[:, 0], t[:, 3:]) for t in tables]
        else:
            blocks = []
            for t in runs(np.frombuffer(rest, "i4", end // 4), _binary_elements):
                rows = t[:, 3:].reshape(len(t) * t[0, 1], -1)
                blocks.append((t[0, 0], rows[:, 0], rows[:, 1:]))
        if sum(len(tags) for _, tags, _ in blocks) != count:
            raise MeshError(f"$Elements does not hold the {count} elements that it declares")
        for kind, tags, rows in blocks:
            name, width = _cell_type(kind)
            cells = self.add_cells(name, tags, rows[:, -width:])
            if rows.shape[1] > width:
                dim = cell_type(name).dim
                self.members += [(dim, t, cells[r]) for t, r in groups_by_tag(rows[:, 0]) if t]

    def add_cells(self, name: str, tags: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        self.cells.append((name, nodes))
        self.cell_tags.append(tags)
        self.cell_count += len(tags)
        return np.arange(self.cell_count - len(tags), self.cell_count)

    def tagged_data(self, section: str) -> None:
        """Keep a view's last step, which may come in several parts."""
        strings, _, integers = (self.header_list() for _ in range(3))
        step, width, count = map(int, integers[:3])
        key = section, re.sub('^"|"$', "", strings[0]) if strings else section
        if key not in self.data or self.data[key][0] != step:
            self.data[key] = step, []
        check_count(self.file, width * max(count, 1))
        parts = self.data[key][1]
        if self.version < 4.2:
            parts.append(self.tagged_rows(count, width))
        else:  # in blocks, each with its tags ahead of its values
            for _ in range(self.counts(4)[0]):
                tags = self.numbers(self.count_type, self.counts(1)[0])
                parts.append((tags, self.numbers(float, len(tags) * width).reshape(-1, width)))
        _close_section(self.file, section)

    def header_list(self) -> list[str]:
        count = int(_next_line(self.file))
        check_count(self.file, count)
        return [_next_line(self.file) for _ in range(count)]

    def contents(self) -> Contents:
        if not self.points or not self.cells:
            raise MeshError("it has no nodes or no elements")
        points = np.concatenate(self.points)
        nodes = node_labels(np.concatenate(self.node_tags), points)
        if not nodes.consecutive:  # each view that is appended to a file repeats the nodes
            kept = np.sort(np.unique(nodes.labels, return_index=True)[1])
            points, nodes = points[kept], Labels(nodes.labels[kept], "node")
        found = Contents(points, [in_meshio_order(t, nodes.rows(c)) for t, c in self.cells])
        for dim, signed_tag, cells in self.members:
            tag = abs(int(signed_tag))
            label = self.names.get((dim, tag)) or tag
            found.groups.append((label, cells))
            if tag:
                found.group_numbers[dim, label] = tag
        for (section, name), (_, parts) in self.data.items():
            if not parts:
                continue
            on_nodes = section == "NodeData"
            labels = nodes if on_nodes else Labels(np.concatenate(self.cell_tags), "element")
            field = np.full((len(labels.labels), parts[0][1].shape[1]), np.nan)
            for tags, values in parts:
                rows = labels.find(tags)  # a view may cover elements that were not saved
                field[rows[rows >= 0]] = values[rows >= 0]
            if not labels.consecutive:  # an element that is listed again shares its value
                field = field[labels.find(labels.labels)]
            (found.point_data if on_nodes else found.cell_data)[name] = field
        return found


_OWN_SECTIONS = {
    "PhysicalNames": _Reader.physical_names,
    "Entities": _Reader.entities,
    "PartitionedEntities": _Reader.partitioned_entities,
    "ParametricNodes": _Reader.parametric_nodes,
    "Elements": _Reader.elements,
}


def _text_element(rest: np.ndarray) -> tuple[int, list[int]]:
    _, kind, tags = rest[:3].tolist()
    return 3 + max(tags, 0) + _cell_type(kind)[1], [1, 2]


def _binary_elements(rest: np.ndarray) -> tuple[int, list[int]]:
    kind, count, tags = rest[:3].tolist()
    return 3 + count * (1 + tags + _cell_type(kind)[1]), [0, 1, 2]


def read(path: Path) -> Contents:
    with open_bytes(path) as file:
        while (line := _next_line(file)) == "$Comments":
            _skip_section(file, "Comments")
        if line != "$MeshFormat":
            raise MeshError(_other_format(line))
        reader = _Reader(file)
        while line := _next_line(file):
            if not line.startswith("$"):
                raise MeshError(f"the line {line[:40]!r} is outside any section")
            reader.section(line[1:])
    return reader.contents()


def _other_format(first_line: str) -> str:
    if re.fullmatch(r"\d+\s+\d+\s+\d+", first_line):
        return "it is in FreeFEM's format, which is not supported: save it as Medit .mesh"
    if first_line.startswith("("):
        return "it is in ANSYS Fluent's format, which is not supported"
    if first_line == "$NOD":
        return "MSH version 1 is not supported: save it as 4.1 or 2.2"
    return "it does not start with $MeshFormat, as a Gmsh file does"
