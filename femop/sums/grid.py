"""The sum for a kernel that is smooth everywhere, through one interpolation grid.

Charges go to polynomials on a lattice of cells, and from there, axis by axis, to a much smaller
tensor grid. Between the two grids the sum is dense, or else a convolution.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.curve import bounds
from ..runtime.threads import run_ranges, serial_blas
from .chebyshev import Boxes, tensor_points, to_coefficients, transfer_seconds
from .convolution import Convolution, lattice_weights
from .direct import dense_sum
from .gridcells import (
    COEFFICIENT_SECONDS,
    MOST_COEFFICIENTS,
    Axis,
    GridCosts,
    nodes_per_cell,
    resolve_axes,
)
from .interface import Geometry, Sum, by_columns
from .skeleton import skeleton


@dataclass(frozen=True, eq=False)
class Side:
    """The way from one set of points to its grid: a (grid, cells · degrees) matrix per axis."""

    boxes: Boxes
    weights: list[Array]

    def to_grid(self, charges: Array) -> Array:
        dim, degrees = len(self.weights), self.boxes.degrees
        counts = [matrix.shape[1] // degrees for matrix in self.weights]
        tensor = self.boxes.moments(charges).reshape(*counts, -1, *[degrees] * dim)
        paired = [place for axis in range(dim) for place in (axis, dim + 1 + axis)]
        tensor = tensor.transpose(dim, *paired).reshape(-1, *np.multiply(counts, degrees))
        return _along_axes(self.weights, tensor).reshape(charges.shape[1], -1).T

    def from_grid(self, values: Array) -> Array:
        dim, degrees, channels = len(self.weights), self.boxes.degrees, values.shape[1]
        tensor = values.T.reshape(channels, *map(len, self.weights))
        tensor = _along_axes([matrix.T for matrix in self.weights], tensor)
        split = [size for length in tensor.shape[1:] for size in (length // degrees, degrees)]
        order = (*range(1, 2 * dim, 2), 0, *range(2, 2 * dim + 1, 2))
        tensor = tensor.reshape(channels, *split).transpose(order)
        result = np.zeros((len(self.boxes.points), channels))
        self.boxes.add_values(tensor.reshape(-1, channels, degrees**dim), result)
        return result


def _along_axes(factors: list[Array], tensor: Array) -> Array:
    """Multiply each axis after the first by its matrix."""
    sizes = list(tensor.shape)
    for axis, matrix in enumerate(factors, 1):
        if axis == len(factors):
            tensor = tensor.reshape(-1, sizes[axis]) @ matrix.T
        else:
            tensor = matrix @ tensor.reshape(math.prod(sizes[:axis]), sizes[axis], -1)
        sizes[axis] = len(matrix)
    return tensor.reshape(sizes)


@dataclass(frozen=True, eq=False)
class GridSum(Sum):
    targets: Side
    middle: Sum
    sources: Side
    name = "grid"
    exact = False

    @functools.cached_property
    def _coefficients(self) -> list[int]:
        sides = self.targets, self.sources
        return [math.prod(matrix.shape[1] for matrix in side.weights) for side in sides]

    def cost(self, channels: int) -> float:
        moving = self.targets.boxes.cost(channels) + self.sources.boxes.cost(channels)
        return (
            moving
            + self.middle.cost(channels)
            + COEFFICIENT_SECONDS * channels * sum(self._coefficients)
        )

    def apply(self, charges: Array) -> Array:
        def apply(part: Array) -> Array:
            return self.targets.from_grid(self.middle.apply(self.sources.to_grid(part)))

        most = int(np.clip(MOST_COEFFICIENTS // max(self._coefficients), 1, 64))
        with serial_blas:
            return by_columns(apply, np.require(charges, float, ["C", "W"]), most)

    def _transpose(self) -> Sum:
        return GridSum(self.sources, self.middle.transposed, self.targets)


def least_grid_seconds(function: PairFunction, geometry: Geometry) -> tuple[float, float]:
    """Return the least times of the set-up and of a product."""
    (m, dx), (n, dy) = geometry.targets.shape, geometry.sources.shape
    probing = 4e-3 + (dx + dy) * (2e-3 + 3e4 * function.seconds)
    return probing, m * transfer_seconds(8, dx, 1) + n * transfer_seconds(8, dy, 1)


@serial_blas
def grid_sum(
    function: PairFunction,
    geometry: Geometry,
    tol: float,
    channels: int,
    products: int,
    budget: float,
) -> Sum | None:
    """Return a grid sum aimed at `tol`, or None if a product would take over `budget` seconds."""
    x, y = geometry.targets, geometry.sources
    if max(x.shape[1], y.shape[1]) > 3:
        return None
    degrees = 6 if tol > 3e-5 else 8 if tol > 3e-9 else 12
    mirrored = geometry.same_points and function.symmetric
    costs = GridCosts(function, degrees, channels, products, mirrored, geometry.same_space)
    y_box = np.array(bounds(y))
    x_box = y_box if geometry.same_points else np.array(bounds(x))

    def resolve(seen: PairFunction, own: Array, other: Array) -> list[Axis] | None:
        def affordable(cells: list[float]) -> bool:
            return min(costs.of(cells, cells if own.shape == other.shape else [1.0])) < budget

        return resolve_axes(seen, own, other, degrees, tol / 12, affordable)

    x_axes = resolve(function, x_box, y_box)
    y_axes = x_axes if mirrored or not x_axes else resolve(function.transposed(), y_box, x_box)
    if not x_axes or not y_axes:
        return None
    dense, by_fft = costs.of(*([float(axis.cells) for axis in axes] for axes in (x_axes, y_axes)))
    middle: Sum
    if by_fft < min(dense, budget):
        finest = [min(a.width, b.width) for a, b in zip(x_axes, y_axes, strict=True)]
        steps = np.array(finest) / nodes_per_cell(degrees)
        x_grid, y_grid = (
            [
                lattice_weights(a.coordinates, h, 2 * degrees)
                for a, h in zip(axes, steps, strict=True)
            ]
            for axes in (x_axes, y_axes)
        )
        x_points, y_points = ([points for points, _ in side] for side in (x_grid, y_grid))
        if math.prod(map(len, x_points)) + math.prod(map(len, y_points)) > MOST_COEFFICIENTS / 2:
            return None
        middle = Convolution.between(function, x_points, y_points, steps)
    elif dense < budget:
        x_grid = [_skeleton_of(axis, tol / 12) for axis in x_axes]
        y_grid = x_grid if mirrored else [_skeleton_of(axis, tol / 12) for axis in y_axes]
        y_nodes = tensor_points([points for points, _ in y_grid])
        x_nodes = y_nodes if mirrored else tensor_points([points for points, _ in x_grid])
        middle = dense_sum(function, Geometry(x_nodes, y_nodes, np.ones(len(y_nodes))))
    else:
        return None
    sources = _side(y, y_axes, y_grid, degrees)
    return GridSum(sources if mirrored else _side(x, x_axes, x_grid, degrees), middle, sources)


def _skeleton_of(axis: Axis, error: float) -> tuple[Array, Array]:
    chosen, weights = skeleton(axis.samples, error * float(np.linalg.norm(axis.samples)))
    return axis.coordinates[chosen], weights


def _side(points: Array, axes: list[Axis], grid: list[tuple[Array, Array]], degrees: int) -> Side:
    low, widths, counts = (np.array([axis[k] for axis in axes]) for k in range(3))
    cells = np.empty(len(points), np.int32)
    run_ranges(
        lambda a, b: _bin(points[a:b], low, widths, counts, cells[a:b]), len(points), 1 << 17
    )
    order, ends = np.empty(len(points), np.int64), np.zeros(counts.prod() + 1, np.int64)
    _sort(cells, ends, order)
    ranges = np.column_stack([np.append(0, ends[:-2]), ends[:-1]])
    centres = low + widths * (tensor_points([np.arange(count) for count in counts]) + 0.5)
    truncate = to_coefficients(degrees + 2)[:, :degrees]
    weights = [(at_nodes.reshape(-1, degrees + 2) @ truncate) for _, at_nodes in grid]
    weights = [w.reshape(-1, count * degrees) for w, count in zip(weights, counts, strict=True)]
    return Side(Boxes(points, order, ranges, centres, widths, degrees), weights)


@compiled
def _bin(points: Array, low: Array, widths: Array, counts: Array, cells: Array) -> None:
    scales = 1 / widths
    for i in range(len(points)):
        cell = 0
        for axis in range(len(low)):
            place = int((points[i, axis] - low[axis]) * scales[axis])
            cell = cell * counts[axis] + min(place, counts[axis] - 1)
        cells[i] = cell


@compiled
def _sort(cells: Array, ends: Array, order: Array) -> None:
    """Counting sort, which leaves the end of cell k in `ends[k]`."""
    for cell in cells:
        ends[cell + 1] += 1
    for cell in range(1, len(ends)):
        ends[cell] += ends[cell - 1]
    for i in range(len(cells)):
        order[ends[cells[i]]] = i
        ends[cells[i]] += 1
