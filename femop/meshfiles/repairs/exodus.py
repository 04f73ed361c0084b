"""Exodus II. meshio reads nodes and blocks; names, side sets and results are added to them."""

import builtins
import contextlib
import re
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import netCDF4
import numpy as np
from meshio.exodus import _exodus

from ...mesh import MeshError
from ..contents import Block, Contents, groups_by_tag, stacked
from .isolation import private_copy
from .node_orders import UPRIGHTS_FIRST, sides_of, standard_or_meshio, type_with
from .streams import CUT_SHORT, decoded

_NETCDF = threading.Lock()  # the C library is not safe for threads
_SHAPES: dict[str, int | str] = {
    "SPH|CIR|POINT": "vertex",
    "BEAM|BAR|EDGE|TRUSS|ROD|LINE|SHELL2": "line",
    "TRI": "triangle",
    "QUAD": "quad",
    "SHELL": 2,
    "TET": "tetra",
    "HEX": "hexahedron",
    "WEDGE": "wedge",
    "PYR": "pyramid",
}
_SIDES = {
    "triangle": "01 12 20",
    "quad": "01 12 23 30",
    "tetra": "013 123 032 021",
    "pyramid": "014 124 234 304 0321",
    "wedge": "0143 1254 0352 021 345",
    "hexahedron": "0154 1265 2376 0473 0321 4567",
}
# In space, the first two sides of a shell are the shell itself.
_SHELL_SIDES = _SIDES | {"triangle": "012 021 01 12 20", "quad": "0123 0321 01 12 23 30"}


class _AnyName(dict[str, str]):
    """A table of element types that passes each name through to `_block`."""

    def __missing__(self, name: str) -> str:
        return name


def _only_geometry(dataset: Any) -> Any:
    """Hide the rest from meshio, which misplaces results and fails on stray bytes in records."""
    shown = {k: v for k, v in dataset.variables.items() if re.match(r"coord[xyz]?$|connect", k)}
    return contextlib.nullcontext(SimpleNamespace(dimensions=dataset.dimensions, variables=shown))


# meshio imports netCDF4 inside its reader, so only its import can hand it the open file.
_IMPORT = {"__import__": lambda *_: SimpleNamespace(Dataset=_only_geometry)}
_EXODUS = private_copy(
    _exodus, exodus_to_meshio_type=_AnyName(), __builtins__=vars(builtins) | _IMPORT
)


def _block(element: str, nodes: np.ndarray, points: np.ndarray) -> Block:
    """Go by the node count: the names vary, and TETRA may have ten nodes."""
    shape = next((shape for names, shape in _SHAPES.items() if re.match(names, element)), "")
    name = type_with(shape, nodes.shape[1], element)
    return standard_or_meshio((name, np.asarray(nodes)), points, UPRIGHTS_FIRST)


def _check_length(path: Path, variables: dict[str, Any], header: bytes) -> None:
    """netCDF reads the missing end of a classic file as zeros."""
    size = sum(v.size * v.dtype.itemsize for v in variables.values())
    if not header.startswith(b"CDF"):
        return
    if size > path.stat().st_size:
        raise MeshError(CUT_SHORT)
    # See whether any variable's last value depends on what follows the file. Only the header
    # is copied, and the untouched zeros after it take no memory.
    length = path.stat().st_size
    header_room = length - size
    image = np.zeros(length + header_room + 8192, np.uint8)
    image[:header_room] = np.fromfile(path, np.uint8, header_room)
    ends = []
    for padding in (0, 1):
        image[length:] = padding
        with netCDF4.Dataset("padded", memory=image.data) as padded:
            padded.set_auto_mask(False)
            padded.set_auto_chartostring(False)
            last = [v[(-1,) * v.ndim] for v in padded.variables.values() if v.size]
            ends.append([np.asarray(value).tobytes() for value in last])
    if ends[0] != ends[1]:
        raise MeshError(CUT_SHORT)


def _names(variables: dict[str, Any], key: str) -> list[str]:
    rows = variables[key][:] if key in variables else []
    return [decoded(row.tobytes().partition(b"\0")[0]).strip() for row in rows]


def _label(variables: dict[str, Any], kind: str, number: int) -> str | int:
    names, ids = _names(variables, f"{kind}_names"), variables.get(f"{kind}_prop1")
    if 0 < number <= len(names) and names[number - 1]:
        return names[number - 1]
    return int(ids[number - 1]) if ids is not None and 0 < number <= len(ids) else number


def _add_results(found: Contents, variables: dict[str, Any], blocks: list[int]) -> None:
    def last_step(key: str) -> np.ndarray | None:
        return variables[key][-1] if key in variables and len(variables[key]) else None

    together = last_step("vals_nod_var")
    for i, name in enumerate(_names(variables, "name_nod_var")):
        values = last_step(f"vals_nod_var{i + 1}") if together is None else together[i]
        if values is not None:
            found.point_data[name] = values
    for i, name in enumerate(_names(variables, "name_elem_var")):
        parts = [last_step(f"vals_elem_var{i + 1}eb{block}") for block in blocks]
        if any(part is not None for part in parts):
            found.cell_data[name] = stacked(parts, [len(nodes) for _, nodes in found.cells])


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        header = file.read(3)
    # A resolved path cannot be taken for a URL.
    with _NETCDF, netCDF4.Dataset(path.resolve()) as dataset:
        dataset.set_auto_mask(False)
        dataset.set_auto_chartostring(False)
        variables = dataset.variables
        _check_length(path, variables, header)
        if not {"coord", "coordx"} & set(variables):
            raise MeshError("it has no coordinates")
        mesh = _EXODUS.read(dataset)
        points = np.asarray(mesh.points)
        numbers = [int(key.removeprefix("connect")) for key in variables if key[:7] == "connect"]
        blocks = dict(sorted(zip(numbers, mesh.cells, strict=True)))
        found = Contents(
            points, [_block(block.type, block.data, points) for block in blocks.values()]
        )
        start = 0
        for number, (_, nodes) in blocks.items():
            found.groups.append((_label(variables, "eb", number), start + np.arange(len(nodes))))
            start += len(nodes)
        flat = len(dataset.dimensions["num_dim"]) < 3
        for number in (int(key[7:]) for key in variables if key.startswith("elem_ss")):
            cells, label = variables[f"elem_ss{number}"][:] - 1, _label(variables, "ss", number)
            for side, rows in groups_by_tag(variables[f"side_ss{number}"][:]):
                sides = sides_of(found.cells, cells[rows], side, _SIDES if flat else _SHELL_SIDES)
                found.sides += [(label, block) for block in sides]
        _add_results(found, variables, list(blocks))
    return found
