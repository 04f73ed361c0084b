"""The sum for a kernel that is smooth everywhere, through one interpolation grid.

Charges go to polynomials on a lattice of cells, and from there, axis by axis, to a much smaller
tensor grid. Between the two grids the sum is dense, or else a convolution.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.curve import bounds
from ..runtime.threads import run_ranges, serial_blas
from .bound import matrices
from .chebyshev import Boxes, nodes, tensor_points, to_coefficients, transfer_seconds
from .convolution import Convolution, convolution_seconds, lattice_weights
from .direct import dense_sum, pair_seconds
from .interface import Geometry, Sum, by_columns
from .skeleton import skeleton

_MOST_COEFFICIENTS = 3e7
_MOST_CELLS_PER_AXIS = 400
_MOST_CELLS_FOR_SKELETON = 64


class Axis(NamedTuple):
    """Cells along one axis, and the kernel's values at their nodes on sampled lines."""

    low: float
    width: float
    cells: int
    coordinates: Array
    samples: Array  # (lines · partners, nodes)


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
        return moving + self.middle.cost(channels) + 8e-9 * channels * sum(self._coefficients)

    def apply(self, charges: Array) -> Array:
        def apply(part: Array) -> Array:
            return self.targets.from_grid(self.middle.apply(self.sources.to_grid(part)))

        most = int(np.clip(_MOST_COEFFICIENTS // max(self._coefficients), 1, 64))
        with serial_blas:
            return by_columns(apply, np.require(charges, float, ["C", "W"]), most)

    def _transpose(self) -> Sum:
        return GridSum(self.sources, self.middle.transposed, self.targets)


def least_grid_seconds(function: PairFunction, geometry: Geometry) -> tuple[float, float]:
    """Return the least times of the set-up and of a product."""
    (m, dx), (n, dy) = geometry.targets.shape, geometry.sources.shape
    probing = (dx + dy) * (6e-4 + 3e4 * function.seconds)
    return probing, m * transfer_seconds(8, dx, 1) + n * transfer_seconds(8, dy, 1)


@serial_blas
def grid_sum(
    function: PairFunction, geometry: Geometry, tol: float, channels: int, budget: float
) -> Sum | None:
    """Return a grid sum aimed at `tol`, or None if the kernel is too rough for `budget` seconds."""
    x, y = geometry.targets, geometry.sources
    if max(x.shape[1], y.shape[1]) > 3:
        return None
    degrees = 6 if tol > 3e-5 else 8 if tol > 3e-9 else 12
    error = tol / 12
    y_box = np.array(bounds(y))
    x_box = y_box if geometry.same_points else np.array(bounds(x))
    mirrored = geometry.same_points and function.symmetric
    most = min(_MOST_COEFFICIENTS, budget / (16e-9 * channels))
    x_axes = _resolve(function, x_box, y_box, degrees, error, most)
    y_axes = x_axes
    if x_axes and not mirrored:
        y_axes = _resolve(function.transposed(), y_box, x_box, degrees, error, most)
    if not x_axes or not y_axes:
        return None

    options = []  # seconds, each side's weights, and the sum between the grids
    if max(axis.cells for axis in x_axes + y_axes) <= _MOST_CELLS_FOR_SKELETON:
        x_grid = [_skeleton_of(axis, error) for axis in x_axes]
        y_grid = x_grid if mirrored else [_skeleton_of(axis, error) for axis in y_axes]
        pairs = math.prod(float(len(points)) for points, _ in x_grid + y_grid) / (1 + mirrored)

        def dense() -> Sum:
            sources = tensor_points([points for points, _ in y_grid])
            targets = sources if mirrored else tensor_points([points for points, _ in x_grid])
            return dense_sum(function, Geometry(targets, sources, np.ones(len(sources))))

        options.append((pairs * pair_seconds(function, channels, mirrored), x_grid, y_grid, dense))
    if function.stationary and geometry.same_space:
        finest = [min(a.width, b.width) for a, b in zip(x_axes, y_axes, strict=True)]
        steps = np.array(finest) / (2 + 0.3 * degrees)
        x_lattice, y_lattice = (
            [
                lattice_weights(a.coordinates, h, 2 * degrees)
                for a, h in zip(axes, steps, strict=True)
            ]
            for axes in (x_axes, y_axes)
        )
        x_points, y_points = [[points for points, _ in side] for side in (x_lattice, y_lattice)]
        seconds = convolution_seconds(function, x_points, y_points, channels)
        convolution = functools.partial(Convolution.between, function, x_points, y_points, steps)
        options.append((seconds, x_lattice, y_lattice, convolution))
    if not options or (best := min(options, key=lambda option: option[0]))[0] > budget:
        return None
    _, x_grid, y_grid, middle = best
    sources = _side(y, y_axes, y_grid, degrees)
    return GridSum(sources if mirrored else _side(x, x_axes, x_grid, degrees), middle(), sources)


def _resolve(
    function: PairFunction, own: Array, other: Array, degrees: int, error: float, most: float
) -> list[Axis] | None:
    """Find cells on which polynomials match the kernel in its first point, within `error`."""
    axes: list[Axis] = []
    dim = own.shape[1]
    lengths = np.maximum(own[1] - own[0], 1e-9 * np.ptp(own, axis=0).max() or 1e-9)
    most_cells = most / degrees**dim
    for axis in range(dim):
        # The cells of the previous axis are a good first guess.
        cells = math.ceil(lengths[axis] / axes[-1].width - 1e-9) if axes else 4
        cells, tried = min(max(cells, 1), _MOST_CELLS_PER_AXIS), []
        while True:
            width = lengths[axis] / cells
            offsets = np.arange(cells)[:, None] + (nodes(degrees + 2) + 1) / 2
            coordinates = own[0, axis] + width * offsets.ravel()
            samples = _sample_lines(function, own, other, axis, coordinates)
            size = np.abs(samples).max()
            if not 0 < size < np.inf:
                return None
            samples /= size
            tail = samples.reshape(-1, degrees + 2) @ to_coefficients(degrees + 2)[:, degrees:]
            excess = math.sqrt(np.mean(tail**2) / np.mean(samples**2)) / error
            wanted = max(math.ceil(cells * excess ** (1 / degrees)), 1)
            tried.append((cells, excess))
            if excess <= 1 and (wanted > 0.8 * cells or len(tried) > 1):
                break
            # A kink or a pole gains few digits from more cells, and never enough.
            (earlier, before) = tried[-2] if len(tried) > 1 else (cells, np.inf)
            stalled = cells > 1.5 * earlier and excess > before * (earlier / cells) ** 0.75
            if stalled and cells > 40:
                return None
            cells = wanted if excess <= 1 else max(wanted, math.ceil(1.1 * cells))
            others = np.maximum(lengths[axis + 1 :] * cells / lengths[axis] / 2, 1).prod()
            total = cells * others * math.prod(each.cells for each in axes)
            if cells > _MOST_CELLS_PER_AXIS or total > most_cells:
                return None
        axes.append(Axis(own[0, axis], width, cells, coordinates, samples))
    return axes


def _sample_lines(
    function: PairFunction, own: Array, other: Array, axis: int, coordinates: Array
) -> Array:
    """Evaluate along lines through one box, against partners in the other, many of them close."""
    random: Any = np.random.default_rng(axis)
    lines = 8 if function.stationary else 32
    partners = int(np.clip(2 * len(coordinates) // lines, 16, 128))
    x = np.repeat(random.uniform(*own, (lines, 1, own.shape[1])), len(coordinates), axis=1)
    x[:, :, axis] = coordinates
    y = random.uniform(*other, (lines, partners, other.shape[1]))
    if own.shape == other.shape:
        closeness = random.choice([0, 0, 0.02, 0.1, 0.3, 1], (lines, partners, 1))
        y = np.clip(x[:, :1] + closeness * (y - x[:, :1]), *other)
        spread = (np.arange(lines * partners) / (lines * partners - 1)).reshape(partners, lines).T
        y[:, :, axis] = other[0, axis] + spread * (other[1, axis] - other[0, axis])
    return matrices(function, x, y).swapaxes(1, 2).reshape(-1, len(coordinates))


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
