"""The sum of a stationary kernel between two evenly spaced lattices, by FFT."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.special

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from ..runtime.threads import thread_count
from .bound import matrices
from .chebyshev import tensor_points
from .interface import Sum

FFT_SECONDS = 25e-9  # per value of the padded lattice, there and back


def lattice_weights(coordinates: Array, step: float, stencil: int) -> tuple[Array, Array]:
    """Return a lattice around ascending `coordinates`, and its local interpolation weights."""
    places = (coordinates - coordinates[0]) / step + (stencil / 2 - 1)
    firsts = np.floor(places).astype(int) - (stencil // 2 - 1)
    ranks = np.arange(stencil)
    distances = places[:, None] - firsts[:, None] - ranks
    barycentric = (-1) ** ranks * scipy.special.comb(stencil - 1, ranks)
    local = barycentric / np.where(distances == 0, 1e-100, distances)
    weights = np.zeros((firsts[-1] + stencil, len(coordinates)))
    columns = np.arange(len(coordinates))[:, None]
    weights[firsts[:, None] + ranks, columns] = local / local.sum(axis=1, keepdims=True)
    return coordinates[0] + step * (np.arange(len(weights)) - (stencil / 2 - 1)), weights


def _padded(targets: list[Array], sources: list[Array]) -> list[int]:
    pairs = zip(targets, sources, strict=True)
    return [scipy.fft.next_fast_len(len(x) + len(y) - 1, real=True) for x, y in pairs]


@dataclass(frozen=True, eq=False)
class Convolution(Sum):
    spectrum: Array
    padded: list[int]
    target_shape: list[int]
    source_shape: list[int]
    name = "convolution"

    @classmethod
    def between(
        cls, function: PairFunction, targets: list[Array], sources: list[Array], steps: Array
    ) -> "Convolution":
        padded = _padded(targets, sources)
        differences = []  # x - y, with negative index differences wrapped to the end
        for x, y, step, size in zip(targets, sources, steps, padded, strict=True):
            index = np.arange(size)
            differences.append(x[0] - y[0] + step * np.where(index < len(x), index, index - size))
        origin = [np.zeros(1)] * len(padded)
        first = tensor_points(differences[:1] + origin[1:])
        others = -tensor_points(origin[:1] + differences[1:])
        values = matrices(function, first[None], others[None]).reshape(padded)
        spectrum = scipy.fft.rfftn(values, workers=thread_count())
        return cls(spectrum, padded, list(map(len, targets)), list(map(len, sources)))

    def cost(self, channels: int) -> float:
        return math.prod(self.padded) * FFT_SECONDS * channels

    def apply(self, charges: Array) -> Array:
        return np.column_stack([self._convolve(column).ravel() for column in charges.T])

    def _convolve(self, charges: Array) -> Array:
        """Pad and crop one axis at a time, which spares transforms of zeros."""
        last, workers = len(self.padded) - 1, thread_count()
        data = scipy.fft.rfft(
            charges.reshape(self.source_shape), self.padded[last], workers=workers
        )
        for axis in reversed(range(last)):
            data = scipy.fft.fft(data, self.padded[axis], axis, workers=workers)
        data *= self.spectrum
        for axis in range(last):
            data = scipy.fft.ifft(data, axis=axis, overwrite_x=True, workers=workers)
            data = data[(slice(None),) * axis + (slice(self.target_shape[axis]),)]
        data = scipy.fft.irfft(data, self.padded[last], workers=workers)
        return data[..., : self.target_shape[last]]

    def _transpose(self) -> Sum:
        return Convolution(self.spectrum.conj(), self.padded, self.source_shape, self.target_shape)
