"""Finds points in triangles (2D) and tetrahedra (3D) by walking from a nearby cell.

Nested grids give each point a first cell. It then crosses the face that it is furthest behind,
until it is inside. A walk may end at a wall, so the points that it loses need another search.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...runtime.arrays import Array, read_only
from ...runtime.compiled import compiled
from ...runtime.simd import advance, pointer
from ...runtime.threads import run_blocks, run_ranges

_CROWD = 8  # a bin with more centroids gets a grid of its own
_GRID_LEVELS = 12
_WAVE = 256  # points that step together, so that their cache misses overlap
_MOST_STEPS = 128
_INSIDE = -1e-13
# The columns of a grid's row. 2D grids are one bin deep.
_LOW, _SCALE, _SHAPE, _FIRST_BIN = 0, 3, 6, 9


class Walk:
    """The neighbours of each simplex, and the grids that say where to start."""

    def __init__(self, points: Array, cells: Array) -> None:
        self._points, cells = read_only(points), read_only(cells)
        # A cell's nodes, then the neighbour opposite each: one cache line serves a step.
        self._links = np.empty((len(cells), 8), np.int32)
        jobs = [lambda: self._link(cells), lambda: self._seed(cells)]
        batches = [jobs] if len(cells) < 20_000 else [[job] for job in jobs]
        run_blocks(lambda batch, _: [job() for job in batch], batches)

    def find(self, queries: Array, cells: Array, reference: Array) -> None:
        """Fill in each query's cell, -1 if it is lost, and its reference coordinates."""
        queries = read_only(queries)
        tables = self._points, self._links, self._grids, self._bins
        axes = tuple(range(queries.shape[1]))  # its length is a constant to the compiler
        run_ranges(
            lambda a, b: _walk(axes, *tables, queries[a:b], cells[a:b], reference[a:b]),
            len(queries),
            1 << 15,
        )

    def _link(self, cells: Array) -> None:
        starts = np.zeros(len(self._points) + 2, np.int64)
        keys, faces = np.empty(cells.size, np.int64), np.empty(cells.size, np.uint32)
        _count_faces(cells, starts[2:], self._links)
        table = np.full(1 << int(max(4 * starts.max(), 1024)).bit_length(), -1, np.int64)
        np.cumsum(starts, out=starts)
        _group_faces(cells, starts[1:], keys, faces)
        run_ranges(
            lambda a, b: _match_faces(starts[a : b + 1], keys, faces, table.copy(), self._links),
            len(self._points),
            max(1 << 18, len(table)),
        )

    def _seed(self, cells: Array) -> None:
        """Build the grids. A bin holds a cell, or ~g to pass the point on to grid g."""
        dim = self._points.shape[1]
        centroids, sizes = np.empty((2, len(cells), dim))
        _measure(self._points, cells, centroids, sizes)
        members, owners = np.arange(len(cells)), np.zeros(len(cells), np.int64)
        counts = np.array([len(cells)])
        grids: list[Array] = []
        bins: list[Array] = []
        for level in range(_GRID_LEVELS):
            survey = np.tile([[np.inf], [-np.inf], [0.0]], (len(counts), 1, dim))
            _survey(centroids, sizes, members, owners, survey)
            grid, total = _lay_out(survey, counts)
            seeds, crowds = np.zeros((2, total), np.int32)
            _drop(centroids, members, owners, grid, seeds, crowds)
            _spread(grid, np.where(crowds, np.int32(0), np.int32(1 << 30)), seeds)
            grid[:, _FIRST_BIN] += sum(map(len, bins))
            grids.append(grid)
            bins.append(seeds)
            crowded = np.flatnonzero(crowds > _CROWD)
            if not len(crowded) or level == _GRID_LEVELS - 1:
                break
            next_grid = sum(map(len, grids))
            seeds[crowded] = ~np.arange(next_grid, next_grid + len(crowded))
            passed_on = np.flatnonzero(seeds[owners] < 0)
            members = members[passed_on]
            owners = (~seeds[owners[passed_on]] - next_grid).astype(np.int64)
            counts = crowds[crowded]
        self._grids, self._bins = np.concatenate(grids), np.concatenate(bins)


def _lay_out(survey: Array, counts: Array) -> tuple[Array, int]:
    """Return grids with about one bin for each cell, shaped like the cells, and their bin count."""
    low, high, sizes = survey.transpose(1, 0, 2)
    dim = low.shape[1]
    size = sizes / counts[:, None]
    extent = high - low + size
    shape = extent / size
    for _ in range(6):  # an axis that is held at one bin leaves the others too many
        shape = np.maximum(shape * ((counts / shape.prod(axis=1)) ** (1 / dim))[:, None], 1)
    shape = np.rint(shape)
    grid = np.zeros((len(counts), _FIRST_BIN + 1))
    grid[:, _SHAPE:_FIRST_BIN] = 1
    grid[:, _LOW : _LOW + dim] = low - size / 2
    grid[:, _SCALE : _SCALE + dim] = shape / extent
    grid[:, _SHAPE : _SHAPE + dim] = shape
    ends = np.cumsum(shape.prod(axis=1))
    grid[1:, _FIRST_BIN] = ends[:-1]
    return grid, int(ends[-1])


@compiled(inline=True)
def _face(cells: Array, cell: int, opposite: int) -> tuple[int, int]:
    """Return a face's lowest node, and a key for its others. A triangle repeats one node."""
    last = cells.shape[1] - 1
    p = cells[cell, 1 if opposite == 0 else 0]
    q = cells[cell, last - 1 if opposite == last else last]
    r = cells[cell, 2 if opposite < 2 else 1]
    middle = max(min(p, q), min(max(p, q), r)) if last == 3 else 0
    return min(p, min(q, r)), (np.int64(middle) << 32) | max(p, max(q, r))


@compiled
def _count_faces(cells: Array, counts: Array, links: Array) -> None:
    for cell in range(len(cells)):
        for corner in range(cells.shape[1]):
            counts[_face(cells, cell, corner)[0]] += 1
            links[cell, corner] = cells[cell, corner]
            links[cell, 4 + corner] = -1


@compiled
def _group_faces(cells: Array, cursors: Array, keys: Array, faces: Array) -> None:
    for cell in range(len(cells)):
        for corner in range(cells.shape[1]):
            node, key = _face(cells, cell, corner)
            place = cursors[node]
            keys[place], faces[place] = key, 4 * cell + corner
            cursors[node] = place + 1


@compiled
def _match_faces(starts: Array, keys: Array, faces: Array, table: Array, links: Array) -> None:
    """Pair equal keys in each node's group. Table entries of earlier groups count as empty."""
    mask = len(table) - 1
    for node in range(len(starts) - 1):
        start = starts[node]
        for place in range(start, starts[node + 1]):
            key = keys[place]
            slot = (((key ^ (key >> 21)) * 0x2545F4914F6CDD1D) >> 32) & mask
            while table[slot] >= start and keys[table[slot]] != key:
                slot = (slot + 1) & mask
            if table[slot] >= start:
                one, other = faces[place], faces[table[slot]]
                links[one >> 2, 4 + (one & 3)] = other >> 2
                links[other >> 2, 4 + (other & 3)] = one >> 2
            table[slot] = place


@compiled
def _measure(points: Array, cells: Array, centroids: Array, sizes: Array) -> None:
    corners = cells.shape[1]
    for cell in range(len(cells)):
        a, b, c, d = cells[cell, 0], cells[cell, 1], cells[cell, 2], cells[cell, corners - 1]
        for axis in range(points.shape[1]):
            p, q, r, s = points[a, axis], points[b, axis], points[c, axis], points[d, axis]
            centroids[cell, axis] = (p + q + r + (corners - 3) * s) / corners
            sizes[cell, axis] = max(max(p, q), max(r, s)) - min(min(p, q), min(r, s))


@compiled
def _survey(centroids: Array, sizes: Array, members: Array, owners: Array, survey: Array) -> None:
    for i in range(len(members)):
        cell, grid = members[i], owners[i]
        for axis in range(centroids.shape[1]):
            survey[grid, 0, axis] = min(survey[grid, 0, axis], centroids[cell, axis])
            survey[grid, 1, axis] = max(survey[grid, 1, axis], centroids[cell, axis])
            survey[grid, 2, axis] += sizes[cell, axis]


@compiled(inline=True)
def _bin(grids: Array, grid: int, point: Any, dim: int) -> int:
    row, home = advance(pointer(grids), grid * (_FIRST_BIN + 1)), 0
    for axis in range(dim - 1, -1, -1):
        size, place = row[_SHAPE + axis], (point[axis] - row[_LOW + axis]) * row[_SCALE + axis]
        home = home * int(size) + int(max(min(place, size - 1), 0.0))
    return int(row[_FIRST_BIN]) + home


@compiled
def _drop(
    centroids: Array, members: Array, owners: Array, grids: Array, seeds: Array, crowds: Array
) -> None:
    """Put each member into a bin of its grid, which replaces that grid in `owners`."""
    dim = centroids.shape[1]
    for i in range(len(members)):
        cell = members[i]
        home = _bin(grids, owners[i], advance(pointer(centroids), dim * cell), dim)
        owners[i], seeds[home] = home, cell
        crowds[home] += 1


@compiled
def _spread(grids: Array, distances: Array, seeds: Array) -> None:
    """Give each empty bin the seed of the nearest full one, by two sweeps along each axis."""
    for grid in range(len(grids)):
        first = int(grids[grid, _FIRST_BIN])
        total = int(grids[grid, _SHAPE] * grids[grid, _SHAPE + 1] * grids[grid, _SHAPE + 2])
        stride = 1
        for axis in range(3):
            span = stride * int(grids[grid, _SHAPE + axis])
            for start in range(first, first + total, span):
                for back in range(2):
                    for step in range(span - stride):
                        source = start + (span - 1 - step if back else step)
                        target = source - stride if back else source + stride
                        nearer = distances[source] + 1 < distances[target]
                        seeds[target] = seeds[target + nearer * (source - target)]
                        distances[target] = min(distances[target], distances[source] + 1)
            stride = span


def _type_prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an array's entry to be brought into the cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(prefetch, [address, word(0), word(3), word(1)])

    return types.void(array, types.intp), emit


_prefetch: Any = intrinsic(_type_prefetch)


@compiled
def _walk(
    axes: tuple[int, ...],
    points: Array,
    links: Array,
    grids: Array,
    bins: Array,
    queries: Array,
    cells: Array,
    coordinates: Array,
) -> None:
    """Step a wave of points at a time. No branch depends on a point, so none is mispredicted."""
    dim, wave = len(axes), np.empty(_WAVE, np.int64)
    active, found, nodes = pointer(wave), pointer(cells), pointer(points)
    for first in range(0, len(queries), _WAVE):
        count = size = min(_WAVE, len(queries) - first)
        for place in range(size):
            active[place], found[first + place] = first + place, ~0
        while count:
            waiting, count = count, 0
            for place in range(waiting):
                i = active[place]
                query = advance(pointer(queries), dim * i)
                found[i] = home = _bin(grids, ~found[i], query, dim)
                _prefetch(bins, home)
            for place in range(waiting):
                i = active[place]
                found[i] = seed = pointer(bins)[found[i]]
                _prefetch(links, 8 * max(seed, 0))
                active[count] = i
                count += seed < 0
        for place in range(size):
            active[place] = first + place
        count = size
        for _ in range(_MOST_STEPS):
            waiting, count = count, 0
            for place in range(waiting):
                link = advance(pointer(links), 8 * found[active[place]])
                for corner in range(dim + 1):
                    _prefetch(points, dim * link[corner])
            for place in range(waiting):
                i = active[place]
                link, query = (
                    advance(pointer(links), 8 * found[i]),
                    advance(pointer(queries), dim * i),
                )
                reference = advance(pointer(coordinates), dim * i)
                o, a = advance(nodes, dim * link[0]), advance(nodes, dim * link[1])
                b = advance(nodes, dim * link[2])
                x, y = query[0] - o[0], query[1] - o[1]
                ax, ay, bx, by = a[0] - o[0], a[1] - o[1], b[0] - o[0], b[1] - o[1]
                if dim == 2:
                    scale = 1 / (ax * by - ay * bx)
                    u, v = (x * by - y * bx) * scale, (ax * y - ay * x) * scale
                    t, w = 1 - u - v, np.inf
                else:
                    c = advance(nodes, dim * link[3])
                    z, az, bz = query[2] - o[2], a[2] - o[2], b[2] - o[2]
                    cx, cy, cz = c[0] - o[0], c[1] - o[1], c[2] - o[2]
                    nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
                    mx, my, mz = cy * z - cz * y, cz * x - cx * z, cx * y - cy * x
                    scale = 1 / (nx * cx + ny * cy + nz * cz)
                    u = (bx * mx + by * my + bz * mz) * scale
                    v = -(ax * mx + ay * my + az * mz) * scale
                    w = (nx * x + ny * y + nz * z) * scale
                    t = 1 - u - v - w
                    reference[2] = w
                reference[0], reference[1] = u, v
                upper = min(v, w) < min(t, u)
                worst = 2 * upper + ((upper & (w < v)) | ((not upper) & (u < t)))
                outside = not (t >= _INSIDE) & (u >= _INSIDE) & (v >= _INSIDE) & (w >= _INSIDE)
                # Masks, since the compiler would turn a product by 0 or 1 back into a branch.
                beyond, mask = np.int64(link[4 + worst]), -np.int64(outside)
                found[i] = cell = found[i] + ((beyond - found[i]) & mask)
                _prefetch(links, 8 * cell)
                active[count] = i
                count += int(outside & (beyond >= 0))
            if not count:
                break
        for place in range(count):
            found[active[place]] = -1
    wave[0] = 0  # keeps the array behind `active` alive until here
