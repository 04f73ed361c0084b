"""Moves charges between points and tensor Chebyshev polynomials on boxes around them."""

import functools
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array, read_only
from ..runtime.compiled import compiled
from ..runtime.threads import run_blocks, run_in_order
from .interactions import cut, lengths, tasks

_CHUNK = 64  # points at a time, which keeps their polynomials in the first-level cache


@functools.cache
def nodes(count: int) -> Array:
    """Return the Chebyshev points of [-1, 1], ascending."""
    return np.polynomial.chebyshev.chebpts1(count)


@functools.cache
def to_coefficients(count: int) -> Array:
    """Return the (node, degree) matrix that takes values at the nodes to coefficients."""
    return np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes(count), count - 1)).T


def tensor_points(axes: list[Array]) -> Array:
    """Return every combination of the coordinates, the last axis changing fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), -1).reshape(-1, len(axes))


def transfer_seconds(degrees: int, dim: int, channels: int) -> float:
    """Estimate the time for one point to reach its box's polynomials, or to come back."""
    return 8e-9 + degrees ** (dim - 1) * 0.4e-9 + channels * (3e-9 + degrees**dim * 0.07e-9)


@dataclass(frozen=True, eq=False)
class Boxes:
    """Box b has the points `order[ranges[b]]`, and polynomials of `degrees` terms per axis.

    With a `basis`, (degrees^d, k), each box has those k combinations of its polynomials instead.
    """

    points: Array
    order: Array
    ranges: Array
    centres: Array
    widths: Array
    degrees: int
    basis: Array | None = None

    @functools.cached_property
    def _pieces(self) -> tuple[Array, Array]:
        filled = np.flatnonzero(lengths(self.ranges))
        pieces, owners = cut(self.ranges[filled], 4096)
        return pieces, filled[owners]

    @property
    def _terms(self) -> int:
        return self.degrees ** len(self.widths)

    def cost(self, channels: int) -> float:
        return float(self._seconds(channels).sum())

    def _seconds(self, channels: int) -> Array:
        per_point = transfer_seconds(self.degrees, len(self.widths), channels)
        combinations = 0 if self.basis is None else self.basis.shape[1]
        per_box = 1e-6 + channels * self._terms * (2e-9 + 0.07e-9 * combinations)
        return lengths(self._pieces[0]) * per_point + per_box

    def _run(self, job: slice, values: Array, coefficients: Array, outward: bool) -> None:
        pieces, owners = self._pieces
        first = owners[job.start]
        _transfer(
            read_only(self.points), self.order, pieces[job], owners[job] - first,
            self.centres[first:], 2 / self.widths, self.degrees, values, coefficients, outward,
        )  # fmt: skip

    def _span(self, job: slice) -> slice:
        owners = self._pieces[1]
        return slice(owners[job.start], owners[job.stop - 1] + 1)

    def moments(self, charges: Array) -> Array:
        """Return Σⱼ qⱼ T(yⱼ) for each box, channel and polynomial T."""
        channels = charges.shape[1]
        size = self._terms if self.basis is None else self.basis.shape[1]
        total = np.zeros((len(self.ranges), channels, size))

        def work(job: slice) -> tuple[slice, Array]:
            span = self._span(job)
            part = np.zeros(((span.stop - span.start) * channels, self._terms))
            self._run(job, charges, part, outward=False)
            return span, part if self.basis is None else part @ self.basis

        def collect(done: tuple[slice, Array]) -> None:
            total[done[0]] += done[1].reshape(-1, channels, size)

        run_in_order(work, tasks(self._seconds(channels), 16), collect)
        return total

    def add_values(self, coefficients: Array, result: Array) -> None:
        """Add the polynomials with these (boxes, channels, terms) coefficients to `result`."""

        def work(job: slice, _: int) -> None:
            part = coefficients[self._span(job)].reshape(-1, coefficients.shape[2])
            part = np.ascontiguousarray(part if self.basis is None else part @ self.basis.T)
            self._run(job, result, part, outward=True)

        run_blocks(work, tasks(self._seconds(result.shape[1]), 16))


@compiled
def _transfer(
    points: Array,
    order: Array,
    pieces: Array,
    owners: Array,
    centres: Array,
    scales: Array,
    degrees: int,
    values: Array,
    coefficients: Array,
    outward: bool,
) -> None:
    """Add `values` at the points to `coefficients` or, if `outward`, the other way round.

    The first axis goes with the channels and the other axes together, so that one matrix product
    does nearly all the work.
    """
    dim, channels = points.shape[1], values.shape[1]
    rest, lead = degrees ** (dim - 1), channels * degrees
    chebyshev = np.ones((dim, degrees + 1, _CHUNK))
    rest_buffer, lead_buffer = np.empty(rest * _CHUNK), np.empty(lead * _CHUNK)
    update, line = np.empty((lead, rest)), np.empty(_CHUNK)
    boxes = coefficients.reshape(-1, lead, rest)
    for piece in range(len(pieces)):
        box = owners[piece]
        for start in range(pieces[piece, 0], pieces[piece, 1], _CHUNK):
            rows = order[start : min(start + _CHUNK, pieces[piece, 1])]
            count = len(rows)
            n = (count + 15) // 16 * 16
            for axis in range(dim):
                t = chebyshev[axis]
                centre, scale = centres[box, axis], scales[axis]
                for j in range(count):
                    t[1, j] = (points[np.uintp(rows[j]), axis] - centre) * scale
                for k in range(2, degrees):
                    for j in range(n):
                        t[k, j] = 2 * t[1, j] * t[k - 1, j] - t[k - 2, j]
            others = rest_buffer[: rest * n].reshape(rest, n)
            first = lead_buffer[: lead * n].reshape(lead, n)
            for a in range(degrees if dim > 1 else 1):
                for b in range(degrees if dim > 2 else 1):
                    row = others[a * (rest // degrees) + b]
                    u, v = chebyshev[min(1, dim - 1), a], chebyshev[dim - 1, b]
                    for j in range(n):
                        row[j] = u[j] * v[j]
            if outward:
                np.dot(boxes[box], others, first)
            for c in range(channels):
                for j in range(n):
                    line[j] = 0.0 if outward or j >= count else values[np.uintp(rows[j]), c]
                for k in range(degrees):
                    row, u = first[c * degrees + k], chebyshev[0, k]
                    if outward:
                        for j in range(n):
                            line[j] += row[j] * u[j]
                    else:
                        for j in range(n):
                            row[j] = line[j] * u[j]
                for j in range(count if outward else 0):
                    values[np.uintp(rows[j]), c] += line[j]
            if not outward:
                np.dot(first, others.T, update)
                for k in range(lead):
                    for j in range(rest):
                        boxes[box, k, j] += update[k, j]
