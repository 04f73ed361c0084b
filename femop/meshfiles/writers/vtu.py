"""Writes VTK's XML format for unstructured grids."""

import base64
import zlib
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from meshio._vtk_common import meshio_to_vtk_type

from ...mesh import Mesh
from ..contents import in_space
from ..flat_fields import flattened
from ..repairs.vtk_cells import LAGRANGE, VTK_PLACES

_TYPES = meshio_to_vtk_type | {names[-1]: kind for kind, names in LAGRANGE.items()}
_BLOCK = 1 << 20


def _add_array(parent: Element, name: str, values: np.ndarray) -> Element:
    kind = {"f": "Float", "i": "Int", "u": "UInt"}[values.dtype.kind] + str(8 * values.itemsize)
    array = SubElement(parent, "DataArray", type=kind, Name=name, format="binary")
    if values.ndim == 2:
        array.set("NumberOfComponents", str(values.shape[1]))
    data = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data.cast("B")
    blocks = [zlib.compress(data[i : i + _BLOCK], 1) for i in range(0, len(data), _BLOCK)]
    header = np.array([len(blocks), _BLOCK, len(data) % _BLOCK, *map(len, blocks)], "<u8")
    array.text = (base64.b64encode(header.tobytes()) + base64.b64encode(b"".join(blocks))).decode()
    return array


def write(
    path: Path, mesh: Mesh, point_data: dict[str, np.ndarray], cell_data: dict[str, np.ndarray]
) -> None:
    names = [name for name, _ in mesh.cells]
    if lacking := set(names) - set(_TYPES):
        raise ValueError(f"VTU has no {', '.join(sorted(lacking))} cells: write .msh")
    flat = flattened(mesh, point_data, cell_data)
    root = Element(
        "VTKFile",
        type="UnstructuredGrid",
        # Only Lagrange hexahedra need the later version, which meshio refuses.
        version="2.2" if "hexahedron64" in names else "1.0",
        byte_order="LittleEndian",
        header_type="UInt64",
        compressor="vtkZLibDataCompressor",
    )
    grid = SubElement(root, "UnstructuredGrid")
    notes = SubElement(grid, "FieldData")
    for name, note in flat.notes.items():
        _add_array(notes, name, note).set("NumberOfTuples", str(len(note)))
    piece = SubElement(
        grid, "Piece", NumberOfPoints=str(len(mesh.points)), NumberOfCells=str(flat.cell_count)
    )
    counts, widths = zip(*(nodes.shape for _, nodes in flat.cells), strict=True)
    in_vtk_order = [
        nodes[:, np.argsort(VTK_PLACES[name])] if name in VTK_PLACES else nodes
        for name, nodes in flat.cells
    ]
    cells = {
        "connectivity": np.concatenate([nodes.ravel() for nodes in in_vtk_order]),
        "offsets": np.repeat(widths, counts).cumsum(),
        "types": np.repeat([_TYPES[name] for name in names], counts).astype(np.uint8),
    }
    for tag, arrays in (
        ("Points", {"Points": in_space(mesh.points)}),
        ("Cells", cells),
        ("PointData", flat.point_data),
        ("CellData", flat.cell_data),
    ):
        parent = SubElement(piece, tag)
        for name, values in arrays.items():
            _add_array(parent, name, values)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
