"""STL. meshio parses it, once the file is known to be whole."""

import re
from pathlib import Path

from meshio.stl import _stl

from ...mesh import MeshError
from ..contents import Contents, contents_of
from .isolation import private_copy
from .streams import CUT_SHORT, open_bytes, parse_numbers

_STL = private_copy(_stl)


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        header = file.read(84)
        count = int.from_bytes(header[80:], "little")
        spare = path.stat().st_size - 84 - 50 * count
        # Binary files may start with "solid" too, but text cannot hold a count's zero byte.
        if spare == 0 or b"\0" in header[80:]:
            if spare < 0:
                raise MeshError(CUT_SHORT)
            if spare >= 50:
                raise MeshError(f"it holds more than the {count} triangles that it declares")
            return contents_of(_STL._read_binary(file, count))
    with open_bytes(path) as file:
        text = file.read().strip().lower()
    if not text.startswith(b"solid"):
        raise MeshError(
            "it is neither binary STL of the right length nor text that starts with 'solid'"
        )
    if not re.search(rb"end\s*solid[^\n]*\Z", text[-1000:]):
        raise MeshError("it has no 'endsolid': the file is cut short")
    # Only the vertices matter: names may be in any encoding, and normals may be NaN or absent.
    vertices = re.findall(rb"\n\s*vertex\s([^\n]*)", text)
    if len(vertices) != 3 * len(re.findall(rb"\n\s*facet", text)):
        raise MeshError("a facet does not have three vertices")
    corners = parse_numbers(b" ".join(vertices)).reshape(len(vertices) // 3, 3, 3)
    points, cells = _STL.data_from_facets(corners)
    return Contents(points, list(cells))
