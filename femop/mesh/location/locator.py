"""Finds points in a mesh, and interpolates nodal values there."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.arrays import Array, as_points, read_only
from ...runtime.curve import bounds, morton_order
from ...runtime.threads import run_ranges
from ..blocks import joined
from .families import Family, box_tree
from .tree import BoxTree
from .walk import Walk

if TYPE_CHECKING:
    from scipy import sparse

    from ..mesh import Mesh

_BATCH = 1 << 12


class Location(NamedTuple):
    """Each point's cell (m,), -1 outside, and its (m, mesh.dim) reference coordinates.

    The coordinates belong to one of `mesh.pieces`: the cell itself, unless that is collapsed or a
    non-convex quad. `pieces` says which, counting through all their groups.
    """

    cells: Array
    reference: Array
    pieces: Array

    def take(self, rows: Array | slice) -> Location:
        """Return the location of some of the points."""
        return Location(*(column[rows] for column in self))


def as_queries(points: ArrayLike, dim: int) -> Array:
    """Check (m, dim) points. float32 stays float32, since that says how they were rounded."""
    checked = as_points(points, dim=dim)
    return np.asarray(points) if getattr(points, "dtype", None) == np.float32 else checked


class Locator:
    """The search structures of one mesh, each built when it is first needed.

    A point is in the mesh if it is within 1e-11 of the mesh's extent, or within the rounding of
    its coordinates. A point on a face gets one of the cells that share it, always the same one.
    """

    def __init__(self, mesh: Mesh) -> None:
        self._points, self._volumes = read_only(mesh.points), mesh.piece_volumes
        self._dim = mesh.dim
        self._families, first = [], 0
        for kind, nodes, _ in mesh.pieces:
            self._families.append(Family(kind, self._points, nodes, first))
            first += len(nodes)
        owners = np.concatenate([*(piece.cells for piece in mesh.pieces), [-1]])
        self._owners = None if (owners[:-1] == np.arange(first)).all() else owners
        low, high = bounds(self._points)
        self._extent = float((high - low).max())
        self._magnitude = float(np.abs([low, high]).max())

    def locate(self, points: ArrayLike) -> Array:
        """Return the cell of each of the (m, d) points, or -1 outside."""
        return self.find(points).cells

    def nearest(self, points: ArrayLike) -> Array:
        """Return the (m, d) points of the mesh that are nearest to these."""
        return self.interpolate(self._points, self.find(points, nearest=True))

    def find(self, points: ArrayLike, nearest: bool = False) -> Location:
        """Locate (m, d) points; with `nearest`, one outside moves to the mesh's nearest point."""
        given = as_queries(points, self._points.shape[1])
        rounding = max(float(np.finfo(given.dtype).eps), 16 * float(np.finfo(float).eps))
        tolerance = 1e-11 * self._extent + rounding * self._magnitude
        queries = np.ascontiguousarray(given, np.float64)
        pieces, reference = np.full(len(queries), -1), np.empty((len(queries), self._dim))
        if self._walk is not None:
            self._walk.find(queries, pieces, reference)
        lost = np.flatnonzero(pieces < 0)
        if len(lost):
            tree = self._tree
            if len(lost) > _BATCH:
                lost = lost[morton_order(queries[lost])]

            def search(start: int, stop: int) -> None:
                rows = lost[start:stop]
                some = read_only(queries[rows])
                pieces[rows], reference[rows] = self._search(tree, some, tolerance, nearest)

            run_ranges(search, len(lost), _BATCH // 4 if nearest else _BATCH)
        return Location(pieces if self._owners is None else self._owners[pieces], reference, pieces)

    def interpolate(self, values: Array, location: Location, corners_only: bool = False) -> Array:
        """Return (m, c) values from float64 (nodes, c) ones; points outside get zero.

        With `corners_only`, curved cells use only their corners, whose weights are nonnegative.
        """
        values = read_only(values)
        result = np.zeros((len(location.cells), values.shape[1]))

        def batch(start: int, stop: int) -> None:
            _, reference, pieces = location.take(slice(start, stop))
            for family in self._families:
                family.interpolate(values, pieces, reference, corners_only, result[start:stop])

        run_ranges(batch, len(result), max(8 * _BATCH // max(values.shape[1], 1), 256))
        return result

    def evaluate(
        self, values: Array, queries: Array, nearest: bool, corners_only: bool
    ) -> tuple[Array, Array]:
        """Return `interpolate` at checked queries and which are outside, making no Location."""
        walk, values = self._walk, read_only(values)
        result, outside = np.zeros((len(queries), values.shape[1])), np.ones(len(queries), bool)

        def batch(start: int, stop: int) -> None:
            pieces, reference = np.empty(stop - start, int), np.empty((stop - start, self._dim))
            cast(Walk, walk).find(np.asarray(queries[start:stop], float), pieces, reference)
            for family in self._families:
                family.interpolate(values, pieces, reference, corners_only, result[start:stop])
            outside[start:stop] = pieces < 0

        if walk is not None:
            run_ranges(batch, len(queries), max(4 * _BATCH // max(values.shape[1], 1), 256))
        if len(lost := np.flatnonzero(outside)):
            location = self.find(queries[lost], nearest)
            result[lost] = self.interpolate(values, location, corners_only)
            outside[lost] = location.cells < 0
        return result, outside

    def weights(
        self, location: Location, gradient: bool = False, corners_only: bool = False
    ) -> sparse.csr_array:
        """Return the (m, nodes) matrix of `interpolate`, or the (m·d, nodes) one of gradients."""
        from scipy import sparse

        width = self._points.shape[1] if gradient else 1
        triplets = []
        for family in self._families:
            rows = family.rows_among(location.pieces)
            _, reference, pieces = location.take(rows)
            nodes, weights = family.weights(pieces, reference, gradient, corners_only)
            lines = width * rows[:, None, None] + np.arange(width)
            triplets.append(map(np.ravel, np.broadcast_arrays(weights, lines, nodes[..., None])))
        entries, lines, columns = map(np.concatenate, zip(*triplets, strict=True))
        shape = width * len(location.cells), len(self._points)
        return sparse.csr_array((entries, (lines, columns)), shape)

    @functools.cached_property
    def _walk(self) -> Walk | None:
        straight = all(family.kind.is_affine for family in self._families)
        if not straight or not 1 < self._dim == self._points.shape[1]:
            return None
        return Walk(self._points, joined([family.cells for family in self._families]))

    @functools.cached_property
    def _tree(self) -> BoxTree:
        return box_tree(self._families, joined(self._volumes))

    def _search(
        self, tree: BoxTree, queries: Array, tolerance: float, nearest: bool
    ) -> tuple[Array, Array]:
        """Return pieces and reference coordinates, searching ever harder for the points left."""
        count = len(queries)
        cells, reference = np.full(count, -1), np.zeros((count, self._dim))
        distances = np.full(count, np.inf)

        def improve(rows: Array, radii: Array, thorough: bool, closing_in: bool = False) -> None:
            for pairs in tree.near(queries[rows], radii, closing_in):
                pairs = pairs._replace(points=rows[pairs.points])
                for family in self._families:
                    best = cells, reference, distances
                    family.project(queries, tuple(pairs), tolerance, thorough, best)

        for thorough in (False, True):
            rows = np.flatnonzero(cells < 0)
            improve(rows, np.full(len(rows), tolerance), thorough)
        rows = np.flatnonzero(distances > tolerance)
        if nearest:
            # The cell of the nearest box bounds the distance, and so the cells worth trying.
            improve(rows, distances[rows], thorough=True, closing_in=True)
            improve(rows, distances[rows] + tolerance, thorough=True)
        else:
            cells[rows], reference[rows] = -1, 0
        return cells, reference
