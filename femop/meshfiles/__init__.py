"""Reads and writes mesh files. meshio enters femop only here, and only when it is used."""

from .conversion import from_meshio, to_meshio
from .reading import read_mesh
from .samples import SAMPLE_NAMES, sample_mesh
from .writing import check_mesh_path, write_mesh

__all__ = [
    "SAMPLE_NAMES",
    "check_mesh_path",
    "from_meshio",
    "read_mesh",
    "sample_mesh",
    "to_meshio",
    "write_mesh",
]
