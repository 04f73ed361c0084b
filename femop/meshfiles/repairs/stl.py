"""STL. meshio parses it, once the file is known to be whole."""

import re
from pathlib import Path

import numpy as np
from meshio.stl import _stl

from ...mesh import MeshError
from ..contents import Contents, Group, contents_of
from .isolation import private_copy
from .streams import CUT_SHORT, decoded, open_bytes, parse_numbers

_STL = private_copy(_stl)
_FACET = re.compile(rb"\n\s*facet")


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
        text = (original := file.read().strip()).lower()
    if not text.startswith(b"solid"):
        raise MeshError(
            "it is neither binary STL of the right length nor text that starts with 'solid'"
        )
    if not re.search(rb"end\s*solid[^\n]*\Z", text[-1000:]):
        raise MeshError("it has no 'endsolid': the file is cut short")
    # Only the vertices matter: names may be in any encoding, and normals may be NaN or absent.
    vertices = re.findall(rb"\n\s*vertex\s([^\n]*)", text)
    if len(vertices) != 3 * len(_FACET.findall(text)):
        raise MeshError("a facet does not have three vertices")
    corners = parse_numbers(b" ".join(vertices)).reshape(len(vertices) // 3, 3, 3)
    points, cells = _STL.data_from_facets(corners)
    return Contents(points, list(cells), groups=_solids(original, text))


def _solids(original: bytes, lower: bytes) -> list[Group]:
    """Name the facets of each solid, if there are several: flow solvers mark patches so."""
    if lower.count(b"solid") <= 2:
        return []
    heads = list(re.finditer(rb"(?m)^[ \t]*solid(.*)", lower))
    groups: list[Group] = []
    first = 0
    for number, head in enumerate(heads, 1):
        end = heads[number].start() if number < len(heads) else len(lower)
        count = len(_FACET.findall(lower, head.end(), end))
        name = decoded(original[slice(*head.span(1))]).strip()
        groups.append((name or number, first + np.arange(count)))
        first += count
    return groups if len(groups) > 1 else []
