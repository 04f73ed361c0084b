"""Compresses a kernel between a box and everything at least one box width away from it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from .bound import matrices
from .chebyshev import nodes, tensor_points, to_coefficients
from .skeleton import skeleton

_MOST_DEGREES = {1: 40, 2: 32, 3: 18}
_MOST_BOXES = 32


class FarField(NamedTuple):
    """Points in a box of unit width that stand in for all of its own, seen from afar."""

    points: Array  # (rank, d), about the centre
    degrees: int
    basis: Array  # (degrees^d, rank): from a box's Chebyshev moments to charges at `points`
    chosen: Array  # which Chebyshev nodes the points are
    weights: Array  # (rank, degrees^d): values at those to values at all, scaled by their shares


def expected_rank(dim: int, tol: float) -> float:
    digits = -math.log10(tol)
    return {1: 1.5 * digits, 2: 2 * digits + 0.5 * digits**2, 3: 3.3 * digits**2}[dim]


def setup_seconds(function: PairFunction, dim: int, tol: float) -> float:
    """Estimate the time that one `FarSampler.compress` takes."""
    terms, rows = (1.8 - math.log10(tol)) ** dim, 10 * expected_rank(dim, tol)
    return 2e-3 + terms * rows * (function.seconds + 8e-9 + 0.08e-9 * terms)


class FarSampler:
    """Evaluates a kernel between sampled boxes of one width and random points far from each."""

    def __init__(self, function: PairFunction, centres: Array, width: float, domain: Array) -> None:
        self._random = np.random.default_rng(0)
        if function.stationary:
            centres = 0 * centres[:1]
        elif len(centres) > _MOST_BOXES:
            centres = centres[np.linspace(0, len(centres) - 1, _MOST_BOXES).astype(int)]
        self._functions = [function] if function.symmetric else [function, function.transposed()]
        self._centres, self._width, self._domain = centres[:, None], width, domain
        self._dim = centres.shape[1]

    def _far_points(self, total: int) -> Array:
        """Most lie just beyond the neighbouring boxes, where the kernel is hardest to compress."""
        count = max(-(-total // len(self._centres)), 8)
        shape = (len(self._centres), 3 * count)
        directions = self._random.uniform(-1, 1, (*shape, self._dim))
        directions /= np.abs(directions).max(axis=2, keepdims=True)
        directions *= np.sqrt(np.abs(directions))  # toward the middles of the faces
        farthest = max(float(np.ptp(self._domain, axis=0).max()) / self._width, 3.5)
        reach = np.where(self._random.random(shape) < 0.9, 3.5, farthest)
        distances = 1.5 * (reach / 1.5) ** (self._random.random(shape) ** 4)
        points = self._centres + self._width * distances[..., None] * directions
        if not self._functions[0].stationary:  # which may be undefined outside the domain
            clipped = np.clip(points, *self._domain)
            is_far = np.abs(clipped - self._centres).max(axis=2) >= 1.499 * self._width
            points = np.where(is_far[..., None], clipped, points)
            points = np.take_along_axis(points, np.argsort(~is_far, 1, "stable")[..., None], 1)
        return points[:, :count]

    def _values(self, inside: Array, samples: int) -> Array:
        """Return (far points, inside) values, for points `inside` a box of unit width."""
        far, near = self._far_points(samples), self._centres + self._width * inside
        blocks = [matrices(function, far, near) for function in self._functions]
        return np.concatenate(blocks).reshape(-1, len(inside))

    @functools.cached_property
    def _lines(self) -> Array:
        """Values along lines through the box, (samples, Chebyshev nodes)."""
        count = _MOST_DEGREES[self._dim] + 3
        lines = np.repeat(self._random.uniform(-0.5, 0.5, (12, 1, self._dim)), count, axis=1)
        for number, line in enumerate(lines):
            line[:, number % self._dim] = nodes(count) / 2
        return self._values(lines.reshape(-1, self._dim), 256).reshape(-1, count)

    @property
    def mean(self) -> float:
        """The kernel's mean size on the samples."""
        return float(np.abs(self._lines).mean())

    def compress(self, tol: float, floor: float, earlier: FarField | None) -> FarField | None:
        """Aim at `tol` times the larger of the kernel's size and `floor`; None if it is rough.

        An `earlier` level's answer is kept if it suits this one, as it does for a power law.
        """
        scale = max(float(np.abs(self._lines).max()), floor)
        if not np.isfinite(self._lines).all():
            return None
        lines = self._lines / (scale or 1.0)
        size = math.sqrt(np.mean(lines**2))
        error = tol * max(size, floor / (scale or 1.0))
        if size <= error / 4:
            return FarField(np.empty((0, self._dim)), 0, *np.empty((3, 0)))
        energies = np.mean((lines @ to_coefficients(lines.shape[1])) ** 2, axis=0)
        tails = np.sqrt(self._dim * np.cumsum(energies[::-1])[::-1])
        enough = np.flatnonzero(tails[: _MOST_DEGREES[self._dim] + 1] <= error)
        # Needing many more terms than 1/r does would cost more to set up than it could save.
        if not len(enough) or (self._dim == 3 and enough[0] > 5 - 1.1 * math.log10(tol)):
            return None
        degrees = max(int(enough[0]), 2)
        inside = tensor_points([nodes(degrees) / 2] * self._dim)
        # Chebyshev nodes crowd the corners, so each counts by its share of the box.
        shares = np.sqrt(1 - 4 * inside**2).prod(axis=1)
        roots = np.sqrt(shares / shares.sum())
        samples = int(10 * expected_rank(self._dim, tol)) + 40
        while True:
            values = self._values(inside, samples) * (roots / scale)
            if not np.isfinite(values).all():
                return None
            allowed = error * math.sqrt(len(values))
            if earlier and earlier.degrees == degrees:
                missed = np.linalg.norm(values - values[:, earlier.chosen] @ earlier.weights)
                if allowed / 3 < missed < 1.5 * allowed:
                    return earlier
            chosen, weights = skeleton(values, allowed)
            if 6 * len(chosen) <= samples:
                break
            if len(chosen) > 4 * expected_rank(self._dim, tol) + 20:
                return None
            samples = 9 * len(chosen)
        basis = (weights * roots[chosen, None] / roots).reshape(-1, *[degrees] * self._dim)
        for _ in range(self._dim):
            basis = np.tensordot(basis, to_coefficients(degrees), (1, 0))
        basis = basis.reshape(len(chosen), len(inside)).T.copy()
        return FarField(inside[chosen], degrees, basis, chosen, weights)
