"""Legacy VTK. meshio parses it, with polygonal data and the missing attributes added."""

import math
import re
import urllib.parse
from pathlib import Path
from typing import IO, Any

import numpy as np
from meshio._vtk_common import Info
from meshio.vtk import _vtk_42, _vtk_51

from ...mesh import MeshError
from ...runtime.memory import require_memory
from ..contents import Contents
from .isolation import private_copy
from .records import runs
from .streams import CUT_SHORT, decoded, open_bytes, read_numbers
from .vtk_cells import POLYDATA_TYPES, polydata_cells, vtk_contents

_POLYDATA = dict(
    zip(("VERTICES", "LINES", "POLYGONS", "TRIANGLE_STRIPS"), POLYDATA_TYPES, strict=True)
)
# Attributes that meshio lacks, with their components.
_ATTRIBUTES = {"NORMALS": 3, "TENSORS6": 6, "GLOBAL_IDS": 1, "PEDIGREE_IDS": 1, "EDGE_FLAGS": 1}
# meshio's table for version 5.1 has gaps, and gives `int` eight bytes.
_TYPES = _vtk_51.vtk_to_numpy_dtype_name | _vtk_42.vtk_to_numpy_dtype_name
_TYPES |= {"vtkidtype": "int32", "signed_char": "int8"}
_VTK = private_copy(
    _vtk_51,
    vtk_to_numpy_dtype_name=_TYPES,
    vtk_dataset_types=[*_vtk_51.vtk_dataset_types, "POLYDATA"],
    vtk_dataset_infos=_vtk_51.vtk_dataset_infos | {"POLYDATA": []},
)


def _words(file: IO[bytes]) -> list[str]:
    return next((decoded(line).split() for line in iter(file.readline, b"") if line.strip()), [])


def _next_is(file: IO[bytes], word: bytes) -> bool:
    start = file.tell()
    found = file.read(64).lstrip().upper().startswith(word)
    file.seek(start)
    return found


def _array(file: IO[bytes], info: Any, kind: str, rows: int, width: int = 1) -> np.ndarray:
    if kind.lower() not in _TYPES:
        raise MeshError(f"the data type {kind!r} is not one of VTK's")
    if kind.lower() == "bit" and not info.is_ascii:
        bits = np.unpackbits(read_numbers(file, "u1", math.ceil(rows * width / 8)))
        return bits[: rows * width].reshape(rows, width)
    dtype = np.dtype(_TYPES[kind.lower()]).newbyteorder("=" if info.is_ascii else ">")
    return read_numbers(file, dtype, rows * width, " " if info.is_ascii else "").reshape(-1, width)


def _cells(file: IO[bytes], info: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the connectivity and each cell's end, from the layout of either version."""
    count, size = map(int, info.split[1:3])
    if _next_is(file, b"OFFSETS"):
        offsets = _array(file, info, _words(file)[1], count).ravel()
        if _next_is(file, b"METADATA"):
            _words(file)
            _VTK._skip_meta(file)
        return _array(file, info, _words(file)[1], size).ravel(), offsets[1:]
    tables = runs(_array(file, info, "int", size).ravel(), lambda rest: (int(rest[0]) + 1, [0]))
    if sum(map(len, tables)) != count:
        raise MeshError(f"{info.section} does not hold the {count} cells that it declares")
    none = [np.empty(0, np.int64)]
    connectivity = np.concatenate(none + [table[:, 1:].ravel() for table in tables])
    return connectivity, np.concatenate(none + [table[:, 0] for table in tables]).cumsum()


def _skip_strings(file: IO[bytes], info: Any, count: int) -> None:
    for _ in range(count):
        first = file.readline() if info.is_ascii else file.read(1)
        if not first:
            raise MeshError(CUT_SHORT)
        if not info.is_ascii:  # the top two bits say how many bytes the length takes
            length = bytes([first[0] & 63]) + file.read((7, 3, 1, 0)[first[0] >> 6])
            file.seek(int.from_bytes(length, "big"), 1)


def _field(file: IO[bytes], info: Any, data: dict[str, np.ndarray]) -> None:
    """meshio stops at arrays of text, which Exodus and ParaView leave in many files."""
    for _ in range(int(info.split[2])):
        if (words := _words(file)) == ["METADATA"]:
            _VTK._skip_meta(file)
            words = _words(file)
        if words == ["NULL_ARRAY"]:
            continue
        if len(words) != 4:
            raise MeshError(CUT_SHORT)
        name, width, rows, kind = words
        if kind.lower().endswith("string"):
            _skip_strings(file, info, int(rows) * int(width))
        else:
            data[name] = _array(file, info, kind, int(rows), int(width))


def _section(file: IO[bytes], info: Any, polydata: dict[int, Any]) -> None:
    section, words, rows = info.section, info.split, info.num_items
    data = {"POINT_DATA": info.point_data, "CELL_DATA": info.cell_data_raw}.get(info.active, {})
    colour = "float" if info.is_ascii else "unsigned_char"
    if section == "CELLS":
        info.connectivity, info.offsets = _cells(file, info)
    elif section in _POLYDATA:
        polydata[_POLYDATA[section]] = _cells(file, info)
    elif section == "FIELD":
        _field(file, info, data)
    elif section == "SCALARS":  # the table's line is optional
        if _next_is(file, b"LOOKUP_TABLE"):
            _words(file)
        kind, *width = re.findall(r"[a-z_]+(?:8|16|32|64)?|\d+", " ".join(words[2:]).lower())
        data[words[1]] = _array(file, info, kind, rows, int(width[0]) if width else 1)
    elif section in _ATTRIBUTES:
        data[words[1]] = _array(file, info, words[2], rows, _ATTRIBUTES[section])
    elif section == "TEXTURE_COORDINATES":
        data[words[1]] = _array(file, info, words[3], rows, int(words[2]))
    elif section == "COLOR_SCALARS":
        data[words[1]] = _array(file, info, colour, rows, int(words[2]))
    elif section == "LOOKUP_TABLE":
        _array(file, info, colour, int(words[2]), 4)
    elif section in _VTK.vtk_sections:
        _VTK._read_section(file, info)
    else:
        _VTK._read_subsection(file, info)


def _grid_cells(info: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = math.prod(info.dataset["DIMENSIONS"])
    require_memory(400 * size, f"a grid of {size} points", "check its DIMENSIONS")
    _VTK._check_mesh(info)
    if len(info.points) != size:
        raise MeshError(f"it has {len(info.points)} points for DIMENSIONS that need {size}")
    table = info.connectivity.reshape(len(info.types), -1)
    return table[:, 1:], table[:, 0].cumsum(), info.types


def _unquoted(data: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {urllib.parse.unquote(name): values for name, values in data.items()}


def read(path: Path) -> Contents:
    info: Any = Info()
    polydata: dict[int, Any] = {}
    with open_bytes(path) as file:
        if not file.readline().lower().startswith(b"# vtk datafile"):
            raise MeshError("it does not start with '# vtk DataFile', as a legacy VTK file does")
        file.readline()
        encoding = " ".join(_words(file)).upper()
        if encoding not in ("ASCII", "BINARY"):
            raise MeshError("its third line is neither ASCII nor BINARY")
        info.is_ascii = encoding == "ASCII"
        while words := _words(file):
            info.split, info.section = words, words[0].upper()
            _section(file, info, polydata)
    if "DIMENSIONS" in info.dataset:
        cells = _grid_cells(info)
    elif info.dataset.get("type") == "POLYDATA":
        cells = polydata_cells(polydata)
    else:
        cells = info.connectivity, info.offsets, info.types
    if info.points is None or any(part is None for part in cells):
        raise MeshError("it lacks POINTS, CELLS or CELL_TYPES")
    return vtk_contents(
        info.points, cells, _unquoted(info.point_data), _unquoted(info.cell_data_raw)
    )
