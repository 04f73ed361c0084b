"""SU2. meshio parses the nodes and cells; file order, marker names and zones are put back."""

import itertools
import os
from pathlib import Path
from typing import IO

import numpy as np
from meshio._vtk_common import vtk_to_meshio_type
from meshio.su2 import _su2

from ...mesh import CELL_TYPES, CellType, MeshError, cell_type
from ..contents import Block, Contents, joined
from .isolation import private_copy
from .records import runs
from .streams import CUT_SHORT, Lines, decoded, open_bytes, parse_numbers

_SU2 = private_copy(_su2)


class _Zone(Lines):
    """Hands meshio the nodes of one zone, and keeps its cells, which meshio would sort by type."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.cells: list[Block] = []
        self.sides: list[tuple[str | int, Block]] = []
        self.markers_left: int | None = None
        self.marker = ""
        self.at_nodes = self.has_nodes = self.more_follow = False
        self.zones = 1

    def readline(self) -> str:
        if self.at_nodes:
            self.at_nodes = False
            return decoded(next(filter(bytes.strip, self.file), b""))
        while line := super().readline():
            key, _, value = (part.strip() for part in line.partition("%")[0].partition("="))
            if key == "IZONE" and self.has_nodes:
                self.more_follow = True
                break
            if key == "NPOIN" and int(value.split()[0]) < 1:
                raise MeshError("it holds no points")
            if key in ("NDIME", "NPOIN"):
                self.at_nodes = key == "NPOIN"
                self.has_nodes |= self.at_nodes
                return f"{key}={value}"
            if key == "NELEM":
                self.cells += self.blocks(int(value))
            elif key == "NZONE":
                self.zones = int(value)
            elif key == "NMARK":
                self.markers_left = int(value)
            elif key == "MARKER_TAG":
                self.marker = value
            elif key == "MARKER_ELEMS":
                self.sides += [(self.marker, block) for block in self.blocks(int(value))]
                self.markers_left = (self.markers_left or 0) - 1
            elif key[:1].isdigit() and self.markers_left is None:
                raise MeshError("it has more rows than a count declares")
        return ""

    def blocks(self, count: int) -> list[Block]:
        lines = list(itertools.islice(filter(bytes.strip, self.file), count))
        if len(lines) < count:
            raise MeshError(CUT_SHORT)
        # A row may end with its own number, so mark where each ends.
        numbers = parse_numbers(b" -1 ".join([*lines, b""]), np.int64)
        kinds = [(_kind(t[0, 0]), t) for t in runs(numbers, _row_layout, count)]
        return [(kind.name, table[:, 1 : 1 + kind.nodes]) for kind, table in kinds]


def _kind(number: int) -> CellType:
    """SU2 uses VTK's numbers, and Gmsh exports curved cells with them."""
    if vtk_to_meshio_type.get(number) not in CELL_TYPES:
        raise MeshError(f"SU2 element type {number} is not supported")
    return cell_type(vtk_to_meshio_type[number])


def _row_layout(rest: np.ndarray) -> tuple[int, list[int]]:
    nodes = _kind(rest[0]).nodes
    for width in (nodes + 1, nodes + 2):
        if width < len(rest) and rest[width] == -1:
            return width + 1, [0, width]
    raise MeshError("an element has the wrong number of nodes")


def read(path: Path) -> Contents:
    pieces = []
    zones: list[_Zone] = []
    with open_bytes(path) as file:
        while not zones or zones[-1].more_follow:
            zones.append(zone := _Zone(file))
            try:
                points = _SU2.read_buffer(zone).points
            except UnboundLocalError:
                raise MeshError("it has no NPOIN section") from None
            if zone.markers_left:
                raise MeshError("it does not hold the markers that NMARK declares")
            pieces.append(Contents(points, zone.cells, sides=zone.sides))
        file.seek(-1, os.SEEK_END)
        stops_in_a_row = zone.markers_left is None and not file.read().isspace()
    if len(zones) < zones[0].zones or stops_in_a_row:
        raise MeshError(CUT_SHORT)
    return joined(pieces)
