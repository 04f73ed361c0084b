"""PLY. meshio reads binary files of real vertices and bare faces; other layouts are read here."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from meshio.ply import _ply

from ...mesh import MeshError
from ..contents import Contents, contents_of, stacked_fields
from .isolation import private_copy
from .records import face_type, runs
from .streams import CUT_SHORT, decoded, open_bytes, parse_numbers

_PLY = private_copy(_ply)
_TYPES = _ply.ply_to_numpy_dtype | {"int16": np.int16}
_PLAIN = re.compile(
    r"ply\nformat binary_\w+ 1.0\nelement vertex (\d+)\n(?:property (?:float|double) \w+\n)+"
    r"element face (\d+)\nproperty list (?:uchar|uint8) u?int(?:32)? vertex_indices\nend_header\n"
)


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    count_dtype: np.dtype | None  # set for a list


def _elements(header: str) -> list[tuple[str, int, list[_Property]]]:
    def dtype(name: str) -> np.dtype:
        if "format ascii" in header:
            return np.dtype(float)
        return np.dtype(_TYPES[name]).newbyteorder(">" if "big_endian" in header else "<")

    elements: list[tuple[str, int, list[_Property]]] = []
    for key, *words in map(str.split, header.splitlines()):
        if key == "element":
            elements.append((words[0], int(words[1]), []))
        elif key == "property":
            count_dtype = dtype(words[1]) if words[0] == "list" else None
            elements[-1][2].append(_Property(words[-1], dtype(words[-2]), count_dtype))
    return elements


def _spans(record: np.ndarray, properties: list[_Property]) -> tuple[list[slice], list[int]]:
    """Return the bytes of each property in a record, and those that hold the lengths of lists."""
    spans, start = [], 0
    counts: list[int] = []
    for _, dtype, count_dtype in properties:
        length = 1
        if count_dtype is not None:
            if start + count_dtype.itemsize > len(record):
                raise MeshError(CUT_SHORT)
            length = max(int(np.frombuffer(record, count_dtype, 1, start)[0]), 0)
            counts += range(start, start := start + count_dtype.itemsize)
        spans.append(slice(start, start := start + length * dtype.itemsize))
    return spans, counts


def _tables(
    body: np.ndarray, count: int, properties: list[_Property]
) -> tuple[list[dict[str, np.ndarray]], int]:
    """Return the properties of each run of like records, and the bytes that they take."""

    def layout(rest: np.ndarray) -> tuple[int, list[int]]:
        spans, counts = _spans(rest, properties)
        return spans[-1].stop, counts

    tables = runs(body, layout, count)
    columns = [
        {
            own.name: np.ascontiguousarray(table[:, span]).view(own.dtype)
            for own, span in zip(properties, _spans(table[0], properties)[0], strict=True)
        }
        for table in tables
    ]
    return columns, sum(table.size for table in tables)


def _read_any_layout(header: str, data: bytes) -> Contents:
    """Text becomes an array of doubles, so that both encodings are records of bytes."""
    body = np.frombuffer(parse_numbers(data) if "format ascii" in header else data, np.uint8)
    found = Contents(np.empty((0, 3)), [])
    for element, count, properties in _elements(header):
        tables, size = _tables(body, count, properties)
        body = body[size:]
        scalars = [own.name for own in properties if own.count_dtype is None]
        fields = stacked_fields(
            [{name: table[name][:, 0] for name in scalars} for table in tables], [0] * len(tables)
        )
        if element == "vertex" and count:
            found.points = np.column_stack([fields.pop(axis) for axis in "xyz" if axis in scalars])
            found.point_data = fields
        elif element == "face":
            key = next(own.name for own in properties if own.name.startswith("vertex_ind"))
            found.cells = [(face_type(t[key].shape[1]), t[key].astype(np.int64)) for t in tables]
            found.cell_data = fields
        elif element == "tristrips" and count:
            raise MeshError("triangle strips are not supported")
    if len(body) >= 8:
        raise MeshError("it holds more data than its header declares")
    return found


def read(path: Path) -> Contents:
    with open_bytes(path) as file:
        data = file.read()
    end = re.search(rb"\nend_header[ \t]*\r?\n", data)
    if not data.startswith(b"ply") or not end:
        raise MeshError("it does not have a whole header from 'ply' to 'end_header'")
    lines = (line.strip() for line in decoded(data[: end.end()]).split("\n"))
    header = "".join(
        f"{line}\n" for line in lines if line and not line.startswith(("comment", "obj_"))
    )
    body = data[end.end() :]
    if plain := _PLAIN.fullmatch(header):
        vertex_size = 4 * header.count("property float") + 8 * header.count("property double")
        if len(body) == vertex_size * int(plain[1]) + 13 * int(plain[2]):  # all triangles
            return contents_of(_PLY.read_buffer(io.BytesIO(header.encode() + body)))
    return _read_any_layout(header, body)
