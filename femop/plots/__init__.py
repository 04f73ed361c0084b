"""Pictures of studies, meshes and fields, as Matplotlib figures that pyplot never holds."""

from .canvas import check_picture_path
from .meshes import plot_mesh
from .studies import plot_study

__all__ = ["check_picture_path", "plot_mesh", "plot_study"]
