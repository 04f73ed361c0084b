"""What location needs from the cells of one type: boxes, projection and interpolation."""

from collections.abc import Iterator

import numpy as np

from ...runtime.arrays import Array, read_only
from ...runtime.compiled import compiled
from ..cells import CellType
from .forms import centred_basis, control_weights, outline
from .projection import project_on_polynomials, project_on_simplices
from .tree import BoxTree

_BATCH = 1 << 14
_THIN = 20.0  # a cell is thin if its box is this to the power dim - 1 times as large
_FEW_THIN = 64


class Family:
    """Cells of one type, which have the numbers from `first` on in the search structures."""

    def __init__(self, kind: CellType, points: Array, cells: Array, first: int) -> None:
        self.kind, self.first = kind, first
        self.points, self.cells = read_only(points), read_only(cells)

    def rows_among(self, cells: Array) -> Array:
        """Return the places in `cells` that name one of these cells."""
        return np.flatnonzero((cells >= self.first) & (cells < self.first + len(self.cells)))

    def hulls(self, cells: Array) -> Iterator[tuple[Array, Array]]:
        """Yield batches of origins (n, 1, d), and offsets (n, k, d) whose hull holds the cell."""
        for start in range(0, len(cells), _BATCH):
            nodes = self.points[cells[start : start + _BATCH]]
            offsets = nodes - nodes[:, :1]
            curved = self.kind.order > 1
            yield nodes[:, :1], control_weights(self.kind) @ offsets if curved else offsets

    def enclose(self, boxes: Array) -> None:
        """Write each cell's lowest and highest corner."""
        if self.kind.order == 1:
            _enclose(self.points, self.cells, boxes)
            return
        for origins, offsets in self.hulls(self.cells):
            boxes[: len(origins)] = origins + np.stack([offsets.min(1), offsets.max(1)], axis=1)
            boxes = boxes[len(origins) :]

    def project(self, *search: object) -> None:
        """Try these cells. `search` is the last five arguments of the projection loops."""
        geometry = self.points, self.cells, outline(self.kind)
        if self.kind.is_affine:
            project_on_simplices(*geometry, self.first, *search)
        else:
            project_on_polynomials(*geometry, centred_basis(self.kind), self.first, *search)

    def interpolate(
        self, values: Array, found: Array, reference: Array, corners_only: bool, result: Array
    ) -> None:
        """Write the values of the points that are in these cells."""
        if self.kind.is_affine:
            _interpolate_simplices(self.cells, self.first, values, found, reference, result)
        else:
            rows = self.rows_among(found)
            nodes, weights = self.weights(found[rows], reference[rows], False, corners_only)
            result[rows] = (weights.mT @ values[nodes])[:, 0]

    def weights(
        self, found: Array, reference: Array, gradient: bool, corners_only: bool
    ) -> tuple[Array, Array]:
        """Return the (m, k) nodes of points in these cells, and their (m, k, 1 or d) weights."""
        nodes = self.cells[found - self.first]
        kind = self.kind.linear if corners_only else self.kind
        if not gradient:
            weights = kind.shape(reference)[:, :, None]
            if kind.order == 1:
                weights = np.maximum(weights, 0)
            weights /= weights.sum(axis=1, keepdims=True)  # or large values would lose digits
        else:
            inverse, collapsed = self._inverse_jacobians(nodes, reference)
            if collapsed.any():  # the gradient there is a limit from inside the cell
                inward = 1e-5 * (self.kind.centre - reference)
                reference = reference + collapsed[:, None] * inward
                inverse, _ = self._inverse_jacobians(nodes, reference)
            weights = kind.gradients(reference).mT @ inverse
        return nodes[:, : weights.shape[1]], weights

    def _inverse_jacobians(self, nodes: Array, reference: Array) -> tuple[Array, Array]:
        """Return (m, dim, d) pseudo-inverses, and where they are far larger than at the centre."""
        offsets = self.points[nodes] - self.points[nodes[:, :1]]
        inverse, measure = _invert(self.kind.gradients(reference) @ offsets)
        if self.kind.is_affine:
            return inverse, np.zeros(len(nodes), bool)
        _, usual = _invert(self.kind.gradients(self.kind.centre) @ offsets)
        return inverse, ~(measure > 1e-7 * usual)


def _invert(tangents: Array) -> tuple[Array, Array]:
    """Return the duals of (m, dim, d) tangents, and the measure that the tangents span."""
    count, dim, space = tangents.shape
    columns = np.zeros((3, count, 3))
    columns[:dim, :, :space] = tangents.transpose(1, 0, 2)
    a, b, c = columns
    if dim == 1:
        duals, squared = a[None], np.vecdot(a, a)
    else:
        c = np.cross(a, b) if dim == 2 else c
        duals = np.cross([b, c, a][:dim], [c, a, b][:dim])
        squared = np.vecdot(a, duals[0])
    inverse = duals[:, :, :space] / np.where(squared == 0, np.inf, squared)[:, None]
    return inverse.transpose(1, 0, 2), np.abs(squared) ** (1 if dim == 3 else 0.5)


def box_tree(families: list[Family], volumes: Array) -> BoxTree:
    """Return a tree of all the cells."""
    space, dim = families[0].points.shape[1], families[0].kind.dim
    boxes = np.empty((len(volumes), 2, space))
    for family in families:
        family.enclose(boxes[family.first : family.first + len(family.cells)])
    tree = BoxTree(boxes)
    sides = [boxes[:, 1, axis] - boxes[:, 0, axis] for axis in range(space)]
    if dim < space:
        sides = list(np.sort(sides, axis=0)[-dim:])
    thin = np.flatnonzero(np.prod(sides, axis=0) > _THIN ** max(dim - 1, 1) * volumes)
    if len(thin) > _FEW_THIN:
        tilted = [
            _tilted_boxes(*hulls)
            for family in families
            for hulls in family.hulls(family.cells[thin[family.rows_among(thin)] - family.first])
        ]
        tree.tilt(thin, *map(np.concatenate, zip(*tilted, strict=True)))
    return tree


def _tilted_boxes(origins: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Return the centres, axes and half-widths of boxes along each hull's principal axes."""
    centred = offsets - offsets.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(centred.mT @ centred).eigenvectors
    along = offsets @ axes
    low, high = along.min(axis=1), along.max(axis=1)
    centres = origins + (low + high)[:, None] / 2 @ axes.mT
    return centres[:, 0], np.ascontiguousarray(axes.mT), (high - low) / 2


@compiled
def _enclose(points: Array, cells: Array, boxes: Array) -> None:
    for cell in range(len(cells)):
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for node in range(cells.shape[1]):
                x = points[cells[cell, node], axis]
                low, high = min(low, x), max(high, x)
            boxes[cell, 0, axis], boxes[cell, 1, axis] = low, high


@compiled
def _interpolate_simplices(
    cells: Array, first: int, values: Array, found: Array, reference: Array, result: Array
) -> None:
    dim = reference.shape[1]
    second, third = min(2, dim), min(3, dim)
    # Gathering a wave's nodes first lets its cache misses overlap.
    nodes = np.empty((256, 4), np.uint64)
    for start in range(0, len(found), len(nodes)):
        count = min(len(nodes), len(found) - start)
        for k in range(count):
            cell = np.uint64(max(min(found[start + k] - first, len(cells) - 1), 0))
            nodes[k, 0], nodes[k, 1] = cells[cell, 0], cells[cell, 1]
            nodes[k, 2], nodes[k, 3] = cells[cell, second], cells[cell, third]
        for k in range(count):
            i = np.uint64(start + k)
            if not 0 <= found[i] - first < len(cells):
                continue
            u = reference[i, 0]
            v = reference[i, 1] if dim > 1 else 0.0
            w = reference[i, 2] if dim > 2 else 0.0
            o, a, b, c = nodes[k, 0], nodes[k, 1], nodes[k, 2], nodes[k, 3]
            for j in range(values.shape[1]):
                total = (1 - u - v - w) * values[o, j] + u * values[a, j]
                result[i, j] = total + v * values[b, j] + w * values[c, j]
