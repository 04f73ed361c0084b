"""Makes and saves figures."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..runtime.files import check_writable, written_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# Text options under which a user's dollar signs and backslashes are drawn as they are.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def check_picture_path(path: PathLike) -> None:
    """Raise now if a picture cannot be saved at `path` later."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"cannot draw {path}: its name must end in one of {', '.join(_SUFFIXES)}")
    check_writable(path)


def new_figure(path: PathLike | None) -> "Figure":
    """Return an empty figure that is to be saved at `path`, if there is one."""
    from matplotlib.figure import Figure

    if path is not None:
        check_picture_path(path)
    return Figure(figsize=(6.4, 4.8), dpi=150, layout="constrained")


def finished(figure: "Figure", path: PathLike | None) -> "Figure":
    """Save the figure if there is a `path`, and return it."""
    if path is not None:
        with written_whole(path) as draft:
            figure.savefig(draft)
    return figure
