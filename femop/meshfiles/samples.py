"""The sample meshes that come with femop."""

from pathlib import Path

from ..mesh import Mesh, MeshError
from .reading import read_mesh

SAMPLE_NAMES = ("lshape", "lshape_graded", "fichera", "square", "cube", "plate", "bracket")


def sample_mesh(name: str) -> Mesh:
    """Return a small unstructured mesh.

    The names are lshape, lshape_graded, square and plate in 2D; fichera, cube and bracket in 3D.
    """
    if name not in SAMPLE_NAMES:
        raise MeshError(f"there is no sample mesh {name!r}: choose from {', '.join(SAMPLE_NAMES)}")
    installed = Path(__file__).with_name("sample_files")
    folder = installed if installed.is_dir() else Path(__file__).parents[2] / "meshes"
    return read_mesh(folder / f"{name}.msh")
