"""The two ways of holding cells: blocks in the user's order, and one group for each type."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array, read_only
from .cells import CellType, cell_type


class Block(NamedTuple):
    """Consecutive cells of one type: meshio's name for it, and their (n, k) point indices."""

    type: str
    data: Array


class Group(NamedTuple):
    """Cells of one type: their (n, k) point indices, and their (n,) indices in the mesh."""

    kind: CellType
    nodes: Array
    cells: Array

    def select(self, rows: Array | slice) -> "Group":
        """Return the group of some of these cells."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        nodes = self.nodes[rows] if isinstance(rows, slice) else self.nodes.take(rows, axis=0)
        return Group(self.kind, nodes, self.cells[rows])


def joined(arrays: Sequence[Array]) -> Array:
    """Concatenate, without copying a single array."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def merge_groups(groups: Iterable[Group]) -> tuple[Group, ...]:
    """Return one group for each type that has cells."""
    by_kind: dict[CellType, list[Group]] = {}
    for group in groups:
        if len(group.cells):
            by_kind.setdefault(group.kind, []).append(group)
    return tuple(
        Group(
            kind,
            read_only(joined([group.nodes for group in parts])),
            read_only(joined([group.cells for group in parts])),
        )
        for kind, parts in by_kind.items()
    )


def group_blocks(blocks: Sequence[Block]) -> tuple[Group, ...]:
    """Gather blocks by type, so that interleaved types cost no more than sorted ones."""
    stops = np.cumsum([len(nodes) for _, nodes in blocks])
    return merge_groups(
        Group(cell_type(name), nodes, np.arange(stop - len(nodes), stop))
        for (name, nodes), stop in zip(blocks, stops, strict=True)
    )


def as_blocks(groups: Iterable[Group]) -> list[Block]:
    """Return the cells of `groups`, one block for each."""
    return [Block(group.kind.name, group.nodes) for group in groups]


def select_cells(blocks: Sequence[Block], kept: Array) -> list[Block]:
    """Return the blocks with only the cells of the mask `kept`."""
    masks = np.split(kept, np.cumsum([len(nodes) for _, nodes in blocks]))
    return [
        Block(name, nodes[mask])
        for (name, nodes), mask in zip(blocks, masks, strict=False)
        if mask.any()
    ]


def mask_of(indices: Array, count: int) -> Array:
    """Return (count,) booleans that are true at `indices`."""
    mask = np.zeros(count, bool)
    mask[indices] = True
    return mask


def used_points(blocks: Iterable[Block], count: int) -> Array:
    """Return the mask of the points that `blocks` refer to."""
    used = np.zeros(count, bool)
    for _, nodes in blocks:
        used[nodes] = True
    return used
