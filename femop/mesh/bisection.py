"""Local refinement of simplices by longest-edge bisection (Rivara).

A simplex with a halved edge is cut across its longest edge, again and again, until no halved edge
is left whole. Neighbours rank edges alike, so they cut a shared face alike. The cutting works on
straight copies of the cells; the children's nodes are then placed by their parents' own maps.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.memory import require_memory
from .blocks import Block, Group, as_blocks, group_blocks, joined, merge_groups
from .contents import Contents, Stencil
from .errors import MeshError
from .rows import fingerprints, first_equal

_SHIFT = 32


class _Midpoints:
    """The edges to be halved, and the points of the straight mesh, old and new."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self.edges = np.empty(0, np.int64)  # sorted codes
        self.middles = np.empty(0, np.int64)
        self.round = 0
        self.last_halved = np.zeros(len(points), np.int32)  # the round, of any edge at each point

    def halve(self, edges: Array) -> Array:
        """Return the midpoints of `edges`, adding those that are new."""
        distinct, places = np.unique(edges, return_inverse=True)
        new = distinct[~self.has(distinct)]
        low, high = _ends(new)
        at = np.searchsorted(self.edges, new)
        self.middles = np.insert(self.middles, at, len(self.points) + np.arange(len(new)))
        self.edges = np.insert(self.edges, at, new)
        middles = (self.points.take(low, axis=0) + self.points.take(high, axis=0)) / 2
        self.points, self.round = np.concatenate([self.points, middles]), self.round + 1
        self.last_halved = np.pad(self.last_halved, (0, len(new)))
        self.last_halved[low] = self.last_halved[high] = self.round
        return self.middles[np.searchsorted(self.edges, distinct)][places]

    def has(self, edges: Array) -> Array:
        if not len(self.edges):
            return np.zeros(edges.shape, bool)
        return self.edges.take(np.searchsorted(self.edges, edges), mode="clip") == edges

    def hanging(self, corners: Array, seen: int | Array) -> Array:
        """Return the rows of the simplices with a halved edge, given none up to round `seen`."""
        ends = self.last_halved[corners.T] > seen
        near = np.flatnonzero(ends.sum(axis=0, dtype=np.uint8) > 1)
        found = np.zeros(len(near), bool)
        for i, j in _pairs(len(ends)):
            unsure = np.flatnonzero(ends[i, near] & ends[j, near] & ~found)
            found[unsure] = self.has(_code(corners[near[unsure], i], corners[near[unsure], j]))
        return near[found]

    def longest(self, edges: Array) -> Array:
        """Return the column of each row's longest edge; among equals, the highest code's."""
        low, high = _ends(edges)
        lengths: Any = sum((axis[low] - axis[high]) ** 2 for axis in self.points.T)
        return np.where(lengths == lengths.max(axis=1, keepdims=True), edges, -1).argmax(axis=1)


class _Cutting:
    """A group of simplices while it is being cut."""

    def __init__(self, group: Group) -> None:
        size = group.kind.corners
        self.group = group
        self.whole = np.ones(len(group.cells), bool)
        self.rows = np.empty(0, np.int64)  # each part's parent
        self.corners = np.empty((0, size), np.int64)
        self.barycentric = np.empty((0, size, size))  # of each part's corners, in its parent
        self.round, self.seen = 0, np.empty(0, np.int32)  # when wholes and parts were last checked

    def cut(self, midpoints: _Midpoints) -> bool:
        """Bisect once every simplex with a halved edge, and say whether there was any."""
        size = self.group.kind.corners
        reached = midpoints.hanging(self.group.nodes[:, :size], self.round)
        reached = reached[self.whole[reached]]
        self.whole[reached] = False
        identity = np.broadcast_to(np.eye(size), (len(reached), size, size))
        self._add(reached, self.group.nodes[reached, :size], identity)

        parts = midpoints.hanging(self.corners, self.seen)
        self.round = self.seen[:] = midpoints.round
        self.seen[parts] = 0
        if not len(parts):
            return False
        require_memory(
            (len(self.rows) + len(parts)) * (200 + 40 * self.group.kind.nodes**2),
            "this local refinement",
            "mark fewer cells",
        )
        each = np.arange(len(parts))
        corners, barycentric = self.corners.take(parts, 0), self.barycentric.take(parts, 0)
        edges = _edges(corners)
        longest = midpoints.longest(edges)
        i, j = _pairs(size)[longest].T
        middle = midpoints.halve(edges[each, longest])
        halfway = (barycentric[each, i] + barycentric[each, j]) / 2
        self.corners[parts, i], self.barycentric[parts, i] = middle, halfway
        corners[each, j], barycentric[each, j] = middle, halfway
        self._add(self.rows[parts], corners, barycentric)
        return True

    def _add(self, rows: Array, corners: Array, barycentric: Array) -> None:
        self.rows = np.concatenate([self.rows, rows])
        self.seen = np.pad(self.seen, (0, len(rows)))
        self.corners = np.concatenate([self.corners, corners])
        self.barycentric = np.concatenate([self.barycentric, barycentric])

    def nodes_of_parts(self, marks: Array) -> tuple[Array, Array, Array]:
        """Return each node of each part: a key, and the nodes and weights that place it."""
        kind = self.group.kind
        lattice = kind.linear.shape(kind.reference)
        keys = np.rint(6 * lattice).astype(np.int64) @ marks[self.corners]
        weights = kind.shape((lattice @ self.barycentric)[..., 1:]).reshape(-1, kind.nodes)
        if kind.order > 2:  # thirds are rounded
            weights[np.abs(weights) < 1e-13] = 0
        return keys.reshape(-1, 2), np.repeat(self.group.nodes[self.rows], kind.nodes, 0), weights

    def result(self, nodes: Array) -> Group:
        """Return the whole cells and the parts with their `nodes`, in their parents' order."""
        parts = Group(self.group.kind, nodes, self.group.cells[self.rows])
        (merged,) = merge_groups([self.group.select(self.whole), parts])
        return merged.select(np.argsort(merged.cells, kind="stable"))


def bisect(contents: Contents, pieces: Sequence[Group], marked: Array) -> tuple[Contents, Array]:
    """Return the contents with every edge of the marked cells halved, and each cell's parent."""
    group, kind = pieces[0], pieces[0].kind
    if len(pieces) > 1 or not kind.linear.is_affine or kind.name == "triangle7":
        raise MeshError(
            "local refinement needs lines, triangles or tetrahedra of one type other than "
            f"triangle7, not {' and '.join(piece.kind.name for piece in pieces)}: "
            "refine it uniformly"
        )
    midpoints = _Midpoints(contents.points)
    midpoints.halve(_edges(group.nodes[marked[group.cells], : kind.corners]).ravel())
    cutting = _Cutting(group)
    while cutting.cut(midpoints):
        pass

    marks = fingerprints(len(midpoints.points))
    keys, sources, weights = cutting.nodes_of_parts(marks)
    first = first_equal(keys)
    is_old = np.count_nonzero(weights, axis=1) == 1
    numbers = sources[np.arange(len(sources)), weights.argmax(axis=1)]
    new = np.flatnonzero((first == np.arange(len(first))) & ~is_old)
    count = len(contents.points) + len(new)
    numbers[new] = np.arange(len(contents.points), count)
    numbers = numbers[first]
    cells = cutting.result(numbers.reshape(-1, kind.nodes))

    boundaries = {
        name: [_follow(facets, midpoints, marks, keys, numbers) for facets in group_blocks(blocks)]
        for name, blocks in contents.boundaries.items()
    }
    fine = contents.with_cells(as_blocks([cells]), cells.cells)
    fine = fine.with_new_points(count, [Stencil(numbers[new], sources[new], weights[new])])
    return fine._replace(boundaries=boundaries), cells.cells


def _follow(
    facets: Group, midpoints: _Midpoints, marks: Array, keys: Array, numbers: Array
) -> Block:
    """Cut boundary cells as the mesh was cut, whose new nodes have `keys` and `numbers`."""
    kind = facets.kind
    if kind.dim == 0 or not kind.linear.is_affine:
        return Block(kind.name, facets.nodes)
    cutting = _Cutting(facets)
    while cutting.cut(midpoints):
        pass
    if len(midpoints.points) > len(marks):  # a boundary cell that is no facet halved an edge
        marks = fingerprints(len(midpoints.points))
    wanted, _, _ = cutting.nodes_of_parts(marks)
    found = first_equal(joined([keys, wanted]))[len(keys) :].reshape(-1, kind.nodes)
    cutting.whole[cutting.rows[(found >= len(keys)).any(axis=1)]] = True
    kept = ~cutting.whole[cutting.rows]
    cutting.rows = cutting.rows[kept]
    return Block(kind.name, cutting.result(numbers[found[kept]]).nodes)


def _pairs(size: int) -> Array:
    return np.array(list(itertools.combinations(range(size), 2)))


def _edges(corners: Array) -> Array:
    """Return a code for each edge of each simplex, the same from either end."""
    return _code(*(corners[:, column] for column in _pairs(corners.shape[1]).T))


def _code(a: Array, b: Array) -> Array:
    return np.minimum(a, b) << _SHIFT | np.maximum(a, b)


def _ends(edges: Array) -> tuple[Array, Array]:
    return edges >> _SHIFT, edges & ((1 << _SHIFT) - 1)
