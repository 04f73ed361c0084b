"""Restates the faces that a mesh cannot hold: polygons, and those without area."""

import dataclasses

import numpy as np

from ..mesh import cell_type, drop_zero_axes, lacks_measure
from .contents import Block, Contents
from .polygons import triangulated


def _with_cells(found: Contents, cells: list[Block], copies: np.ndarray, remark: str) -> Contents:
    """Return contents where each old cell has become `copies` cells, with its groups and data."""
    ends = copies.cumsum()

    def heirs(old: np.ndarray) -> np.ndarray:
        own = copies[old]
        return np.repeat(ends[old] - own.cumsum(), own) + np.arange(own.sum())

    return dataclasses.replace(
        found,
        cells=cells,
        cell_data={name: v.repeat(copies, axis=0) for name, v in found.cell_data.items()},
        groups=[(label, heirs(old)) for label, old in found.groups],
        remarks=(*found.remarks, remark),
    )


def without_polygons(found: Contents) -> Contents:
    """Put the triangles of each polygon in its place."""
    by_corners: dict[int, list[int]] = {}
    for i, (name, nodes) in enumerate(found.cells):
        if name == "polygon" and len(nodes):
            by_corners.setdefault(nodes.shape[1], []).append(i)
    if not by_corners:
        return found
    cells, sizes = list(found.cells), np.array([len(nodes) for _, nodes in found.cells])
    shares = np.ones(len(cells), np.int64)
    for corners, places in by_corners.items():
        shares[places] = corners - 2
        triangles = triangulated(found.points, np.concatenate([cells[i][1] for i in places]))
        parts = np.split(triangles, (corners - 2) * sizes[places].cumsum())
        for i, part in zip(places, parts, strict=False):
            cells[i] = "triangle", part
    count = sum(sizes[places].sum() for places in by_corners.values())
    remark = f"polygons that were split into triangles: {count:,}"
    return _with_cells(found, cells, shares.repeat(sizes), remark)


def without_flat_faces(found: Contents) -> Contents | None:
    """Leave out the faces of no area. Return None if there are none, or if they are the most."""
    points = drop_zero_axes(found.points.astype(float), 2)
    is_face = [cell_type(name).dim == 2 for name, _ in found.cells]
    flat = [
        lacks_measure(points, name, nodes.astype(np.int64)) if face else np.zeros(len(nodes), bool)
        for (name, nodes), face in zip(found.cells, is_face, strict=True)
    ]
    count = sum(mask.sum() for mask in flat)
    if not 0 < 2 * count <= sum(len(m) for m, face in zip(flat, is_face, strict=True) if face):
        return None
    cells = [(name, nodes[~mask]) for (name, nodes), mask in zip(found.cells, flat, strict=True)]
    remark = f"faces of zero area that were left out: {count:,}"
    return _with_cells(found, cells, 1 - np.concatenate(flat), remark)
