"""XDMF. meshio reads the data items; it lacks several grids, time series and most mixed cells."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from meshio._common import num_nodes_per_cell
from meshio.xdmf import common
from meshio.xdmf.main import XdmfReader

from ...mesh import MeshError, find_cells
from ..contents import Block, Contents, groups_by_tag, joined, stacked_fields
from ..flat_fields import NOTE_PREFIX
from .records import face_type, runs
from .streams import companion, parse_numbers, read_numbers

_TYPES = {name.lower(): kind for name, kind in common.xdmf_to_meshio_type.items()}
_COUNTED = (1, 2, 3)  # in a mixed list, the length of these follows their type


class _Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = ElementTree.fromstring(path.read_bytes().lstrip())
        self.holder = Element("holder")
        self.holder.append(self.root)
        self.arrays: dict[Element, np.ndarray] = {}

    def pointed_to(self, pointer: str) -> list[Element]:
        """Follow the forms of XPointer that FEniCS, DOLFINx and meshio write."""
        if steps := re.fullmatch(r"element\(([/\d]+)\)", pointer):
            found = [self.holder]
            for step in steps[1].split("/")[1:]:
                found = [found[0][int(step) - 1]]
            return found
        xpath = re.sub(r"^xpointer\((.*)\)$", r"\1", pointer.strip())
        tags = re.findall(r"self::(\w+)", xpath)
        found = self.holder.findall("." + re.sub(r"\[self::.*\]", "", xpath))
        if not found:
            raise MeshError(f"the reference {pointer!r} leads nowhere")
        return [element for element in found if not tags or element.tag in tags]

    def children(self, parent: Element, tag: str) -> list[Element]:
        found = []
        for child in parent:
            if child.tag.endswith("}include"):
                if child.get("href"):
                    raise MeshError("XInclude of another file is not supported")
                found += self.pointed_to(child.attrib["xpointer"])
            elif reference := child.get("Reference"):
                found += self.pointed_to(child.text or "" if reference == "XML" else reference)[:1]
            else:
                found.append(child)
        return [element for element in found if element.tag == tag]

    def grids(self, parent: Element, seen: set[Element]) -> Iterator[Element]:
        """Yield the grids that have cells; of a time series, those of the last step."""
        grids = self.children(parent, "Grid")
        if parent.get("CollectionType", "").lower() == "temporal":
            grids = grids[-1:]
        for grid in grids:
            if grid not in seen:
                seen.add(grid)
                is_leaf = self.children(grid, "Topology") and not self.children(grid, "Grid")
                if not is_leaf and not self.children(grid, "Grid"):
                    raise MeshError(f"the grid {grid.get('Name', '')!r} has no topology")
                yield from [grid] if is_leaf else self.grids(grid, seen)

    def items(self, parent: Element) -> list[np.ndarray]:
        items = self.children(parent, "DataItem")
        if not items:
            raise MeshError(f"a {parent.tag} has no data: structured grids are not supported")
        for item in items:
            if item not in self.arrays:
                self.arrays[item] = self.array(item, whole=parent.tag == "Topology")
        return [self.arrays[item] for item in items]

    def array(self, item: Element, whole: bool) -> np.ndarray:
        if item.get("ItemType", "Uniform").lower() != "uniform":
            raise MeshError(f"data items of type {item.get('ItemType')} are not supported")
        shape = [int(size) for size in item.attrib["Dimensions"].split()]
        kind = item.get("NumberType") or item.get("DataType") or ("Int" if whole else "Float")
        form, text = item.get("Format", "XML").upper(), (item.text or "").strip()
        if form == "XML":  # meshio would round text to the default precision of four bytes
            return parse_numbers(text, float if kind == "Float" else np.int64).reshape(shape)
        if form == "BINARY":  # meshio looks in the working folder, and ignores order and offset
            order = {"Big": ">", "Little": "<"}.get(item.get("Endian", ""), "=")
            size = "1" if "Char" in kind else item.get("Precision", "4")
            with companion(self.path, text).open("rb") as file:
                file.seek(int(item.get("Seek", 0)))
                return read_numbers(
                    file, order + kind[0].lower().replace("c", "i") + size, np.prod(shape)
                ).reshape(shape)
        companion(self.path, text.partition(":")[0])
        plain = Element("DataItem", Dimensions="", Format="HDF")
        plain.text = text
        values = XdmfReader(self.path)._read_data_item(plain)
        return values.reshape(shape) if values.size == np.prod(shape) else values

    def points(self, grid: Element) -> np.ndarray:
        geometry = self.children(grid, "Geometry")[0]
        kind = (geometry.get("GeometryType") or geometry.get("Type", "XYZ")).upper()
        if kind in ("X_Y", "X_Y_Z"):
            return np.column_stack([axis.ravel() for axis in self.items(geometry)])
        if kind not in ("X", "XY", "XYZ"):
            raise MeshError(f"the geometry type {kind} is not supported")
        points = self.items(geometry)[0]
        return points if points.shape[1:] in ((1,), (2,), (3,)) else points.reshape(-1, len(kind))

    def cells(self, grid: Element) -> list[Block]:
        topology = self.children(grid, "Topology")[0]
        kind = topology.get("TopologyType") or topology.get("Type", "")
        if kind.lower() not in (*_TYPES, "mixed", "polygon"):
            raise MeshError(f"the topology type {kind!r} is not supported")
        nodes, base = self.items(topology)[0], int(topology.get("BaseOffset", 0))
        if kind.lower() == "mixed":
            blocks = [_mixed_block(table) for table in runs(nodes.ravel(), _mixed_layout)]
        elif kind.lower() in ("polygon", "polyline"):
            width = int(topology.get("NodesPerElement", nodes.shape[-1] if nodes.ndim > 1 else 2))
            blocks = [_counted_block(kind.lower() == "polyline", nodes.reshape(-1, width))]
        else:
            name = _supported(_TYPES[kind.lower()])
            blocks = [(name, nodes.reshape(-1, num_nodes_per_cell[name]))]
        return [(name, rows - base) for name, rows in blocks] if base else blocks

    def fields(self, grid: Element, centre: str, rows: int) -> dict[str, np.ndarray]:
        fields = {}
        for attribute in self.children(grid, "Attribute"):
            if attribute.get("Center", "Node").lower() == centre:
                values = self.items(attribute)[0]
                values = values[..., 0] if values.shape[2:] == (1,) else values
                fits = len(values) == rows or not rows or values.size % rows
                fields[attribute.attrib["Name"]] = values if fits else values.reshape(rows, -1)
        return fields


def _supported(name: str) -> str:
    if num_nodes_per_cell[name] > 27:  # XDMF has an order of its own for their nodes
        raise MeshError(f"{name} cells are not supported in XDMF")
    return name


def _counted_block(is_line: bool, nodes: np.ndarray) -> Block:
    if is_line and nodes.shape[1] != 2:
        raise MeshError(f"polylines of {nodes.shape[1]} nodes are not supported")
    return face_type(nodes.shape[1]), nodes


def _mixed_layout(rest: np.ndarray) -> tuple[int, list[int]]:
    if rest[0] in _COUNTED:
        return 2 + max(int(rest[1]), 0), [0, 1]
    if rest[0] not in common.xdmf_idx_to_meshio_type:
        raise MeshError(f"XDMF cell type {rest[0]} is not supported")
    return 1 + num_nodes_per_cell[common.xdmf_idx_to_meshio_type[rest[0]]], [0]


def _mixed_block(table: np.ndarray) -> Block:
    if table[0, 0] == 1:
        return "vertex", table[:, 2:3]
    if table[0, 0] in _COUNTED:
        return _counted_block(table[0, 0] == 2, table[:, 2:])
    return _supported(common.xdmf_idx_to_meshio_type[table[0, 0]]), table[:, 1:]


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or np.array_equal(a, b)


def _places(piece: Contents, grid: Contents) -> np.ndarray:
    """Return where each cell of a grid is in the piece, after adding those that are new."""
    count = piece.cell_count
    if len(piece.cells) == len(grid.cells) and all(
        a[0] == b[0] and _same(a[1], b[1]) for a, b in zip(piece.cells, grid.cells, strict=True)
    ):
        return np.arange(count)
    if len(grid.cells) == 1 and grid.cells[0][0] == piece.cells[0][0]:
        places = find_cells(grid.cells[0][1].astype(np.int64), piece.cells[0][1].astype(np.int64))
        if (places >= 0).all():
            return places
    piece.cells += grid.cells
    piece.cell_data = stacked_fields([piece.cell_data, {}], [count, grid.cell_count])
    return count + np.arange(grid.cell_count)


def _add_grid(piece: Contents, grid: Contents, name: str) -> None:
    """Add a grid on the same points: more fields on the same cells, or tagged cells."""
    piece.point_data |= grid.point_data
    places = _places(piece, grid)
    count, is_part = len(places), len(places) < piece.cell_count
    if name and is_part and not grid.cell_data and not grid.point_data:
        piece.groups.append((name, places))
    for field, values in grid.cell_data.items():
        shape = (piece.cell_count, *values.shape[1:])
        blank = np.full(shape, np.nan) if is_part else np.empty(shape, values.dtype)
        piece.cell_data.setdefault(field, blank)[places] = values
    for field, tags in grid.cell_data.items():
        if tags.dtype.kind in "iu" and tags.size == count and not grid.point_data:
            groups = list(groups_by_tag(tags.ravel()))
            if len(groups) <= 1000:  # more would be a numbering, not tags
                piece.groups += [(f"{field}_{tag}", places[rows]) for tag, rows in groups]


def read(path: Path) -> Contents:
    document = _Document(path)
    pieces: list[Contents] = []
    notes = {}
    for domain in document.root.iterfind("Domain"):
        for grid in document.grids(domain, set()):
            found = Contents(document.points(grid), document.cells(grid))
            found.point_data = document.fields(grid, "node", len(found.points))
            found.cell_data = document.fields(grid, "cell", found.cell_count)
            if piece := next((p for p in pieces if _same(p.points, found.points)), None):
                _add_grid(piece, found, grid.get("Name", ""))
            else:
                pieces.append(found)
            for note in grid.iterfind("Information"):
                if note.get("Name", "").startswith(NOTE_PREFIX):
                    notes[note.attrib["Name"]] = document.items(note)[0]
    whole = joined(pieces)
    whole.notes = notes
    return whole
