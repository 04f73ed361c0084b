"""Makes a mesh of a file's contents: its top-dimensional cells, and what belongs to them."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from ..mesh import Mesh, MeshError, cell_type, drop_zero_axes
from ..mesh.blocks import group_blocks, select_cells
from ..mesh.inputs import first_listings
from ..mesh.rows import number_distinct
from .contents import Block, Contents, check_indices, groups_by_tag
from .faces import without_flat_faces, without_polygons


def _merged(blocks: list[Block]) -> list[Block]:
    """Join neighbouring blocks of one type."""
    merged = []
    for name, run in itertools.groupby(blocks, lambda block: block[0]):
        parts = [nodes.astype(np.int64, copy=False) for _, nodes in run]
        merged.append((name, parts[0] if len(parts) == 1 else np.concatenate(parts)))
    return merged


def _distinct(blocks: list[Block]) -> list[Block]:
    """Join blocks, and keep one listing of each cell."""
    merged: Any = _merged(blocks)
    kept, _ = number_distinct(first_listings(group_blocks(merged)))
    return list(select_cells(merged, kept))


def _check(found: Contents) -> None:
    if found.points.ndim != 2 or not len(found.points):
        raise ValueError("it holds no points")
    for _, nodes in [*found.cells, *(block for _, block in found.sides)]:
        check_indices(nodes, len(found.points))
    for kind, fields, count in (
        ("point", found.point_data, len(found.points)),
        ("cell", found.cell_data, found.cell_count),
    ):
        for name, values in fields.items():
            if len(values) != count:
                raise ValueError(f"{kind} data {name!r} has {len(values)} rows for {count} {kind}s")


def _label(label: str | int, kind: str) -> str:
    return label if isinstance(label, str) else f"{kind}_{label}"


def _regions(found: Contents, is_top: np.ndarray) -> dict[str, np.ndarray]:
    new_cell, parts = np.cumsum(is_top) - 1, defaultdict(list)
    for label, cells in found.groups:
        if len(own := cells[is_top[cells]]):
            parts[_label(label, "region")].append(new_cell[own])
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _boundaries(
    found: Contents, is_top: np.ndarray, new_point: np.ndarray, dim: int
) -> dict[str, list[Block]]:
    """Return the groups of lower cells that lie on the mesh, each in its highest dimension."""
    sides = list(found.sides)
    starts = np.cumsum([0, *(len(nodes) for _, nodes in found.cells)])
    for label, cells in found.groups:
        lower = cells[~is_top[cells]]
        for block, rows in groups_by_tag(np.searchsorted(starts, lower, side="right") - 1):
            name, nodes = found.cells[block]
            sides.append((label, (name, nodes[lower[rows] - starts[block]])))
    parts = defaultdict(list)
    for label, (name, nodes) in sides:
        own = new_point[nodes]
        own = own[(own >= 0).all(axis=1)]
        if len(own) and cell_type(name).dim < dim:
            parts[_label(label, "boundary")].append((name, own))
    boundaries = {}
    for label, blocks in parts.items():
        highest = max(cell_type(name).dim for name, _ in blocks)
        boundaries[label] = _distinct([b for b in blocks if cell_type(b[0]).dim == highest])
    return boundaries


def _top_cell_data(found: Contents, is_top: np.ndarray) -> dict[str, np.ndarray]:
    """Leave out the fields that only lower cells have."""
    if is_top.all():
        return found.cell_data
    fields = {name: values[is_top] for name, values in found.cell_data.items()}
    return {name: v for name, v in fields.items() if v.dtype.kind != "f" or not np.isnan(v).all()}


def assembled(found: Contents) -> Mesh:
    _check(found)
    found = without_polygons(found)
    try:
        return _mesh(found)
    except MeshError:  # looking for flat faces only now costs sound files nothing
        if not found.is_drawing or not (cleaned := without_flat_faces(found)):
            raise
    return _mesh(cleaned)


def _mesh(found: Contents) -> Mesh:
    dims = [cell_type(name).dim if len(nodes) else 0 for name, nodes in found.cells]
    dim = max(dims, default=0)
    if dim == 0:
        raise ValueError("it holds no cells, only points")
    is_top = np.repeat(np.equal(dims, dim), [len(nodes) for _, nodes in found.cells])
    blocks = _merged([block for block, own in zip(found.cells, dims, strict=True) if own == dim])
    used = np.zeros(len(found.points), bool)
    for _, nodes in blocks:
        used[nodes] = True
    new_point = np.where(used, np.cumsum(used) - 1, -1)
    points, point_data = found.points, found.point_data
    if not used.all():
        blocks = [(name, new_point[nodes]) for name, nodes in blocks]
        points, point_data = points[used], {name: v[used] for name, v in point_data.items()}
    return Mesh(
        drop_zero_axes(points.astype(float, copy=False), dim),
        blocks,
        point_data=point_data,
        cell_data=_top_cell_data(found, is_top),
        regions=_regions(found, is_top),
        boundaries=_boundaries(found, is_top, new_point, dim),
        point_ids=np.flatnonzero(used),
        group_numbers={
            (own, _label(label, "region" if own == dim else "boundary")): number
            for (own, label), number in found.group_numbers.items()
        },
        remarks=found.remarks,
    )
