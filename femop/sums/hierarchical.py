"""The sum for a kernel that is smooth away from x = y: a kernel-independent multipole method.

Neighbouring leaves of an adaptive tree are summed directly. For boxes further apart, a few
stand-in points replace each box's own. Every level stands alone, so one where the kernel does
not compress is summed directly and one where it is negligible is left out.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kernels.cores import PairFunction
from ..runtime.arrays import Array
from ..runtime.curve import bounds
from ..runtime.threads import serial_blas
from .bound import matrices
from .chebyshev import Boxes, transfer_seconds
from .direct import DirectSum, pair_seconds
from .farfield import FarField, FarSampler, expected_rank, setup_seconds
from .interactions import Interactions, enumerated, lengths
from .interface import Geometry, Sum, by_columns, put_rows, take_rows
from .translation import ENTRY_SECONDS, Translations
from .tree import Tree, build_tree

_MOST_COLUMNS = 16
_LISTING_SECONDS = 4e-7  # to find and sort one pair of boxes
_LEVEL_SHARE = 1 / 7  # of `tol`: the levels' errors add, at both ends of every pair


class Level(NamedTuple):
    targets: Boxes
    sources: Boxes
    translations: Translations | None


@dataclass(frozen=True, eq=False)
class HierarchicalSum(Sum):
    """`direct` works on the sorted points followed by each level's stand-ins.

    `rows` and `columns` give the sorted targets' and sources' places among the original ones.
    """

    direct: Sum
    levels: list[Level]
    rows: Array
    columns: Array
    name = "hierarchical"
    exact = False

    def cost(self, channels: int) -> float:
        parts = [part for level in self.levels for part in level if part]
        return self.direct.cost(channels) + sum(part.cost(channels) for part in parts)

    def apply(self, charges: Array) -> Array:
        with serial_blas:
            sums = by_columns(self._apply, take_rows(charges, self.columns), _MOST_COLUMNS)
        return put_rows(sums, self.rows)

    def _apply(self, charges: Array) -> Array:
        channels = charges.shape[1]
        moments = [level.sources.moments(charges) for level in self.levels]
        stand_ins = [each.swapaxes(1, 2).reshape(-1, channels) for each in moments]
        sums = self.direct.apply(np.concatenate([charges, *stand_ins]))
        result, start = sums[: len(self.rows)], len(self.rows)
        for (targets, _, translations), outgoing in zip(self.levels, moments, strict=True):
            boxes, rank = len(targets.ranges), outgoing.shape[2]
            incoming = sums[start : start + boxes * rank].reshape(boxes, rank, channels)
            incoming = np.ascontiguousarray(incoming.swapaxes(1, 2))
            start += boxes * rank
            if translations:
                translations.add(outgoing, incoming)
            targets.add_values(incoming, result)
        return result

    def _transpose(self) -> Sum:
        levels = [Level(b, a, shifts and shifts.transposed()) for a, b, shifts in self.levels]
        return HierarchicalSum(self.direct.transposed, levels, self.columns, self.rows)


def _balance(function: PairFunction, geometry: Geometry, tol: float, channels: int) -> Array:
    """Return the best points per leaf, and the seconds per point that it leads to."""
    dim = geometry.sources.shape[1]
    mirrored = geometry.same_points and function.symmetric
    pair = pair_seconds(function, channels, mirrored) / (1 + mirrored)
    entry = min(ENTRY_SECONDS * channels, pair) if function.stationary else pair
    near = 3**dim * pair
    far = (6**dim - 3**dim) * (expected_rank(dim, tol) ** 2 * entry + _LISTING_SECONDS)
    return np.array([math.sqrt(far / near), 2 * math.sqrt(far * near)])


def hierarchical_seconds(
    function: PairFunction, geometry: Geometry, tol: float, channels: int
) -> tuple[float, float]:
    """Estimate the times of the set-up and of a product, before anything is built."""
    (m, dim), n = geometry.targets.shape, len(geometry.sources)
    if not geometry.same_space or dim > 3:
        return np.inf, np.inf
    tol *= _LEVEL_SHARE
    leaf, per_point = _balance(function, geometry, tol, channels)
    boxes_across = (max(m, n) / leaf) ** (1 / dim)
    if boxes_across < 2.5:
        return np.inf, np.inf
    levels = max(math.log2(boxes_across) - 1, 1)
    moving = levels * transfer_seconds(round(1 - math.log10(tol)), dim, channels) + 1e-7
    interior = (1 - 1 / boxes_across) ** dim  # boxes at the edge have fewer partners
    setup = 1.6e-2 + levels * 2 * setup_seconds(function, dim, tol)  # on one core of several
    return setup, math.sqrt(m * n) * per_point * interior + (m + n) * moving


@serial_blas
def hierarchical_sum(
    function: PairFunction, geometry: Geometry, tol: float, channels: int
) -> Sum | None:
    """Return a hierarchical sum aimed at `tol`, or None if no level compresses."""
    builder = _Builder(function, geometry, tol * _LEVEL_SHARE, channels)
    x, y = builder.trees
    (a, b), far_a, far_b = _sort_pairs(x, y)
    builder.add_direct(a, b)
    builder.floor = builder.near_size(a, b)
    depths = np.maximum(x.depths[far_a], y.depths[far_b])
    compressed = [
        builder.add_level(depth, far_a[depths == depth], far_b[depths == depth])
        for depth in np.unique(depths)[::-1]
    ]
    return builder.finish() if any(compressed) else None


def _root_side(points: Array, corner: Array, extent: float, best: float) -> float:
    """Enlarge the root until typical leaves hold `best` points; whole levels are too coarse."""
    stride, dim = int(best / 8), points.shape[1]
    rough = build_tree(points[::stride], corner, extent, int(best / stride * 2**dim), dim)
    sizes, depths = rough.sizes[rough.is_leaf], rough.depths[rough.is_leaf]
    ideal = np.median(np.repeat(depths + np.log2(sizes * stride / best) / dim, sizes))
    return float(extent * (1 + 1e-9) * 2 ** (-ideal % 1))


def _sort_pairs(x: Tree, y: Tree) -> tuple[tuple[Array, Array], Array, Array]:
    """Cover all pairs of points with pairs of nodes: leaves that touch, and nodes that do not."""
    a = b = np.zeros(1, np.int64)
    near, far = [], []
    depth = 0
    while len(a):
        touching = np.ones(len(a), bool)
        # A leaf from an earlier depth spans several cells of this one.
        x_span, y_span = (1 << np.maximum(depth - tree.depths, 0) for tree in (x, y))
        for x_cells, y_cells in zip(x.cells.T, y.cells.T, strict=True):
            gap = (x_cells * x_span)[a] - (y_cells * y_span)[b]
            touching &= (gap <= y_span[b]) & (-gap <= x_span[a])
        far.append((a[~touching], b[~touching]))
        a, b = a[touching], b[touching]
        leaves = x.is_leaf[a] & y.is_leaf[b]
        near.append((a[leaves], b[leaves]))
        a, owners = _children_or_self(x, a[~leaves])
        b, kept = _children_or_self(y, b[~leaves][owners])
        a = a[kept]
        depth += 1
    near_a, near_b = map(np.concatenate, zip(*near, strict=True))
    far_a, far_b = map(np.concatenate, zip(*far, strict=True))
    return (near_a, near_b), far_a, far_b


def _children_or_self(tree: Tree, nodes: Array) -> tuple[Array, Array]:
    firsts = np.where(tree.is_leaf, np.arange(len(tree.ranges)), tree.children[:, 0])
    owners, ranks = enumerated(np.maximum(lengths(tree.children), 1)[nodes])
    return firsts[nodes][owners] + ranks, owners


class _Builder:
    """Collects the direct pairs and the levels, from the leaves up."""

    def __init__(
        self, function: PairFunction, geometry: Geometry, tol: float, channels: int
    ) -> None:
        self.function, self.tol, self.channels = function, tol, channels
        self.mirrored = geometry.same_points and function.symmetric
        self.pair = pair_seconds(function, channels, self.mirrored) / (1 + self.mirrored)
        corners = np.vstack([*bounds(geometry.targets), *bounds(geometry.sources)])
        self.domain = np.array([corners.min(axis=0), corners.max(axis=0)])
        # Far from the origin, stand-in points could not be placed accurately enough.
        extent = float(np.ptp(corners, axis=0).max())
        shift = np.where(np.abs(corners).min(0) > extent, self.domain[0], 0) * function.stationary
        self.domain -= shift
        dim = len(shift)
        best = _balance(function, geometry, tol, channels)[0]
        leaf_size = int(best * 2 ** (dim / 2))
        self.side = _root_side(geometry.sources, self.domain[0] + shift, extent, max(best, 12))

        def tree(points: Array) -> Tree:
            return build_tree(points - shift, self.domain[0], self.side, max(leaf_size, 32), dim)

        y = tree(geometry.sources)
        self.trees = (y if geometry.same_points else tree(geometry.targets), y)
        self.identity = np.arange(max(len(each.points) for each in self.trees))
        weights = np.append(0, np.cumsum(np.abs(geometry.weights[y.order])))
        self.masses = np.diff(weights[y.ranges])[:, 0] / weights[-1]
        self.particles = [[each.points] for each in self.trees]
        self.pairs: list[list[Array]] = [[], []]
        self.levels: list[Level] = []
        self.latest: FarField | None = None
        self.floor = 0.0  # the weighted mean of |κ| over all pairs, as far as it is known

    def _shares(self, a: Array, b: Array) -> Array:
        return self.trees[0].sizes[a] / len(self.trees[0].points) * self.masses[b]

    def near_size(self, a: Array, b: Array) -> float:
        """Estimate what these pairs of nodes add to the mean of |κ|."""
        shares = self._shares(a, b)
        if not shares.sum() > 0:
            return 0.0
        random: Any = np.random.default_rng(0)
        picks = random.choice(len(a), 48, p=shares / shares.sum())
        x, y = (
            tree.points[random.integers(*tree.ranges[nodes[picks]].T, (8, len(picks))).T]
            for tree, nodes in zip(self.trees, (a, b), strict=True)
        )
        sizes = np.abs(matrices(self.function, x, y)).ravel()
        # Leaving out the largest keeps one close pair of a singular kernel from inflating it.
        return float(np.nan_to_num(shares.sum() * np.sort(sizes)[:-32].mean(), posinf=0))

    def add_direct(self, a: Array, b: Array) -> None:
        for pairs, tree, nodes in zip(self.pairs, self.trees, (a, b), strict=True):
            pairs.append(tree.ranges[nodes])

    def _centres(self, tree: Tree, nodes: Array, width: float) -> Array:
        return self.domain[0] + width * (tree.cells[nodes] + 0.5)

    def add_level(self, depth: int, a: Array, b: Array) -> bool:
        """Take the far pairs whose smaller node has this depth; return whether they compress."""
        (x, y), width = self.trees, self.side / 2**depth
        dim = len(self.domain[0])
        direct_seconds = x.sizes[a] * (y.sizes[b] * self.pair)
        far = None
        if direct_seconds.sum() > 2 * setup_seconds(self.function, dim, self.tol):
            centres = [self._centres(t, np.flatnonzero(t.depths == depth), width) for t in (x, y)]
            sampler = FarSampler(self.function, np.vstack(centres), width, self.domain)
            far = sampler.compress(self.tol, self.floor, self.latest)
            if far:
                self.latest = far
                self.floor += 0.2 * sampler.mean * self._shares(a, b).sum()
        if far is None:
            self.add_direct(a, b)
        elif len(far.points):
            self._add_stand_ins(depth, a, b, far)
        return far is not None

    def _add_stand_ins(self, depth: int, a: Array, b: Array, far: FarField) -> None:
        (x, y), width, rank = self.trees, self.side / 2**depth, len(far.points)
        fits = [x.depths[a] == depth, y.depths[b] == depth]
        sizes = [x.sizes[a], y.sizes[b]]
        replaced = [fit & (size > rank) for fit, size in zip(fits, sizes, strict=True)]
        counts = np.prod(np.where(replaced, rank, sizes), axis=0)
        translated = fits[0] & fits[1] & self.function.stationary
        translated &= counts * self.pair > rank * rank * self.channels * ENTRY_SECONDS
        boxes, places = [], []
        for side, (tree, nodes) in enumerate(zip(self.trees, (a, b), strict=True)):
            used = np.zeros(len(tree.ranges), bool)
            used[nodes[replaced[side] | translated]] = True
            place = (np.cumsum(used) - 1)[nodes]
            centres = self._centres(tree, np.flatnonzero(used), width)
            first = sum(map(len, self.particles[side])) + rank * place[~translated, None]
            own = tree.ranges[nodes[~translated]]
            stand_ins = np.where(replaced[side][~translated, None], first + [0, rank], own)
            self.pairs[side].append(stand_ins)
            points = centres[:, None] + width * far.points
            self.particles[side].append(points.reshape(-1, centres.shape[1]))
            widths = np.full(centres.shape[1], width)
            ranges = tree.ranges[used]
            boxes.append(
                Boxes(tree.points, self.identity, ranges, centres, widths, far.degrees, far.basis)
            )
            places.append(place[translated])
        translations = None
        if translated.any():
            offsets = (y.cells[b[translated]] - x.cells[a[translated]]).astype(np.int8)
            translations = Translations(
                self.function, width * far.points, width, places[0], places[1], offsets
            )
        self.levels.append(Level(boxes[0], boxes[1], translations))

    def finish(self) -> HierarchicalSum:
        x, y = map(np.concatenate, self.particles)
        targets, sources = map(np.concatenate, self.pairs)
        lists = Interactions.between(targets, sources, self.function.seconds, self.mirrored)
        direct = DirectSum("near", self.function, y if self.mirrored else x, y, lists)
        return HierarchicalSum(direct, self.levels, *(tree.order for tree in self.trees))
