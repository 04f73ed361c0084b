"""Stores what VTU and XDMF cannot express as plain real arrays, and restores it.

A complex field becomes `name:real` and `name:imag`, a tensor becomes a row, and a region becomes
the 0/1 cell field `region:name`. Notes, which are integer arrays outside the fields, record this
and hold the boundary groups.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..mesh import Mesh, cell_type
from .contents import Contents

NOTE_PREFIX = "femop:"
_REAL, _COMPLEX, _BOOLEAN = range(3)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def checked_fields(
    own: Mapping[str, Any], extra: Mapping[str, Any] | None, count: int, kind: str
) -> dict[str, np.ndarray]:
    """Return a mesh's fields with the caller's, which replace those of the same name."""
    fields = {name: np.asarray(values) for name, values in {**own, **(extra or {})}.items()}
    for name, values in fields.items():
        if values.dtype.kind not in "biufc":
            raise ValueError(f"{kind} data {name!r} must be numbers, not {values.dtype}")
        if values.shape[:1] != (count,) or not values.size:
            raise ValueError(
                f"{kind} data {name!r} has shape {values.shape}, and needs a row for each of the "
                f"{count} {kind}s"
            )
    return fields


def _add(arrays: dict[str, np.ndarray], name: str, values: np.ndarray) -> None:
    if name in arrays:
        raise ValueError(f"two fields would be stored as {name!r}: rename one")
    rows = values.reshape(len(values), -1) if values.ndim > 1 else values
    size = min(max(values.itemsize, 4), 8) if values.dtype.kind == "f" else values.itemsize
    arrays[name] = np.ascontiguousarray(rows, f"<{values.dtype.kind.replace('b', 'u')}{size}")


def flattened(
    mesh: Mesh, point_data: dict[str, np.ndarray], cell_data: dict[str, np.ndarray]
) -> Contents:
    """Return a mesh with real fields of one or two axes, and the notes that restore it."""
    for name in (*point_data, *cell_data, *mesh.regions, *mesh.boundaries):
        if not isinstance(name, str) or not name or _NOT_IN_XML.search(name):
            raise ValueError(f"the name {name!r} must be text without control characters")
    flat = Contents(mesh.points, [(name, nodes) for name, nodes in mesh.cells])
    notes: dict[str, Any] = {}
    for kind, fields, arrays in (
        ("point", point_data, flat.point_data),
        ("cell", cell_data, flat.cell_data),
    ):
        for name, values in fields.items():
            form = {"c": _COMPLEX, "b": _BOOLEAN}.get(values.dtype.kind, _REAL)
            if form == _COMPLEX:
                _add(arrays, f"{name}:real", values.real)
                _add(arrays, f"{name}:imag", values.imag)
            else:
                _add(arrays, name, values)
            if form != _REAL or values.ndim > 2 or values.shape[1:] == (1,):
                notes[f"{kind}:{name}"] = [form, *values.shape[1:]]
    for name, cells in mesh.regions.items():
        member = np.zeros(flat.cell_count, bool)
        member[cells] = True
        _add(flat.cell_data, f"region:{name}", member)
        notes[f"region:{name}"] = [len(cells)]
    for name, blocks in mesh.boundaries.items():
        for side, nodes in blocks:
            key = f"boundary:{side}:{name}"
            notes[key] = np.concatenate([notes.get(key, np.empty(0, np.int64)), nodes.ravel()])
        notes["size"] = [len(mesh.points), flat.cell_count]
    flat.notes = {NOTE_PREFIX + key: np.asarray(note, "<i8") for key, note in notes.items()}
    return flat


def restore_fields(found: Contents) -> None:
    """Give scalar fields one axis, and undo `flattened` as far as its arrays are still there."""
    for fields in (found.point_data, found.cell_data):
        fields.update({name: v[:, 0] for name, v in fields.items() if v.shape[1:] == (1,)})
    notes = {
        key.removeprefix(NOTE_PREFIX): note.ravel()
        for key, note in found.notes.items()
        if key.startswith(NOTE_PREFIX)
    }
    # Another program may have cut or renumbered the mesh, and passed the notes on.
    same_mesh = list(notes.get("size", ())) == [len(found.points), found.cell_count]
    for key, note in notes.items():
        kind, _, name = key.partition(":")
        if kind in ("point", "cell"):
            _restore(found.point_data if kind == "point" else found.cell_data, name, *note.tolist())
        elif kind == "region" and key in found.cell_data:
            found.groups.append((name, np.flatnonzero(found.cell_data.pop(key))))
        elif kind == "boundary" and same_mesh:
            side, _, name = name.partition(":")
            found.sides.append((name, (side, note.reshape(-1, cell_type(side).nodes))))


def _restore(fields: dict[str, np.ndarray], name: str, form: int, *shape: int) -> None:
    if form == _COMPLEX and {f"{name}:real", f"{name}:imag"} <= set(fields):
        real = fields.pop(f"{name}:real")
        fields[name] = real.astype(np.result_type(real, np.complex64))
        fields[name].imag = fields.pop(f"{name}:imag")
    if name in fields:
        values = fields[name].reshape(-1, *shape)
        fields[name] = values.astype(bool) if form == _BOOLEAN else values
