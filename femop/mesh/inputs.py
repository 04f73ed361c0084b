"""Checks and copies the arrays that a mesh is built from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import Array, as_points
from .blocks import Block, Group, mask_of, used_points
from .cells import cell_type
from .errors import MeshError
from .rows import first_alike

Cells = Mapping[str, ArrayLike] | Iterable[Any]

_NEGLIGIBLE = 1e-12


def drop_zero_axes(points: Array, dim: int = 1) -> Array:
    """Return `points` without the trailing axes that are zero to 1e-12 of their extent.

    At least `dim` axes stay. So does everything if a coordinate is not finite.
    """
    if not points.size:
        return points
    low, high = np.array([(axis.min(), axis.max()) for axis in points.T], float).T
    if not np.isfinite([low, high]).all():
        return points
    significant = np.maximum(-low, high) > _NEGLIGIBLE * (high - low).max()
    return points[:, : max(dim, np.flatnonzero(significant).max(initial=0) + 1)]


def first_listings(groups: Sequence[Group]) -> Array:
    """Return, for each cell, the index of the first one with the same type and nodes."""
    first = np.empty(sum(len(group.cells) for group in groups), np.int64)
    for _, nodes, cells in groups:
        first[cells] = cells[first_alike(nodes)]
    return first


def checked_points(points: ArrayLike) -> Array:
    """Return a finite float64 copy of shape (n, 1), (n, 2) or (n, 3)."""
    try:
        array = as_points(points)
    except ValueError as error:
        raise MeshError(str(error)) from None
    if array.shape[1] > 3:
        raise MeshError(f"points must have shape (n, d) with d at most 3, not {array.shape}")
    return array.copy()


def checked_indices(indices: ArrayLike, count: int, owner: str, noun: str) -> Array:
    """Return an int64 copy of `indices`, which must lie below `count`."""
    array = _as_array(indices, owner)
    if array.size and array.dtype.kind not in "iu":
        raise MeshError(f"{owner} must hold integer {noun} indices, not {array.dtype}")
    for index in (array.min(), array.max()) if array.size else ():
        if not 0 <= index < count:
            raise MeshError(
                f"{owner} refers to {noun} {index}, but there are {count} {noun}s, numbered from 0"
            )
    return np.array(array, np.int64, order="C")


def checked_selection(cells: ArrayLike, count: int, owner: str) -> Array:
    """Return a mask of `count` cells from cell indices or from a mask."""
    array = _as_array(cells, owner)
    if array.dtype != bool:
        return mask_of(checked_indices(array, count, owner, "cell"), count)
    if array.shape != (count,):
        raise MeshError(f"{owner} is a mask of shape {array.shape}, but there are {count} cells")
    return array


def checked_blocks(cells: Cells, point_count: int, owner: str) -> list[Block]:
    """Return copies of the non-empty blocks of a dict, or of a list of pairs or meshio blocks."""
    blocks = []
    entries: Iterable[Any] = cells.items() if isinstance(cells, Mapping) else cells
    for entry in entries:
        pair = (entry.type, entry.data) if hasattr(entry, "type") else entry
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)):
            raise MeshError(
                f'{owner} must name their type, as in {{"triangle": indices}} '
                'or [("triangle", indices)]'
            )
        kind = cell_type(pair[0])
        nodes = checked_indices(pair[1], point_count, f"a {kind.name} block of {owner}", "point")
        if not nodes.size:
            continue
        if nodes.shape[1:] != (kind.nodes,):
            raise MeshError(
                f"a {kind.name} block of {owner} must have shape (n, {kind.nodes}), "
                f"not {nodes.shape}"
            )
        blocks.append(Block(kind.name, nodes))
    return blocks


def checked_dimension(blocks: Sequence[Block], points: Array) -> int:
    """Return the one dimension of `blocks`, which must use every point."""
    dims = sorted({cell_type(name).dim for name, _ in blocks})
    if dims in ([], [0]):
        raise MeshError("there are no cells with a length, an area or a volume")
    if len(dims) > 1:
        raise MeshError(
            f"cells must have one dimension, not {dims}: pass the lower ones as `boundaries`"
        )
    if dims[0] > points.shape[1]:
        raise MeshError(
            f"{blocks[0].type} cells need points with at least {dims[0]} coordinates, "
            f"not {points.shape[1]}"
        )
    unused = np.flatnonzero(~used_points(blocks, len(points)))
    if len(unused):
        raise MeshError(
            f"{len(unused)} of {len(points)} points are unused by any cell, "
            f"the first being point {unused[0]}"
        )
    return dims[0]


def checked_boundary(cells: Cells, name: str, point_count: int, dim: int) -> list[Block]:
    """Return copies of a boundary group's blocks, which must have a dimension below `dim`."""
    blocks = checked_blocks(cells, point_count, f"the cells of boundary {name!r}")
    for block in blocks:
        if cell_type(block.type).dim >= dim:
            raise MeshError(
                f"boundary {name!r} has {block.type} cells, but needs a dimension below {dim}"
            )
    return blocks


def checked_rows(values: ArrayLike, count: int, owner: str) -> Array:
    """Return a copy of `values`, in native byte order, which must have `count` rows."""
    array = _as_array(values, owner)
    if array.shape[:1] != (count,):
        raise MeshError(f"{owner} must have {count} rows, but has shape {array.shape}")
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _as_array(values: ArrayLike, owner: str) -> Array:
    if np.ma.is_masked(values):
        raise MeshError(f"{owner} has masked entries: fill them first")
    try:
        return np.asarray(values)
    except ValueError:
        raise MeshError(f"{owner} has rows of different lengths") from None
