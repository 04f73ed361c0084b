"""SU2. meshio parses the nodes and cells; file order, marker names and zones are put back."""

import itertools
from pathlib import Path
from typing import IO

import numpy as np
from meshio.su2 import _su2

from ..contents import Block, Contents, joined
from .isolation import private_copy
from .records import runs
from .streams import CUT_SHORT, Lines, open_bytes, parse_numbers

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
            return super().readline()
        while line := super().readline():
            key, _, value = (part.strip() for part in line.partition("%")[0].partition("="))
            if key == "IZONE" and self.has_nodes:
                self.more_follow = True
                break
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
                raise ValueError("it has more rows than a count declares")
        return ""

    def blocks(self, count: int) -> list[Block]:
        lines = list(itertools.islice(self.file, count))
        if len(lines) < count:
            raise ValueError(CUT_SHORT)
        # A row may end with its own number, so mark where each ends.
        numbers = parse_numbers(b" -1 ".join([*lines, b""]), np.int64)
        blocks = []
        for table in runs(numbers, _row_layout, count):
            kind = table[0, 0]
            width = _su2.su2_type_to_numnodes[kind]
            blocks.append((_su2.su2_to_meshio_type[kind], table[:, 1 : 1 + width]))
        return blocks


def _row_layout(rest: np.ndarray) -> tuple[int, list[int]]:
    if rest[0] not in _su2.su2_type_to_numnodes:
        raise ValueError(f"SU2 element type {rest[0]} is not supported")
    width = rest[:12].tolist().index(-1)
    if width <= _su2.su2_type_to_numnodes[rest[0]]:
        raise ValueError("an element has too few nodes")
    return width + 1, [0, width]


def read(path: Path) -> Contents:
    pieces = []
    zones: list[_Zone] = []
    with open_bytes(path) as file:
        while not zones or zones[-1].more_follow:
            zones.append(zone := _Zone(file))
            try:
                points = _SU2.read_buffer(zone).points
            except UnboundLocalError:
                raise ValueError("it has no NPOIN section") from None
            if zone.markers_left:
                raise ValueError("it does not hold the markers that NMARK declares")
            pieces.append(Contents(points, zone.cells, sides=zone.sides))
    if len(zones) < zones[0].zones:
        raise ValueError(CUT_SHORT)
    return joined(pieces)
