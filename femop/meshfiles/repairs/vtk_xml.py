"""VTK's XML formats. meshio decodes the arrays; its walk keeps only the last of several pieces."""

import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from meshio.vtu._vtu import VtuReader, vtu_to_numpy_type

from ...mesh import MeshError
from ..contents import Contents, joined
from .streams import CUT_SHORT, companion, parse_numbers
from .vtk_cells import POLYDATA_TYPES, polydata_cells, vtk_contents

_POLYDATA = dict(zip(("Verts", "Lines", "Polys", "Strips"), POLYDATA_TYPES, strict=True))
_DECOMPRESS: dict[str, Callable[..., bytes]] = {
    "vtkZLibDataCompressor": zlib.decompress,
    "vtkLZMADataCompressor": lzma.decompress,
}


class _Arrays(VtuReader):
    """meshio's array decoder, plus appended data without its rewriting of offsets."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        self.appended, self.is_raw = memoryview(b""), False
        if start := re.search(rb"<AppendedData([^>]*)>\s*_", data):
            end = data.rfind(b"</AppendedData>")
            if end < start.end():
                raise MeshError(CUT_SHORT)
            self.appended, self.is_raw = memoryview(data)[start.end() : end], b"raw" in start[1]
            data = data[: start.end()] + data[end:]
        self.root = root = ElementTree.fromstring(data.lstrip())
        self.header_type = root.get("header_type", "UInt32")
        self.byte_order = root.get("byte_order", "LittleEndian")
        self.compression = root.get("compressor") or None
        if self.compression and self.compression not in _DECOMPRESS:
            raise MeshError(f"{self.compression} is not supported: save it with ZLib or LZMA")
        offsets = sorted({int(a.attrib["offset"]) for a in root.iterfind(".//*[@offset]")})
        self.ends = dict(zip(offsets, [*offsets[1:], len(self.appended)], strict=False))

    def dtype(self, name: str) -> np.dtype:
        return vtu_to_numpy_type[name].newbyteorder(">" if self.byte_order == "BigEndian" else "<")

    def raw_values(self, data: memoryview, dtype: np.dtype) -> np.ndarray:
        header = self.dtype(self.header_type)
        count = int(np.frombuffer(data, header, 1)[0])
        if not self.compression:
            return np.frombuffer(data, dtype, count // dtype.itemsize, header.itemsize)
        sizes = np.frombuffer(data, header, 3 + count)[3:].astype(np.int64)
        ends = sizes.cumsum() + (3 + count) * header.itemsize
        blocks = (data[end - size : end] for size, end in zip(sizes, ends, strict=True))
        return np.frombuffer(b"".join(map(_DECOMPRESS[self.compression], blocks)), dtype)

    def values(self, array: ElementTree.Element) -> np.ndarray:
        dtype, form = self.dtype(array.attrib["type"]), array.get("format", "ascii")
        text = " ".join([array.text or "", *(child.tail or "" for child in array)]).strip()
        if form == "ascii":
            whole = np.uint64 if dtype.name == "uint64" else np.int64
            return parse_numbers(text, dtype.newbyteorder("=") if dtype.kind == "f" else whole)
        if form == "appended":
            offset = int(array.attrib["offset"])
            data = self.appended[offset : self.ends[offset]]
            if self.is_raw:
                return self.raw_values(data, dtype)
            text = str(data, "ascii").strip()
        if not text or text.startswith("AAAAAA" if self.header_type == "UInt32" else "A" * 11):
            return np.empty(0, dtype)  # the header counts no bytes
        decode = self.read_compressed_binary if self.compression else self.read_uncompressed_binary
        return decode(text, dtype)

    def named(self, parent: ElementTree.Element | None) -> dict[str, np.ndarray]:
        """Return the numeric arrays under an element."""
        arrays = {}
        for array in [] if parent is None else parent.iterfind("DataArray"):
            if array.get("type") in vtu_to_numpy_type:
                width = int(array.get("NumberOfComponents") or 1)
                arrays[array.get("Name", "")] = self.values(array).reshape(-1, width)
        return arrays


def _piece(arrays: _Arrays, piece: ElementTree.Element) -> Contents:
    (points,) = arrays.named(piece.find("Points")).values()
    if piece.find("Cells") is not None:
        found = arrays.named(piece.find("Cells"))
        cells = found["connectivity"], found["offsets"], found["types"]
        declared = int(piece.attrib["NumberOfCells"])
    else:
        parts = {kind: arrays.named(piece.find(tag)) for tag, kind in _POLYDATA.items()}
        cells = polydata_cells(
            {k: (p["connectivity"], p["offsets"]) for k, p in parts.items() if p}
        )
        declared = sum(int(piece.get(f"NumberOf{tag}", 0)) for tag in _POLYDATA)
    if len(points) != int(piece.attrib["NumberOfPoints"]) or len(cells[2]) != declared:
        raise MeshError("a piece does not hold as many points or cells as it declares")
    point_data, cell_data = (arrays.named(piece.find(tag)) for tag in ("PointData", "CellData"))
    return vtk_contents(points, cells, point_data, cell_data)


def read(path: Path, may_be_parallel: bool = True) -> Contents:
    arrays = _Arrays(path)
    kind = arrays.root.get("type", arrays.root.tag)
    pieces = arrays.root.findall("*/Piece")
    if may_be_parallel and kind in ("PUnstructuredGrid", "PPolyData"):
        return joined([read(companion(path, p.attrib["Source"]), False) for p in pieces])
    if kind not in ("UnstructuredGrid", "PolyData"):
        raise MeshError(f"it holds {kind}, not a VTK UnstructuredGrid or PolyData")
    found = [_piece(arrays, p) for p in pieces if int(p.attrib["NumberOfPoints"])]
    if not found and not may_be_parallel:  # a process that had no cells
        return Contents(np.empty((0, 3)), [])
    whole = joined(found)
    whole.notes = arrays.named(arrays.root.find("*/FieldData"))
    return whole
