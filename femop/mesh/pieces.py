"""Restates awkward first-order cells as regular ones that cover the same ground.

A cell with repeated nodes becomes the type that it really is, and a non-convex quad, whose
bilinear map would spill over its outline, becomes two triangles.
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from ..runtime.arrays import Array
from .blocks import Group, merge_groups
from .cells import CellType, cell_type
from .measures import turned_at_nodes
from .rows import sorted_rows

_COLLAPSED = {(2, 3): "triangle", (3, 4): "tetra", (3, 5): "pyramid", (3, 6): "wedge"}


def regular_pieces(points: Array, groups: Iterable[Group]) -> tuple[Group, ...]:
    """Return groups of regular cells, whose `cells` say which cell each one is a piece of."""
    whole = (piece for group in groups for piece in _uncollapsed(group))
    return merge_groups(piece for group in whole for piece in _convex(points, group))


def _uncollapsed(group: Group) -> Iterator[Group]:
    kind, nodes, _ = group
    if kind.order > 1 or kind.is_affine:
        yield group
        return
    ordered = sorted_rows(nodes)
    collapsed = np.zeros(len(nodes), bool)
    collapsed[np.flatnonzero(ordered[:, 1:] == ordered[:, :-1]) // (kind.nodes - 1)] = True
    if not collapsed.any():
        yield group
        return
    yield group.select(~collapsed)
    odd = group.select(collapsed)
    patterns = (odd.nodes[:, :, None] == odd.nodes[:, None]).argmax(axis=2)
    codes = patterns @ kind.nodes ** np.arange(kind.nodes)
    for code, example in zip(*np.unique(codes, return_index=True), strict=True):
        true_kind, columns = _true_type(kind, patterns[example])
        yield Group(true_kind, odd.nodes[codes == code][:, columns], odd.cells[codes == code])


def _true_type(kind: CellType, pattern: Array) -> tuple[CellType, list[int]]:
    """Return the type and the columns of a cell whose node i is a copy of node `pattern[i]`."""
    distinct = np.unique(pattern).tolist()
    if name := _COLLAPSED.get((kind.dim, len(distinct))):
        true_kind = cell_type(name)
        if true_kind.is_affine:
            return true_kind, distinct
        sides = _sides(kind, pattern)
        for columns in itertools.permutations(distinct):
            if _sides(true_kind, np.array(columns)) == sides:
                return true_kind, list(columns)
    return kind, list(range(kind.nodes))


def _sides(kind: CellType, nodes: Array) -> set[frozenset[tuple[int, int]]]:
    """Return the faces that have an area, each as its directed edges."""
    rings = (nodes[local].tolist() for _, local in kind.facets)
    edges = ({(a, b) for a, b in itertools.pairwise([*r, r[0]]) if a != b} for r in rings)
    return {frozenset(ring) for ring in edges if len(ring) > 2}


def _convex(points: Array, group: Group) -> Iterator[Group]:
    if group.kind.name != "quad" or not (turned := turned_at_nodes(points, group)).any():
        yield group
        return
    rows = np.flatnonzero(turned)
    corners = np.zeros((len(rows), 4, 3))
    corners[:, :, : points.shape[1]] = points[group.nodes[rows]]
    edges = np.roll(corners, -1, axis=1) - corners
    normals = np.cross(np.roll(edges, 1, axis=1), edges)
    facing = np.einsum("nci,ni->nc", normals, normals.sum(axis=1))
    is_dart = (facing > 0).sum(axis=1) == 3  # a bow-tie has two such corners
    rows, reflex = rows[is_dart], facing[is_dart].argmin(axis=1)
    yield group.select(np.delete(np.arange(len(turned)), rows))
    for half in ([0, 1, 2], [0, 2, 3]):
        nodes = group.nodes[rows[:, None], (reflex[:, None] + half) % 4]
        yield Group(cell_type("triangle"), nodes, group.cells[rows])
