"""The files that a command reads and writes."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..mesh import Mesh
from ..meshfiles import SAMPLE_NAMES, read_mesh, sample_mesh
from ..runtime.files import check_writable


def load_mesh(name: str, region: str | None = None) -> Mesh:
    """Return the mesh in a file, or else the sample of that name; or one region of it."""
    if name in SAMPLE_NAMES and not Path(name).is_file():
        mesh = sample_mesh(name)
    elif Path(name).suffix or Path(name).exists():
        mesh = read_mesh(name)
    else:
        raise FileNotFoundError(
            f"{name} is neither a file nor a sample mesh ({', '.join(SAMPLE_NAMES)})"
        )
    return mesh if region is None else mesh.submesh(region)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Raise now if an output cannot be written, or would replace an input or another output."""
    read = [path for path in inputs if path is not None and os.path.exists(path)]
    written: set[Path] = set()
    for path in filter(None, outputs):
        check_writable(path)
        if path.exists() and any(map(path.samefile, read)):
            raise ValueError(f"cannot write {path}: it is also an input")
        if path.resolve() in written:
            raise ValueError(f"cannot write {path}: it is named for two outputs")
        written.add(path.resolve())
