"""Turns the rows of Abaqus's *SURFACE into boundary groups, or into regions for shells."""

import numpy as np

from ...mesh import find_cells
from ..contents import Block, Contents
from .node_orders import sides_of

_SIDES = {
    "triangle": "01 12 20",
    "quad": "01 12 23 30",
    "tetra": "021 013 123 203",
    "pyramid": "0321 014 124 234 304",
    "wedge": "021 345 0143 1254 2035",
    "hexahedron": "0321 4567 0154 1265 2376 3047",
}


def add_surface(found: Contents, label: str, face: str, cells: np.ndarray, shells: bool) -> None:
    """Add one face of some cells, such as S2 or SPOS. No face means all that are exposed."""
    if face in ("SPOS", "SNEG") or (shells and not face):
        found.groups.append((label, cells))
    else:
        blocks = sides_of(found.cells, cells, int(face[1]), _SIDES) if face else _free(found, cells)
        found.sides += [(label, block) for block in blocks]


def _all_sides(found: Contents, cells: np.ndarray) -> dict[str, np.ndarray]:
    blocks = [block for n in range(1, 7) for block in sides_of(found.cells, cells, n, _SIDES)]
    names = dict.fromkeys(name for name, _ in blocks)
    return {name: np.concatenate([nodes for own, nodes in blocks if own == name]) for name in names}


def _free(found: Contents, cells: np.ndarray) -> list[Block]:
    """Return the sides of `cells` that no other cell has."""
    everyone, blocks = _all_sides(found, np.arange(found.cell_count)), []
    for name, sides in _all_sides(found, np.unique(cells)).items():
        firsts, lasts = (find_cells(sides, everyone[name][::step]) for step in (1, -1))
        blocks.append((name, sides[firsts + lasts == len(everyone[name]) - 1]))
    return blocks
