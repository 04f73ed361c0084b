"""Reduces a mesh and a field to what is drawn: flat outlines, with one number for each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..mesh import CellType, Mesh
from ..runtime.arrays import Array

# A continuous field is drawn on at least this many cells, so that its colours look smooth.
_SMOOTH_CELLS = 16_000
_CURVE_STEPS = 6


class Visible(NamedTuple):
    """Lines or faces, with a value for each."""

    mesh: Mesh
    values: Array
    limits: tuple[float, float]
    label: str
    subdivided: bool


def visible_cells(mesh: Mesh, values: Any, on: str | None) -> Visible:
    """Return the cells that can be seen, subdivided if the field is continuous."""
    if callable(values):
        shown = _subdivided(_surface(mesh))
        numbers, label = _magnitudes(values(shown.centroids), "")
        if len(numbers) != len(shown.volumes):
            raise ValueError("the function to draw must give one row for each point, and no batch")
        return Visible(shown, numbers, _limits(numbers), label, True)

    rows, on = _located(mesh, values, on)
    numbers, label = _magnitudes(rows, values if isinstance(values, str) else "")
    if on == "cells":
        shown = _surface(Mesh(mesh.points, mesh.cells, cell_data={"": numbers}))
        return Visible(shown, shown.cell_data[""], _limits(shown.cell_data[""]), label, False)
    shown = _subdivided(_surface(Mesh(mesh.points, mesh.cells, point_data={"": numbers})))
    means = np.empty(len(shown.volumes))
    for _, nodes, cells in shown.groups:
        means[cells] = shown.point_data[""][nodes].mean(axis=1)
    return Visible(shown, means, _limits(shown.point_data[""]), label, True)


def region_numbers(mesh: Mesh, names: Sequence[str]) -> Array:
    """Return the index in `names` of each cell's smallest region, or -1."""
    numbers = np.full(len(mesh.volumes), -1)
    for number in np.argsort([-len(mesh.regions[name]) for name in names]):
        numbers[mesh.regions[names[number]]] = number
    return numbers


def outlines(mesh: Mesh) -> Array:
    """Return (cells, k, d) points along each line or around each face; short ones repeat."""
    rings = [_ring(kind) for kind, _, _ in mesh.groups]
    longest = max(map(len, rings))
    shapes = np.empty((len(mesh.volumes), longest, mesh.points.shape[1]))
    for (kind, nodes, cells), ring in zip(mesh.groups, rings, strict=True):
        padded = ring[np.minimum(np.arange(longest), len(ring) - 1)]
        shapes[cells] = kind.shape(padded) @ mesh.points[nodes]
    return shapes


def _ring(kind: CellType) -> Array:
    """Return reference points along the cell's edges, in order."""
    steps = 1 if kind.order == 1 else _CURVE_STEPS
    if kind.dim == 1:
        return np.linspace(0, 1, steps + 1)[:, None]
    corners = kind.linear.reference
    edges = np.linspace(corners, np.roll(corners, -1, axis=0), steps, endpoint=False, axis=1)
    return edges.reshape(-1, 2)


def _surface(mesh: Mesh) -> Mesh:
    return mesh.boundary() if mesh.dim == 3 else mesh


def _subdivided(mesh: Mesh) -> Mesh:
    while len(mesh.volumes) < _SMOOTH_CELLS:
        mesh = mesh.refined()
    return mesh


def _located(mesh: Mesh, values: Any, on: str | None) -> tuple[Any, str]:
    """Return the rows of a field, and whether they belong to "points" or to "cells"."""
    if on not in (None, "points", "cells"):
        raise ValueError(f'on must be "points", "cells" or None, not {on!r}')
    if isinstance(values, str):
        stores = {"points": mesh.point_data, "cells": mesh.cell_data}
        fits = {place: data[values] for place, data in stores.items() if values in data}
        fault = f"there is no field {values!r}: the point data are {list(mesh.point_data)} "
        fault += f"and the cell data {list(mesh.cell_data)}"
    else:
        counts = {"points": len(mesh.points), "cells": len(mesh.volumes)}
        fits = {place: values for place, n in counts.items() if np.shape(values)[:1] == (n,)}
        fault = f"values must have a row for each of {counts['points']} points or of "
        fault += f"{counts['cells']} cells, but have shape {np.shape(values)}"
    places = [place for place in fits if on in (None, place)]
    if not places:
        raise ValueError(fault)
    if len(places) > 1:
        raise ValueError('the values fit both the points and the cells: set "on" to one of these')
    return fits[places[0]], places[0]


def _magnitudes(values: Any, label: str) -> tuple[Array, str]:
    """Return one real number for each row, with NaN for what is not finite, and its label."""
    rows = np.asanyarray(values)
    if rows.dtype.kind not in "biufc" or not rows.ndim:
        raise ValueError(f"only arrays of numbers can be drawn, not {rows.dtype} {rows.shape}")
    rows = np.ma.filled(rows.astype(np.result_type(rows, float)), np.nan).reshape(len(rows), -1)
    if rows.shape[1] == 1 and rows.dtype.kind != "c":
        numbers = rows[:, 0]
    else:
        numbers, label = np.linalg.norm(rows, axis=1), f"|{label}|" if label else "magnitude"
    return np.where(np.isfinite(numbers), numbers, np.nan), label


def _limits(numbers: Array) -> tuple[float, float]:
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return 0.0, 1.0
    low, high = float(known.min()), float(known.max())
    # A constant would otherwise show its rounding errors in full colour.
    margin = 0.0 if high - low > 1e-12 * abs(high) else 0.1 * abs(high) or 1.0
    return low - margin, high + margin
