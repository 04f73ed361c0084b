"""MED. meshio reads it, with the missing cell types supplied and families turned into groups."""

import io
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from meshio.med import _med

from ...mesh import MeshError
from ..contents import Contents, contents_of, groups_by_tag
from .isolation import private_copy
from .node_orders import standard_or_meshio
from .streams import decoded

_TYPES = _med.med_to_meshio_type | {
    "SE4": "line4", "QU9": "quad9", "P18": "wedge18", "H27": "hexahedron27",
}  # fmt: skip
_ORDERS = {
    "hexahedron": "01 12 23 30 45 56 67 74 04 15 26 37 0123 0154 1265 3267 0374 4567 01234567"
}
# meshio's reader of families fails on one without groups, which Gmsh writes.
_MED = private_copy(_med, med_to_meshio_type=_TYPES, _read_families=lambda families: {})


def _group_names(families: Any) -> dict[int, list[str]]:
    return {
        int(family.attrs["NUM"]): [
            decoded(np.asarray(row).tobytes().partition(b"\0")[0]).strip()
            for row in family["GRO/NOM"][()]
        ]
        for family in families.values()
        if "GRO" in family
    }


def _store_by_columns(file: Any) -> None:
    """MED 6 may store a table by rows, and says so with ILC = 0. meshio knows only columns."""
    names: list[str] = []
    file.visit(names.append)
    for name in names:
        if not name.endswith(("/COO", "/NOD", "/CO")) or file[name].attrs.get("ILC") != 0:
            continue
        table, attributes = file[name][()], dict(file[name].attrs)
        if name.endswith("/CO"):
            components = file["CHA"][name.split("/")[1]].attrs["NCO"]
            table = table.reshape(-1, file[name].parent.attrs["NGA"], components)
        else:
            table = table.reshape(attributes["NBR"], -1)
        del file[name]  # writing in place could reach another file, through external storage
        file.create_dataset(name, data=table.ravel("F")).attrs.update(attributes)


def read(path: Path) -> Contents:
    with h5py.File(io.BytesIO(path.read_bytes()), "r+") as file:  # a copy, in memory
        _store_by_columns(file)
        if len(file["ENS_MAA"]) != 1:
            raise MeshError(f"it holds {len(file['ENS_MAA'])} meshes: save one to a file")
        ((name, step),) = file["ENS_MAA"].items()
        step = step if "NOE" in step else next(iter(step.values()))
        if "MAI" not in step:
            raise MeshError("it holds no cells")
        if unknown := set(step["MAI"]) - set(_TYPES):
            raise MeshError(f"MED cells of type {', '.join(sorted(unknown))} are not supported")
        mesh = _MED.read(file.id)
        mesh.cell_data.pop("cell_tags", None)  # misplaced if some cell type has none
        mesh.point_data.pop("point_tags", None)
        for field, parts in list(mesh.cell_data.items()):
            if len({part.shape[1:] for part in parts if part is not None}) > 1:
                del mesh.cell_data[field]  # Gauss points that differ by cell type fit no array
        found = contents_of(mesh)
        names = _group_names(step.get("FAS/ELEME") or file.get(f"FAS/{name}/ELEME", {}))
        start = 0
        for block, (_, nodes) in zip(step["MAI"].values(), found.cells, strict=True):
            for family, rows in groups_by_tag(block["FAM"][()]) if "FAM" in block else ():
                found.groups += [(group, start + rows) for group in names.get(family, ())]
            start += len(nodes)
    found.cells = [standard_or_meshio(block, found.points, _ORDERS) for block in found.cells]
    return found
