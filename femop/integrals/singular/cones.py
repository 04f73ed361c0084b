"""Quadrature points for a cell beside, or around, a singularity at the origin.

A simplex that is far enough away takes a Gauss rule. Any other is cut into cones, from its point
nearest the origin to each of its facets, and the facets are treated in the same way. All weights
are positive and all points lie in the cell.
"""

import math
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compiled import compiled
from ...runtime.simd import VECTOR_BYTES, load, pointer, scratch, select, sqrt, store

SIMPLICES = {
    "line": "01",
    "triangle": "012",
    "tetra": "0123",
    "quad": "012 023",
    "hexahedron": "0126 0236 0376 0746 0456 0516",
    "wedge": "0123 1234 2345",
    "pyramid": "0124 0234",
}
_WHOLE_CELL = 4  # the row of its rules, after those of the simplices
LEVELS = 8  # rules in each row
LANES = VECTOR_BYTES // 8  # points are written this many at a time, so rows need spare columns


@compiled(inline=True)
def _row(points: Any, i: int) -> Any:
    return points[3 * i], points[3 * i + 1], points[3 * i + 2]


@compiled(inline=True)
def _put(points: Any, i: int, a: Any) -> None:
    points[3 * i], points[3 * i + 1], points[3 * i + 2] = a


@compiled(inline=True)
def _step(a: Any, factor: float, b: Any) -> Any:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@compiled(inline=True)
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled(inline=True)
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled(inline=True)
def _nearest(corners: Any, first: int, count: int, shares: Any, work: Any) -> Any:
    """Return the simplex's point nearest the origin, and write its barycentric `shares`.

    Faces are bit masks. One whose plane has its nearest point outside passes on to its facets.
    """
    best, nearest = np.inf, (0.0, 0.0, 0.0)
    waiting = 1 << ((1 << count) - 1)
    for face in range((1 << count) - 1, 0, -1):
        if not waiting >> face & 1:
            continue
        size = 0
        for i in range(count):
            work[size] = i
            size += face >> i & 1
        a = _row(corners, first + work[0])
        u = _step(_row(corners, first + work[min(1, size - 1)]), -1.0, a)
        v = _step(_row(corners, first + work[min(2, size - 1)]), -1.0, a)
        w = _step(_row(corners, first + work[size - 1]), -1.0, a)
        p = q = r = 0.0
        if size == 2:
            p = -_dot(a, u) / _dot(u, u)
        elif size > 2:
            normal = _cross(u, v)
            third = w if size == 4 else normal
            scale = -1 / _dot(normal, third)
            p, q = _dot(a, _cross(v, third)) * scale, _dot(a, _cross(third, u)) * scale
            r = _dot(a, normal) * scale if size == 4 else 0.0
        found, inside = (1 - p - q - r, p, q, r), True
        for i in range(size):
            if found[i] < 0:
                waiting |= 1 << (face ^ 1 << work[i])
                inside = False
        point = _step(_step(a, p, u), q, v) if size < 4 else (0.0, 0.0, 0.0)
        if inside and _dot(point, point) < best:
            best, nearest = _dot(point, point), point
            for i in range(count):
                shares[first + i] = 0.0
            for i in range(size):
                shares[first + work[i]] = found[i]
    return nearest


@compiled(inline=True)
def _extent(corners: Any, first: int, count: int) -> tuple[float, float, float]:
    """Return a radius about the centre, and bounds on the distance from the origin."""
    centre = (0.0, 0.0, 0.0)
    for i in range(first, first + count):
        centre = _step(centre, 1 / count, _row(corners, i))
    radius, low, high = 0.0, np.inf, 0.0
    for i in range(first, first + count):
        corner = _row(corners, i)
        spoke = _step(corner, -1.0, centre)
        radius = max(radius, _dot(spoke, spoke))
        low, high = min(low, _dot(corner, centre)), max(high, _dot(corner, corner))
    return math.sqrt(radius), low / math.sqrt(_dot(centre, centre) + 1e-300), high


@compiled(inline=True)
def _level(distances: Any, row: int, ratio: float) -> int:
    """Return the shortest rule that is good at this relative distance, or -1."""
    level = 0
    for i in range(LEVELS):  # the distances fall
        level += not ratio >= distances[row * LEVELS + i]
    return level if level < LEVELS else -1


@compiled(inline=True)
def _load(table: Any, width: int, column: int) -> Any:
    """Return the points and the weights from `column` on, of four rows that are `width` long."""
    point = load(table, column), load(table, width + column), load(table, 2 * width + column)
    return point, load(table, 3 * width + column)


@compiled(inline=True)
def _store(table: Any, width: int, column: int, point: Any, weight: Any) -> None:
    store(table, column, point[0])
    store(table, width + column, point[1])
    store(table, 2 * width + column, point[2])
    store(table, 3 * width + column, weight)


@compiled(inline=True)
def _gauss(
    rules: Any, start: int, stop: int, a: Any, u: Any, v: Any, w: Any, measure: float,
    out: Any, width: int, count: int,
) -> int:  # fmt: skip
    """Append a rule in the frame at `a`, and return the new count, or -1 if `out` is full."""
    if count + stop - start + LANES > width:
        return -1
    for j in range(0, stop - start, LANES):
        (p, q, r), weight = _load(rules[0], rules[1], start + j)
        _store(out, width, count + j, _step(_step(_step(a, p, u), q, v), r, w), measure * weight)
    return count + stop - start


@compiled(inline=True)
def _extrude(
    rays: Any, start: int, stop: int, apex: Any, share: float, dim: int, radius: float,
    out: Any, width: int, first: int, count: int,
) -> int:  # fmt: skip
    """Turn a facet's points, from `first` on, into those of its cone, cut off at `radius`."""
    size = count - first
    spare = first + size * (stop - start) + LANES  # the rays wait here, past the cone's points
    if spare + size + LANES > width:
        return -1
    room = radius * radius - _dot(apex, apex)
    for j in range(0, size, LANES):
        point, weight = _load(out, width, first + j)
        ray = _step(point, -1.0, apex)
        if room < np.inf:
            along = _dot(ray, apex)
            cut = room / (along + sqrt(along * along + room * _dot(ray, ray)))
            cut = select(cut < 1.0, cut, 1.0)
            ray = cut * ray[0], cut * ray[1], cut * ray[2]
            for _ in range(dim):
                weight = weight * cut
        _store(out, width, spare + j, ray, weight)
    for i in range(stop - start):
        t, factor = rays[0][start + i], share * rays[0][rays[1] + start + i]
        for j in range(0, size, LANES):
            ray, weight = _load(out, width, spare + j)
            _store(out, width, first + i * size + j, _step(apex, t, ray), factor * weight)
    return spare - LANES


@compiled
def cell_points(
    frames: Array, measures: Array, cells: Array, x: Array, rows: Array,
    solid: Array, simplices: Array, rules: Array, spans: Array, distances: Array,
    rays: Array, ray_spans: Array, noise: float, thinnest: float, radius: float,
    out: Array, ends: Array,
) -> tuple[int, bool]:  # fmt: skip
    """Write points for the pairs of `cells` and `x[rows]`, for as many pairs as `out` holds.

    A cell is the image of the corners `solid` in its frame, an origin and three axes. `out` gets
    offsets from x in three rows and weights in the fourth, and `ends` where each pair's stop.
    Returns the number of pairs done, and whether an x lay on its cell, to within `noise`.
    """
    dim, touched, count = simplices.shape[1] - 1, False, np.int64(0)  # 0 would compile twice
    # Helpers take pointers, which vector loads and stores need.
    target, width, limits = pointer(out), out.shape[1], pointer(distances)
    gauss, radial = (pointer(rules), rules.shape[1]), (pointer(rays), rays.shape[1])
    axes, queries, vector = pointer(frames), pointer(x), load(pointer(rules), 0)
    whole, apexes, shares = scratch(vector, 3), scratch(vector, 2), scratch(vector, 2)
    corners = scratch(vector, 6)  # the simplex of dimension k that is being cut, from row 4k on
    facets, firsts, work = np.empty(4, np.int64), np.empty(4, np.int64), np.empty(5, np.int64)
    for pair in range(len(cells)):
        frame, measure = 4 * cells[pair], measures[cells[pair]]
        a = _step(_row(axes, frame), -1.0, _row(queries, rows[pair]))
        u, v, w = _row(axes, frame + 1), _row(axes, frame + 2), _row(axes, frame + 3)
        for i in range(len(solid)):
            _put(whole, i, _step(_step(_step(a, solid[i, 0], u), solid[i, 1], v), solid[i, 2], w))
        size, low, high = _extent(whole, 0, len(solid))
        level = 0 if low > radius else _level(limits, _WHOLE_CELL, low / size)
        if level >= 0 and not low <= radius < math.sqrt(high):
            start, stop = spans[_WHOLE_CELL, level, 0], spans[_WHOLE_CELL, level, 1]
            count = _gauss(gauss, start, stop, a, u, v, w, measure, target, width, count)
        else:
            for simplex in range(len(simplices)):
                for i in range(dim + 1):
                    _put(corners, 4 * dim + i, _row(whole, simplices[simplex, i]))
                k, entering = dim, True
                while k <= dim and count >= 0:
                    base = 4 * k
                    if entering:
                        span, _, high = _extent(corners, base, k + 1)
                        apex = _nearest(corners, base, k + 1, shares, pointer(work))
                        gap = math.sqrt(_dot(apex, apex))
                        if k == dim and gap <= noise + 1e-14 * size:
                            for i in range(base, base + k + 1):
                                _put(corners, i, _step(_row(corners, i), -1.0, apex))
                            apex, gap, touched = (0.0, 0.0, 0.0), 0.0, True
                        level = _level(limits, k, gap / span) if k else 0
                        if gap < radius < math.sqrt(high):  # a kink, or for k = dim a jump
                            level = -1 if k == dim or level < 0 else LEVELS - 1
                        elif k == dim and gap >= radius:
                            level = 0
                        if level >= 0:
                            b = _row(corners, base)
                            count = _gauss(
                                gauss, spans[k, level, 0], spans[k, level, 1], b,
                                _step(_row(corners, base + min(1, k)), -1.0, b),
                                _step(_row(corners, base + min(2, k)), -1.0, b),
                                _step(_row(corners, base + k), -1.0, b),
                                measure / len(simplices), target, width, count,
                            )  # fmt: skip
                            k, entering = k + 1, False
                            continue
                        _put(apexes, k, apex)
                        facets[k] = -1
                    else:
                        apex, length = _row(apexes, k), 0.0
                        for i in range(base - 4, base - 4 + k):
                            ray = _step(_row(corners, i), -1.0, apex)
                            length = max(length, _dot(ray, ray))
                        level = 0
                        if k < dim or _dot(apex, apex):
                            steps = 2 + 0.5 * math.log2(length / _dot(apex, apex))
                            level = math.ceil(min(max(steps, 1.0), ray_spans.shape[1] - 1.0))
                        count = _extrude(
                            radial, ray_spans[k - 1, level, 0], ray_spans[k - 1, level, 1], apex,
                            shares[base + facets[k]], k, radius if k == dim else np.inf,
                            target, width, firsts[k], count,
                        )  # fmt: skip
                    facets[k] += 1
                    while facets[k] <= k and shares[base + facets[k]] <= thinnest:
                        facets[k] += 1
                    entering = facets[k] <= k
                    if entering:
                        for i in range(k):
                            _put(corners, base - 4 + i, _row(corners, base + i + (i >= facets[k])))
                        firsts[k] = count
                    k += -1 if entering else 1
        if count < 0:
            return pair, touched
        ends[pair] = count
    return len(cells), touched
