"""Integrates a kernel, times each cell's basis, over the cells near each query."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...kernels import KernelError
from ...runtime.arrays import Array
from . import mapping
from .cones import SIMPLICES, cell_points
from .patches import Patch
from .rules import Table, cell_rules
from .search import CellSearch, rule_points
from .values import OffsetKernel, pair_sums

_POINTS_AT_ONCE = 130_040  # no power of two, whose rows would compete for the same cache lines


class Settings(NamedTuple):
    """What the quadrature of one singularity needs, on cells of any type."""

    kernels: list[OffsetKernel]
    exponent: float
    reach: float  # in cell radii
    beyond: float  # cells within this distance are near too
    error: float
    rays: Table
    noise: float  # the rounding of coordinates
    thinnest: float  # cones with less of a cell are left out
    radius: float


class PatchQuadrature:
    """Both rules, the accurate one and the far one, for pairs of a query and a cell."""

    def __init__(self, points: Array, patch: Patch, settings: Settings) -> None:
        self.points, self.patch, self.settings = points, patch, settings
        kind = patch.kind
        # For its radius, a box is larger than a simplex.
        reach = settings.reach * (1.35 if kind.family in ("quad", "hexahedron") else 1)
        self.search = CellSearch(points, patch, reach, settings.beyond)
        simplices = np.array([list(map(int, word)) for word in SIMPLICES[kind.family].split()])
        rules, distances = cell_rules(kind, settings.error * (0.1 if patch.distorted else 1))
        self._tables = (
            *(mapping.in_space(kind.linear.reference), simplices, *rules, distances),
            *(*settings.rays, settings.noise, settings.thinnest, settings.radius),
        )
        self._solid_measure = len(simplices) / math.factorial(kind.dim)
        self._is_plain = len(patch.basis.exponents) == 1 and not patch.distorted
        if not patch.distorted:
            self._frames = mapping.affine_frames(points, kind, patch.nodes)
            if not self._is_plain:
                self._duals = mapping.dual_axes(self._frames, kind.dim)

    def accurate(self, x: Array, rows: Array, cells: Array) -> list[Array]:
        """Return each kernel's (entries, pairs, samples) integrals, for queries `x[rows]`."""
        moments: list[list[Array]] = [[] for _ in self.settings.kernels]
        for pairs, ends, offsets, weights in self._batches(x, rows, cells):
            for kernel, found in zip(self.settings.kernels, moments, strict=True):
                values = kernel(x, rows[pairs], ends, offsets)
                found.append(pair_sums(values, weights, ends))
        coefficients = self.patch.basis.coefficients
        return [np.concatenate(found, axis=2).mT @ coefficients for found in moments]

    def _batches(
        self, x: Array, rows: Array, cells: Array
    ) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Yield pairs, where their points end, the offsets, and the weights times monomials."""
        patch, kind = self.patch, self.patch.kind
        shapes = np.empty((0, 0, 3))
        if patch.distorted:
            gaps = np.linalg.norm(self.search.centres[cells] - x[rows], axis=1)
            frames, shapes = mapping.tangent_frames(
                self.points, kind, patch.nodes[cells], x[rows, : self.points.shape[1]],
                gaps < 1.5 * self.search.radii[cells],
            )  # fmt: skip
            duals, measures = mapping.dual_axes(frames, kind.dim), np.empty(len(cells))
            measures[:] = self._solid_measure
            x, rows, cells = np.zeros((1, 3)), np.zeros_like(rows), np.arange(len(cells))
        else:
            frames, measures = self._frames, patch.volumes
            duals = frames if self._is_plain else self._duals
        out, ends, start = np.empty((4, _POINTS_AT_ONCE)), np.empty(len(cells), np.int64), 0
        while start < len(cells):
            done, touched = cell_points(
                frames.reshape(-1, 3), measures, cells[start:], x, rows[start:], *self._tables,
                out, ends,
            )  # fmt: skip
            if touched and self.settings.exponent >= kind.dim:
                raise KernelError(
                    f"the kernel is not integrable: it grows like r^-{self.settings.exponent:g} "
                    f"at x = y, and on cells of dimension {kind.dim} that power must be below "
                    f"{kind.dim}, unless every query is off the mesh. To drop the term x = y from "
                    "a plain sum, use femop.Partition(part.tags, part.weights)"
                )
            if not done:
                out = np.empty((4, 4 * out.shape[1]))
                continue
            pairs, weights = slice(start, start + done), out[3:]
            if not self._is_plain:
                weights = np.empty((len(patch.basis.exponents), ends[done - 1]))
                mapping.weigh_monomials(
                    frames, duals, cells[pairs], x, rows[pairs], ends[:done], kind.dim,
                    kind.family == "pyramid", shapes, mapping.in_space(kind.exponents),
                    mapping.in_space(patch.basis.exponents), out, weights,
                )  # fmt: skip
            yield pairs, ends[:done], out, weights
            start += done

    def far(self, x: Array, rows: Array, cells: Array, sources: Array) -> list[Array]:
        """Return what the far rule makes of the same integrals."""
        patch, size = self.patch, self.patch.sources.shape[1]
        points = np.empty((4, len(cells) * size))
        rule_points(sources, patch.sources, patch.weights, cells, x, rows, points)
        ends = np.arange(size, points.shape[1] + 1, size)
        return [
            (kernel(x, rows, ends, points) * points[3]).reshape(-1, len(cells), size) @ patch.shares
            for kernel in self.settings.kernels
        ]
