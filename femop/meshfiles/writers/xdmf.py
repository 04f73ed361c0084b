"""Writes XDMF, with the arrays in an HDF5 file beside it."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import h5py
import numpy as np
from meshio.xdmf.common import meshio_to_xdmf_type, meshio_type_to_xdmf_index

from ...mesh import Mesh
from ..contents import Block, in_space
from ..flat_fields import flattened

_ATTRIBUTE_TYPES = {(): "Scalar", (1,): "Scalar", (2,): "Vector", (3,): "Vector", (9,): "Tensor"}


def _add_item(parent: Element, store: h5py.File, values: np.ndarray) -> None:
    key = f"data{len(store)}"
    store[key] = values
    kind = {"f": "Float", "i": "Int", "u": "UInt"}[values.dtype.kind]
    item = SubElement(
        parent, "DataItem", DataType=kind, Precision=str(values.itemsize), Format="HDF"
    )
    item.set("Dimensions", " ".join(map(str, values.shape)))
    item.text = f"{Path(store.filename).name}:/{key}"


def _mixed(cells: list[Block]) -> np.ndarray:
    parts = []
    for name, nodes in cells:
        head = [meshio_type_to_xdmf_index[name], *([2] if name == "line" else [])]
        parts.append(np.hstack([np.tile(head, (len(nodes), 1)), nodes]).ravel())
    return np.concatenate(parts)


def write(
    path: Path, mesh: Mesh, point_data: dict[str, np.ndarray], cell_data: dict[str, np.ndarray]
) -> None:
    # XDMF's 64-node hexahedron has a node order of its own.
    lacking = {t for t, _ in mesh.cells if t not in meshio_to_xdmf_type or t == "hexahedron64"}
    if lacking:
        raise ValueError(f"XDMF has no {', '.join(sorted(lacking))} cells: write .vtu or .msh")
    if ":" in path.name:
        raise ValueError("XDMF cannot refer to a data file with ':' in its name")
    flat = flattened(mesh, point_data, cell_data)
    root = Element("Xdmf", Version="3.0")
    grid = SubElement(SubElement(root, "Domain"), "Grid", Name="mesh", GridType="Uniform")
    # out.xdmf and out.xmf must not share a data file, nor replace an out.h5 of the user's.
    with h5py.File(path.with_name(f"{path.name}.h5"), "w") as store:
        topology = SubElement(grid, "Topology", NumberOfElements=str(flat.cell_count))
        if len(flat.cells) == 1:
            ((name, nodes),) = flat.cells
            topology.set("TopologyType", meshio_to_xdmf_type[name][0])
            topology.set("NodesPerElement", str(nodes.shape[1]))
        else:
            nodes = _mixed(flat.cells)
            topology.set("TopologyType", "Mixed")
        _add_item(topology, store, nodes)
        _add_item(SubElement(grid, "Geometry", GeometryType="XYZ"), store, in_space(mesh.points))
        for centre, fields in (("Node", flat.point_data), ("Cell", flat.cell_data)):
            for name, values in fields.items():
                kind = _ATTRIBUTE_TYPES.get(values.shape[1:], "Matrix")
                field = SubElement(grid, "Attribute", Name=name, AttributeType=kind, Center=centre)
                # VTK takes the last two axes of a matrix for its components.
                _add_item(field, store, values[..., None] if kind == "Matrix" else values)
        for name, values in flat.notes.items():
            note = SubElement(grid, "Information", Name=name, Value="")
            note.text = "<main/>"  # meshio reads this text as XML
            _add_item(note, store, values)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
