"""Finds the cells on which polynomials resolve a kernel, and what a grid of them would cost."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from .bound import matrices
from .chebyshev import nodes, to_coefficients
from .convolution import FFT_SECONDS
from .direct import pair_seconds

MOST_COEFFICIENTS = 3e7
_MOST_CELLS_PER_AXIS = 400
COEFFICIENT_SECONDS = 8e-9


class Axis(NamedTuple):
    """Cells along one axis, and the kernel's values at their nodes on sampled lines."""

    low: float
    width: float
    cells: int
    coordinates: Array
    samples: Array  # (lines · partners, nodes)


def nodes_per_cell(degrees: int) -> float:
    """Return how many evenly spaced nodes interpolate as well as one cell's polynomials."""
    return 2 + 0.3 * degrees


class GridCosts(NamedTuple):
    function: PairFunction
    degrees: int
    channels: int
    products: int
    mirrored: bool
    same_space: bool

    def of(self, x_cells: list[float], y_cells: list[float]) -> tuple[float, float]:
        """Estimate the seconds per product, with a dense sum between the grids and with an FFT."""
        function, degrees, channels = self.function, self.degrees, self.channels
        sizes = [math.prod(cells) * degrees ** len(cells) for cells in (x_cells, y_cells)]
        if max(sizes) > MOST_COEFFICIENTS or max(x_cells + y_cells) > _MOST_CELLS_PER_AXIS:
            return np.inf, np.inf
        every = np.array(x_cells + y_cells)
        nodes_per_axis = every * (degrees + 2)
        sampling = np.sum(nodes_per_axis * _samples_for(nodes_per_axis)) / (1 + self.mirrored)
        common = COEFFICIENT_SECONDS * channels * sum(sizes)
        common += sampling * (function.seconds + 3e-8) / self.products
        ranks = np.minimum(1.2 * every + degrees + 1, degrees * every)
        dense = ranks.prod() / (1 + self.mirrored) * pair_seconds(function, channels, self.mirrored)
        dense += 1e-9 * np.sum(nodes_per_axis**3) / self.products
        by_fft = np.inf
        if function.stationary and self.same_space:
            padded = np.prod(np.add(x_cells, y_cells) * nodes_per_cell(degrees) + 4 * degrees)
            by_fft = padded * (
                (function.seconds + FFT_SECONDS) / self.products + FFT_SECONDS * channels
            )
        return common + dense, common + by_fft


def _samples_for(count: Any) -> Any:
    """Return the number of lines times partners that an axis of so many nodes is sampled with."""
    return np.clip(2 * count, 192, 1024)


def resolve_axes(
    function: PairFunction,
    own: Array,
    other: Array,
    degrees: int,
    error: float,
    affordable: Callable[[list[float]], bool],
) -> list[Axis] | None:
    """Find cells on which polynomials match the kernel in its first point, within `error`."""
    axes: list[Axis] = []
    lengths = np.maximum(own[1] - own[0], 1e-9 * np.ptp(own, axis=0).max() or 1e-9)
    for axis, length in enumerate(lengths):
        # The cells of the previous axis are a good first guess.
        cells = math.ceil(length / axes[-1].width - 1e-9) if axes else 6
        cells = min(max(cells, 1), _MOST_CELLS_PER_AXIS)
        tried: list[tuple[int, float]] = []
        while True:
            offsets = np.arange(cells)[:, None] + (nodes(degrees + 2) + 1) / 2
            coordinates = own[0, axis] + length / cells * offsets.ravel()
            samples = _sample_lines(function, own, other, axis, coordinates)
            size = np.abs(samples).max()
            if not 0 < size < np.inf:
                return None
            samples /= size
            tail = samples.reshape(-1, degrees + 2) @ to_coefficients(degrees + 2)[:, degrees:]
            excess = math.sqrt(np.mean(tail**2) / np.mean(samples**2)) / error
            wanted = max(math.ceil(cells * excess ** (1 / degrees)), 1)
            if excess <= 1 and (wanted > 0.7 * cells or tried):
                break
            if excess > 1 and tried and cells > 1.5 * tried[-1][0]:
                # At a kink the error falls slowly, and will go on so.
                rate = math.log(tried[-1][1] / excess) / math.log(cells / tried[-1][0])
                rate = rate if cells > 12 and excess < 1e-3 / error else degrees
                wanted = math.ceil(min(cells * excess ** (1 / np.clip(rate, 1, degrees)), 1e6))
            tried.append((cells, excess))
            cells = wanted if excess <= 1 else max(wanted, math.ceil(1.1 * cells))
            later = np.maximum(0.9 * cells * lengths[axis + 1 :] / length, 1).tolist()
            if not affordable([*(each.cells for each in axes), cells, *later]):
                return None
        axes.append(Axis(own[0, axis], length / cells, cells, coordinates, samples))
    return axes


def _sample_lines(
    function: PairFunction, own: Array, other: Array, axis: int, coordinates: Array
) -> Array:
    """Evaluate along lines through one box, against partners in the other, many of them close."""
    random: Any = np.random.default_rng(axis)
    lines = 8 if function.stationary else 32
    partners = max(int(_samples_for(len(coordinates))) // lines, 12)
    x = np.repeat(random.uniform(*own, (lines, 1, own.shape[1])), len(coordinates), axis=1)
    x[:, :, axis] = coordinates
    y = random.uniform(*other, (lines, partners, other.shape[1]))
    if own.shape == other.shape:
        closeness = random.choice([0, 0, 0.02, 0.1, 0.3, 1], (lines, partners, 1))
        y = np.clip(x[:, :1] + closeness * (y - x[:, :1]), *other)
        spread = (np.arange(lines * partners) / (lines * partners - 1)).reshape(partners, lines).T
        y[:, :, axis] = other[0, axis] + spread * (other[1, axis] - other[0, axis])
    return matrices(function, x, y).swapaxes(1, 2).reshape(-1, len(coordinates))
