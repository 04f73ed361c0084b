"""Reads a mesh file of any supported format."""

import importlib
import os
from pathlib import Path

import numpy as np

from ..mesh import Mesh, MeshError
from .assembly import assembled
from .contents import Contents
from .flat_fields import restore_fields
from .repairs.cut_numbers import refuse_cut_number

# The module in repairs/, the format's name and its extensions.
_FORMATS = (
    ("gmsh", "Gmsh", ".msh .msh2 .msh4 .gmsh"),
    ("vtk_legacy", "legacy VTK", ".vtk"),
    ("vtk_xml", "VTK XML", ".vtu .vtp .pvtu .pvtp"),
    ("xdmf", "XDMF", ".xdmf .xmf"),
    ("exodus", "Exodus", ".e .exo .ex2 .exii .g .gen"),
    ("med", "MED", ".med .rmed"),
    ("abaqus", "Abaqus", ".inp"),
    ("nastran", "Nastran", ".bdf .nas .fem .dat"),
    ("medit", "Medit", ".mesh .meshb"),
    ("su2", "SU2", ".su2"),
    ("netgen", "Netgen", ".vol .vol.gz"),
    ("tetgen", "TetGen", ".node .ele"),
    ("stl", "STL", ".stl"),
    ("obj", "OBJ", ".obj"),
    ("ply", "PLY", ".ply"),
    ("off", "OFF", ".off"),
)
_WITHOUT_END_MARK = ("vtk_legacy", "abaqus", "su2", "obj", "ply", "off")
_DRAWINGS = ("stl", "obj", "ply", "off")


def read_mesh(path: str | os.PathLike[str]) -> Mesh:
    """Read a mesh file, whose extension gives its format.

    The mesh has the file's cells of the highest dimension, in the file's order, with their
    regions, boundary groups and data. Nodes that none of them uses are dropped. Raises MeshError,
    with the file and the cause, if the file is missing, damaged or not supported.
    """
    try:
        with np.errstate(all="ignore"):
            return assembled(_contents(Path(path)))
    except (ValueError, OSError) as error:
        raise MeshError(f"cannot read {os.fspath(path)}: {error}") from error


def _format(path: Path) -> tuple[str, str]:
    for module, title, extensions in _FORMATS:
        if path.name.lower().endswith(tuple(extensions.split())):
            return module, title
    known = " ".join(extensions.split()[0] for _, _, extensions in _FORMATS)
    raise ValueError(f"the extension {path.suffix!r} is not that of a known format ({known})")


def _contents(path: Path) -> Contents:
    if not path.is_file():
        raise ValueError("it is not a file" if path.exists() else "there is no such file")
    module, title = _format(path)
    with path.open("rb") as file:
        start = file.read(200)
    if not start:
        raise ValueError("the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, not the mesh: run 'git lfs pull'")
    reader = importlib.import_module(f"{__package__}.repairs.{module}")
    try:
        found: Contents = reader.read(path)
        if module in _WITHOUT_END_MARK:
            refuse_cut_number(path, found)
        restore_fields(found)
        found.is_drawing |= module in _DRAWINGS
    except (MeshError, PermissionError):
        raise
    except Exception as error:  # a parser can fail in any way on a damaged file
        detail = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        raise ValueError(
            f"it is damaged, cut short or not valid {title} ({detail[:300]})"
        ) from error
    return found
