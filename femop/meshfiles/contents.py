"""What a file holds, before the cells of its top dimension are picked out."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..mesh import MeshError

Block = tuple[str, np.ndarray]
Group = tuple[str | int, np.ndarray]


@dataclasses.dataclass
class Contents:
    """Points, and cells of any dimensions. Cell data and groups count through all blocks."""

    points: np.ndarray
    cells: list[Block]
    point_data: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    cell_data: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # A name, or a number where the file gives none, with cell indices. Labels may repeat.
    groups: list[Group] = dataclasses.field(default_factory=list)
    # The number that the file gives a group, by its dimension and label.
    group_numbers: dict[tuple[int, str | int], int] = dataclasses.field(default_factory=dict)
    # Boundary cells that the file describes without listing them among its cells.
    sides: list[tuple[str | int, Block]] = dataclasses.field(default_factory=list)
    # What femop's own writers add, to restore what the format cannot express.
    notes: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # Whether the format describes a shape to draw, where faces without area are customary.
    is_drawing: bool = False
    remarks: tuple[str, ...] = ()

    @property
    def cell_count(self) -> int:
        return sum(len(nodes) for _, nodes in self.cells)


def contents_of(mesh: Any) -> Contents:
    """Take the points, cells and data of a meshio mesh."""
    cells = [(block.type, np.asarray(block.data)) for block in mesh.cells]
    sizes = [len(nodes) for _, nodes in cells]
    cell_data = {name: stacked(parts, sizes) for name, parts in mesh.cell_data.items() if parts}
    return Contents(np.asarray(mesh.points), cells, dict(mesh.point_data), cell_data)


def stacked(parts: Sequence[Any], sizes: Sequence[int]) -> np.ndarray:
    """Join the parts of one field, with NaN for each part that is None."""
    row = next(np.shape(part)[1:] for part in parts if part is not None)
    arrays = [
        np.full((size, *row), np.nan) if part is None else np.asarray(part)
        for part, size in zip(parts, sizes, strict=True)
    ]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def stacked_fields(
    parts: Sequence[dict[str, np.ndarray]], sizes: Sequence[int]
) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for fields in parts for name in fields)
    return {name: stacked([fields.get(name) for fields in parts], sizes) for name in names}


def joined(pieces: Sequence[Contents]) -> Contents:
    """Join pieces that each number their own points."""
    if not pieces:
        raise MeshError("it holds no cells")
    if len(pieces) == 1:
        return pieces[0]
    whole = Contents(
        np.concatenate([in_space(piece.points) for piece in pieces]),
        [],
        stacked_fields([p.point_data for p in pieces], [len(p.points) for p in pieces]),
        stacked_fields([p.cell_data for p in pieces], [p.cell_count for p in pieces]),
        is_drawing=all(piece.is_drawing for piece in pieces if piece.cells),
    )
    first_point = first_cell = 0
    for piece in pieces:
        for name, nodes in piece.cells:
            check_indices(nodes, len(piece.points))
            whole.cells.append((name, nodes.astype(np.int64) + first_point))
        whole.groups += [(label, cells + first_cell) for label, cells in piece.groups]
        whole.sides += [(label, (name, n + first_point)) for label, (name, n) in piece.sides]
        first_point += len(piece.points)
        first_cell += piece.cell_count
    return whole


def in_space(points: np.ndarray) -> np.ndarray:
    """Pad points with zeros to three coordinates."""
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))


def check_indices(nodes: np.ndarray, count: int) -> None:
    if nodes.dtype.kind not in "iu":
        raise MeshError("its node indices are not integers")
    if nodes.size and not 0 <= nodes.min() <= nodes.max() < count:
        wrong = nodes[(nodes < 0) | (nodes >= count)][0]
        raise MeshError(f"a cell refers to node index {wrong}, and there are {count} nodes")


def groups_by_tag(tags: np.ndarray) -> Iterable[tuple[int, np.ndarray]]:
    """Yield each distinct tag with the rows that carry it."""
    order = np.argsort(tags, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(tags[order])) + 1):
        if len(rows):
            yield int(tags[rows[0]]), rows


def numbered_groups(tags: np.ndarray) -> list[Group]:
    """Return a group for each tag but 0, which formats use for "none"."""
    return [(tag, rows) for tag, rows in groups_by_tag(tags) if tag]
