"""Notices a text file that is cut inside its last number, in formats that have no end mark."""

import os
import re
from pathlib import Path

import numpy as np

from ...mesh import MeshError
from ..contents import Contents


def refuse_cut_number(path: Path, found: Contents) -> None:
    """Raise if the file has no final line end, and its last number looks incomplete.

    Files that merely lack the line end are common, and must be read.
    """
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 2000, 0))
        tail = file.read()
    if not re.search(rb"[\d.]\Z", tail) or not tail.isascii():
        return
    *above, last = (re.split(rb"[\s,]+", line.strip())[-1] for line in tail.splitlines())
    if _has_fewer_digits(last, above[-3:]) or (last.isdigit() and _fits_better(int(last), found)):
        raise MeshError(
            f"it seems cut inside its last number, {last.decode()}: "
            f"if {path.name} is whole, end it with a line break"
        )


def _has_fewer_digits(last: bytes, above: list[bytes]) -> bool:
    lengths = {len(word.lstrip(b"-")) for word in above}
    fixed_width = len(above) == 3 and len(lengths) == 1 and all(b"." in word for word in above)
    return fixed_width and len(last.lstrip(b"-")) < min(lengths) > 8


def _fits_better(number: int, found: Contents) -> bool:
    """Tell whether a longer number with these first digits names a node nearer the last cell."""
    blocks = [
        nodes for _, nodes in [*found.cells, *(side for _, side in found.sides)] if len(nodes)
    ]
    cell = blocks[-1][-1].astype(np.int64) if blocks else np.zeros(1, np.int64)
    base = number - int(cell[-1])
    if base not in (0, 1) or len(cell) < 2 or not 0 <= cell.min() <= cell.max() < len(found.points):
        return False
    centre = found.points[cell[:-1]].mean(axis=0)
    reach = np.linalg.norm(found.points[cell[-1]] - centre)
    scale = 10
    while 0 < number * scale - base < len(found.points):
        rivals = np.arange(
            number * scale - base, min((number + 1) * scale - base, len(found.points))
        )
        rivals = np.setdiff1d(rivals, cell)
        if (np.linalg.norm(found.points[rivals] - centre, axis=1) < reach).any():
            return True
        scale *= 10
    return False
