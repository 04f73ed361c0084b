"""Uniform refinement: applies each type's reference split to all its cells at once.

A new node is a combination of its parent's nodes, through the parent's shape functions. Cells
that share an edge or a face arrive at the same combination, which is how they come to share the
node, whatever their types and orientations.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..runtime.arrays import Array
from ..runtime.memory import require_memory
from .blocks import Block, Group, as_blocks, group_blocks, joined, merge_groups
from .contents import Contents, Stencil
from .geometry import for_ranges
from .pieces import regular_pieces
from .rows import fingerprints, first_equal, number_distinct
from .splits import Split, shortest_diagonals, split_of

# Every weight of a node on an edge or a face is a whole multiple of one over this.
_DENOMINATOR = 2**12 * 3**6
_MOST_LEVELS = 64


def require_room(contents: Contents, groups: Sequence[Group], times: int) -> None:
    """Raise MemoryError now if refining `times` times over cannot fit."""
    cell_bytes = sum(rows.nbytes for rows in contents.cell_data.values())
    cell_bytes += sum(members.nbytes for members in contents.regions.values())
    point_bytes = 2 * sum(rows.nbytes for rows in contents.point_data.values())
    for kind, nodes, _ in groups:
        points_per_cell = kind.order**kind.dim / math.factorial(kind.simplex_axes)
        cell_bytes += int(8 * kind.nodes + 70 + 150 * points_per_cell) * len(nodes)
    growth = 2.0 ** (groups[0].kind.dim * min(times, _MOST_LEVELS))
    require_memory(
        (cell_bytes + point_bytes) * growth if times else 0,
        f"refining {contents.cell_count:,} cells {times} times",
        "refine fewer times, or only locally",
    )


def split_all(contents: Contents, pieces: Sequence[Group]) -> tuple[Contents, Array]:
    """Return the contents with every cell split, and each new cell's parent."""
    points = contents.points
    facets = [
        (name, group)
        for name, blocks in contents.boundaries.items()
        for group in regular_pieces(points, group_blocks(blocks))
    ]
    groups = [*pieces, *(group for _, group in facets)]
    # On a surface, only cubic children can follow the bulge of a triangle7.
    cubic = points.shape[1] == 3 and any(piece.kind.name == "triangle7" for piece in pieces)
    splits = [split_of(group.kind, cubic) for group in groups]
    new_nodes, owned = _number_new_nodes(len(points), groups, splits)

    count, stencils, children = len(points), [], []
    for piece, split, new, owns in zip(pieces, splits, new_nodes, owned, strict=False):
        count += int(np.count_nonzero(owns))
        for column, weights in enumerate(split.weights):
            rows, support = np.flatnonzero(owns[:, column]), np.flatnonzero(weights)
            nodes = piece.nodes[rows[:, None], support]
            stencils.append(Stencil(new[rows, column], nodes, weights[None, support]))
        children += _children(points, piece, split, new)

    boundaries: dict[str, list[Block]] = {name: [] for name in contents.boundaries}
    for i, (name, group) in enumerate(facets, len(pieces)):
        # A boundary cell that is no edge or face of the mesh has no new nodes to use.
        fits = new_nodes[i].max(axis=1, initial=0) < count
        halves = _children(points, group.select(fits), splits[i], new_nodes[i][fits])
        boundaries[name] += as_blocks(merge_groups([*halves, group.select(~fits)]))

    merged = merge_groups(children)
    parents = joined([group.cells for group in merged])
    fine = contents.with_cells(as_blocks(merged), parents).with_new_points(count, stencils)
    return fine._replace(boundaries=boundaries), parents


def _number_new_nodes(
    count: int, groups: Sequence[Group], splits: Sequence[Split]
) -> tuple[list[Array], list[Array]]:
    """Return each group's (n, new) point indices, and whether a cell is the first to use them."""
    shapes = [(len(g.nodes), len(s.weights)) for g, s in zip(groups, splits, strict=True)]
    stops = np.cumsum([count, *(rows * columns for rows, columns in shapes)])

    def by_group(array: Array) -> list[Array]:
        parts = zip(np.split(array, stops)[1:], shapes, strict=False)
        return [part.reshape(shape + array.shape[1:]) for part, shape in parts]

    marks = fingerprints(count)
    keys = np.empty((stops[-1], 2), np.int64)
    keys[:count] = marks * _DENOMINATOR  # the middle of a collapsed edge is an old point
    for group, split, out in zip(groups, splits, by_group(keys), strict=True):
        _combine(marks, group.nodes, np.rint(split.weights * _DENOMINATOR).astype(np.int64), out)
    is_first, numbers = number_distinct(first_equal(keys))
    return by_group(numbers), by_group(is_first)


def _combine(marks: Array, nodes: Array, weights: Array, out: Array) -> None:
    def fill(rows: slice) -> None:
        np.matmul(weights, marks.take(nodes[rows], axis=0), out=out[rows])

    for_ranges(fill, len(nodes), weights.size + 1)


def _children(points: Array, group: Group, split: Split, new: Array) -> list[Group]:
    """Return the children by type, with those of one parent next to each other."""
    children = [
        Group(
            kind,
            np.empty((len(new) * table.shape[1], kind.nodes), np.int64),
            np.repeat(group.cells, table.shape[1]),
        )
        for kind, table in split.children
    ]

    def fill(rows: slice) -> None:
        nodes = np.hstack([group.nodes[rows], new[rows]])
        for child, (_, table) in zip(children, split.children, strict=True):
            out = child.nodes.reshape(len(new), table[0].size)[rows]
            variants = table.reshape(len(table), -1)
            if len(variants) == 1:
                nodes.take(variants[0], axis=1, out=out, mode="clip")
                continue
            shortest = shortest_diagonals(split, points.take(group.nodes[rows], axis=0))
            starts = nodes.shape[1] * np.arange(len(nodes))[:, None]
            nodes.take(variants[shortest] + starts, out=out, mode="clip")

    for_ranges(fill, len(new), 4 * group.kind.nodes)
    return children
