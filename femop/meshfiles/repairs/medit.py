"""Medit, text and binary. meshio parses it, once its keywords are in the form that it expects."""

import re
from pathlib import Path
from typing import IO

import numpy as np
from meshio.medit import _medit

from ...mesh import MeshError, cell_type
from ..contents import Block, Contents, contents_of, numbered_groups
from .gmsh import in_meshio_order
from .isolation import private_copy
from .streams import CUT_SHORT, Lines, decoded, open_bytes, read_numbers

_CELLS = "Edges|Triangles|Quadrilaterals|Tetrahedra|Prisms|Pyramids|Hexah?edra"
_CURVED = {
    "EdgesP2": "line3",
    "TrianglesP2": "triangle6",
    "QuadrilateralsQ2": "quad9",
    "TetrahedraP2": "tetra10",
}
# Gmsh writes these under the keyword of the linear cell, in its own order.
_GMSH_CURVED = {
    ("Quadrilaterals", 9): "quad8",
    ("Quadrilaterals", 10): "quad9",
    ("Hexahedra", 21): "hexahedron20",
    ("Hexahedra", 28): "hexahedron27",
}
_OTHER_CELLS = re.compile(r"EdgesP|(?i:tetra|hexa|penta|prism|pyram|quad|triang|poly)(?!\w*On)\w*")


def _on_warning(message: str) -> None:
    if "End-of-file" in message:
        raise MeshError(CUT_SHORT)
    if skipped := _OTHER_CELLS.search(message):
        raise MeshError(f"{skipped[0]} are not supported in binary files")


# Text of version 1 holds more digits than the single precision that meshio keeps.
_MEDIT = private_copy(_medit, c_float=np.float64, warn=_on_warning)


class _Keywords(Lines):
    """Hands meshio the sections that it knows, each keyword and count on a line of its own."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.count = ""
        self.has_end = False
        self.curved: list[tuple[Block, np.ndarray]] = []

    def word(self) -> str:
        """Read one word, and leave the file just after it."""
        while line := self.file.readline(4096):
            if found := re.match(rb"\s*([^\s#]+)", line):
                self.file.seek(found.end() - len(line), 1)
                return decoded(found[1])
        return ""

    def readline(self) -> str:
        if self.count:
            count, self.count = self.count, ""
            return count
        keyword = self.word()
        while keyword and keyword != "End":
            if keyword == "MFEM":
                raise MeshError("it is in MFEM's format, which is not supported: save it as VTK")
            if keyword in ("MeshVersionFormatted", "Dimension"):
                value = self.word()
                return f"{keyword} {value if keyword == 'Dimension' else 2}"
            if keyword in _CURVED or re.fullmatch(f"Vertices|{_CELLS}", keyword):
                count = self.word() or "-1"
                name = _CURVED.get(keyword) or _GMSH_CURVED.get((keyword, self.row_width()))
                if not name:
                    self.count = count
                    return keyword
                width = cell_type(name).nodes + 1
                table = read_numbers(self, int, int(count) * width, " ").reshape(-1, width)
                nodes = table[:, :-1] - 1
                block = (name, nodes) if keyword in _CURVED else in_meshio_order(name, nodes)
                self.curved.append((block, table[:, -1]))
                keyword = self.word()
            elif _OTHER_CELLS.match(keyword):
                raise MeshError(f"{keyword} are not supported")
            elif not keyword[0].isalpha():
                raise MeshError(f"{keyword[:20]!r} is not a Medit keyword: a count may be wrong")
            else:
                keyword = self.next_keyword()
        self.has_end = bool(keyword)
        return ""

    def row_width(self) -> int:
        start = self.file.tell()
        rows = self.file.read(1000).strip().splitlines()
        self.file.seek(start)
        return len(rows[0].partition(b"#")[0].split()) if rows else 0

    def next_keyword(self) -> str:
        self.file.readline()
        while line := self.file.readline():
            if line.lstrip()[:1].isalpha():
                self.file.seek(-len(line), 1)
                break
        return self.word()


def read(path: Path) -> Contents:
    with open_bytes(path) as file:
        if path.suffix.lower() == ".meshb":
            return _with_groups(contents_of(_MEDIT.read_binary_buffer(file)), [])
        keywords = _Keywords(file)
        found = contents_of(_MEDIT.read_ascii_buffer(keywords))
    found = _with_groups(found, keywords.curved)
    if not keywords.has_end and _has_unused_nodes(found):
        raise MeshError("it has no End keyword, and nodes without cells: the file is cut short")
    return found


def _has_unused_nodes(found: Contents) -> bool:
    """Some programs omit End. A file cut between sections lacks it too, and has idle nodes."""
    used = [np.empty(0, int), *(nodes.ravel() for _, nodes in found.cells)]
    return not np.isin(np.arange(len(found.points)), np.concatenate(used)).all()


def _with_groups(found: Contents, curved: list[tuple[Block, np.ndarray]]) -> Contents:
    references = [found.cell_data.get("medit:ref", np.empty(0, int)), *(r for _, r in curved)]
    cells = found.cells + [block for block, _ in curved]
    return Contents(found.points, cells, groups=numbered_groups(np.concatenate(references)))
