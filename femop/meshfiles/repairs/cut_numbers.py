"""Notices a text file that is cut inside its last row, in formats that have no end mark."""

import itertools
import os
import re
from pathlib import Path

import numpy as np

from ...mesh import MeshError
from ..contents import Contents, check_indices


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
    if _has_fewer_digits(last, above) or (last.isdigit() and _fits_better(int(last), found)):
        raise _seems_cut(path, f"number, {last.decode()}")


def refuse_cut_face(path: Path, found: Contents) -> None:
    """Raise if the last face has fewer corners than all others, and leaves a gap."""
    *earlier, last = (nodes for _, nodes in found.cells)
    widths = {nodes.shape[1] for nodes in earlier}
    if len(last) > 1 or len(widths) != 1 or last.size >= min(widths):
        return
    faces, face = np.concatenate(earlier), last[0]
    edges = np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2)
    of_first, of_last = (edges[:, ::-1][edges == corner] for corner in face[[0, -1]])
    has_gap = np.setdiff1d(np.intersect1d(of_first, of_last), face).size
    has_idle_nodes = len(np.union1d(faces, face)) < len(found.points)
    if len(faces) > 3 and face[-1] not in of_first and (has_gap or has_idle_nodes):
        raise _seems_cut(path, "face")


def _seems_cut(path: Path, what: str) -> MeshError:
    return MeshError(
        f"it seems cut inside its last {what}: if {path.name} is whole, end it with a line break"
    )


def _has_fewer_digits(last: bytes, above: list[bytes]) -> bool:
    reals = itertools.takewhile(lambda word: b"." in word, reversed(above[1:]))
    lengths = [len(word.lstrip(b"-")) for word in reals]
    return len(lengths) > 2 and len(set(lengths)) == 1 and len(last.lstrip(b"-")) < lengths[0] > 8


def _ties(blocks: list[np.ndarray], corners: np.ndarray, count: int) -> np.ndarray:
    """Count the `corners` that each node shares a cell with; for an idle node, nearly all."""
    ties = np.full(count, len(corners) - 0.5)
    for nodes in blocks:
        check_indices(nodes, count)
        ties[nodes] = 0
    for corner in corners:
        neighbours = [nodes[(nodes == corner).any(axis=1)].ravel() for nodes in blocks]
        ties[np.unique(np.concatenate(neighbours))] += 1
    return ties


def _fits_better(number: int, found: Contents) -> bool:
    """Tell whether a longer number with these first digits names a node that suits the last cell.

    Such a node is nearer, and is tied to more of its corners by other cells.
    """
    blocks = [
        nodes for _, nodes in [*found.cells, *(side for _, side in found.sides)] if len(nodes)
    ]
    cell = blocks[-1][-1].astype(np.int64) if blocks else np.zeros(1, np.int64)
    base = number - int(cell[-1])
    if base not in (0, 1) or len(cell) < 2 or not 0 <= cell.min() <= cell.max() < len(found.points):
        return False
    centre = found.points[cell[:-1]].mean(axis=0)
    reach = np.linalg.norm(found.points[cell[-1]] - centre)
    ties = _ties([*blocks[:-1], blocks[-1][:-1]], cell[:-1], len(found.points))
    scale = 10
    while 0 < number * scale - base < len(found.points):
        rivals = np.arange(
            number * scale - base, min((number + 1) * scale - base, len(found.points))
        )
        rivals = np.setdiff1d(rivals[ties[rivals] > ties[cell[-1]]], cell)
        if (np.linalg.norm(found.points[rivals] - centre, axis=1) < reach).any():
            return True
        scale *= 10
    return False
