"""OFF. meshio reads plain triangles; quadrilaterals, colours and normals are read here."""

import contextlib
import itertools
import re
from pathlib import Path

import numpy as np
from meshio import ReadError
from meshio.off import _off

from ...mesh import MeshError
from ..contents import Contents
from .isolation import private_copy
from .records import face_type
from .streams import Lines, open_bytes, parse_numbers, read_text, without_comments

_OFF = private_copy(_off)


def _read_by_line(path: Path) -> Contents:
    text = without_comments(read_text(path))
    header = re.match(r"\s*(?:ST)?C?N?OFF\s*(\d+)\s+(\d+).*", text)
    if not header:
        raise MeshError("it does not start with OFF and the counts, as an OFF text file does")
    vertices, faces = int(header[1]), int(header[2])
    lines = [line for line in text[header.end() :].splitlines() if line.strip()]
    if len(lines) != vertices + faces or not faces:
        raise MeshError(f"it does not hold the {vertices} vertices and {faces} faces it declares")
    points = parse_numbers(" ".join(lines[:vertices])).reshape(vertices, -1)[:, :3]
    cells = []
    for corners, run in itertools.groupby(
        map(str.split, lines[vertices:]), lambda row: int(row[0])
    ):
        nodes = np.array([row[1 : 1 + corners] for row in run], dtype=np.int64)
        if nodes.shape[1] != corners:
            raise MeshError("a face has fewer corners than it declares")
        cells.append((face_type(corners), nodes))
    return Contents(points, cells)


def read(path: Path) -> Contents:
    with open_bytes(path) as file, contextlib.suppress(ReadError, ValueError):
        points, cells = _OFF.read_buffer(Lines(file))
        if not file.read().strip():
            return Contents(points, list(cells))
    return _read_by_line(path)
