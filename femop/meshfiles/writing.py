"""Writes a mesh and its fields to a file."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from ..mesh import Mesh, require_mesh
from ..runtime.files import check_writable, written_whole
from .flat_fields import checked_fields

_WRITERS = {".vtu": "vtu", ".xdmf": "xdmf", ".xmf": "xdmf", ".msh": "gmsh"}


def check_mesh_path(path: str | os.PathLike[str]) -> None:
    """Raise now if `write_mesh` could not write to `path` later."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise ValueError(f"cannot write {path}: the extension must be one of {', '.join(_WRITERS)}")
    check_writable(path)


def write_mesh(
    path: str | os.PathLike[str],
    mesh: Mesh,
    point_data: Mapping[str, ArrayLike] | None = None,
    cell_data: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Write a mesh with its regions, boundary groups and data, as .vtu, .xdmf or .msh.

    `point_data` and `cell_data` add fields of shape (points, ...) and (cells, ...), real or
    complex. The file is written whole or not at all. Raises ValueError if the format cannot hold
    something.
    """
    require_mesh(mesh, "write_mesh takes a path and then a mesh, which")
    check_mesh_path(path)
    writer = importlib.import_module(f"{__package__}.writers.{_WRITERS[Path(path).suffix.lower()]}")
    try:
        on_points = checked_fields(mesh.point_data, point_data, len(mesh.points), "point")
        on_cells = checked_fields(mesh.cell_data, cell_data, len(mesh.volumes), "cell")
        with written_whole(path) as draft:
            writer.write(draft, mesh, on_points, on_cells)
    except ValueError as error:
        raise ValueError(f"cannot write {path}: {error}") from error
