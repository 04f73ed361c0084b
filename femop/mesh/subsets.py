"""Cuts a region, a boundary group or the whole boundary out of a mesh."""

from collections.abc import Sequence

import numpy as np

from ..runtime.arrays import Array
from .blocks import (
    Block,
    Group,
    as_blocks,
    group_blocks,
    joined,
    mask_of,
    merge_groups,
    select_cells,
    used_points,
)
from .cells import cell_type
from .contents import Contents
from .errors import MeshError
from .rows import find_cells, first_alike, sorted_rows


def named_subset(contents: Contents, name: str) -> Contents:
    """Return the region called `name`, or else the boundary group."""
    if name in contents.regions:
        members = contents.regions[name]
        cells = select_cells(contents.cells, mask_of(members, contents.cell_count))
        subset = contents.with_cells(cells, members)
    elif name in contents.boundaries:
        blocks = contents.boundaries[name]
        dim = max((cell_type(block.type).dim for block in blocks), default=0)
        cells = [block for block in blocks if cell_type(block.type).dim == dim > 0]
        subset = contents._replace(cells=cells, cell_data={}, regions={})
    else:
        raise MeshError(
            f"there is no region or boundary named {name!r}; the regions are "
            f"{list(contents.regions)} and the boundaries {list(contents.boundaries)}"
        )
    if not cells:
        raise MeshError(f"{name!r} holds no cells with a length, an area or a volume")
    return _trimmed(subset)


def outer_facets(contents: Contents, pieces: Sequence[Group]) -> Contents:
    """Return the unshared facets, with their cells' data and the boundary groups as regions."""
    outer = []
    for group in facets_of(pieces):
        first = first_alike(group.nodes)
        unshared = group.select(np.bincount(first)[first] == 1)
        corners = sorted_rows(unshared.nodes[:, : group.kind.corners])
        outer.append(unshared.select((np.diff(corners, axis=1) > 0).sum(axis=1) >= group.kind.dim))
    if not (groups := merge_groups(outer)):
        raise MeshError("the mesh is closed: it has no boundary")
    subset = contents.with_cells(as_blocks(groups), joined([group.cells for group in groups]))
    for name, blocks in contents.boundaries.items():
        listed = {group.kind: group.nodes for group in group_blocks(blocks)}
        found = [find_cells(g.nodes, listed.get(g.kind, g.nodes[:0])) >= 0 for g in groups]
        if joined(found).any():
            subset.regions[name] = np.flatnonzero(joined(found))
    return _trimmed(subset)


def facets_of(groups: Sequence[Group]) -> tuple[Group, ...]:
    """Return every cell's facets, shared ones twice, each with the cell that it belongs to."""
    return merge_groups(
        Group(facet, nodes[:, local], cells)
        for kind, nodes, cells in groups
        for facet, local in kind.facets
    )


def _trimmed(contents: Contents) -> Contents:
    """Drop the points that the cells do not use, and the boundary cells that are not on them."""
    used = used_points(contents.cells, len(contents.points))
    numbers = np.cumsum(used) - 1
    on_cells: dict[str, Array] = {}
    if contents.boundaries:
        level = group_blocks(contents.cells)
        lowest = min(
            (cell_type(name).dim for blocks in contents.boundaries.values() for name, _ in blocks),
            default=level[0].kind.dim,
        )
        while level[0].kind.dim > lowest:
            level = facets_of(level)
            on_cells |= {g.kind.family: g.nodes[:, : g.kind.corners] for g in level}

    boundaries: dict[str, list[Block]] = {}
    listed = [(name, g) for name, bs in contents.boundaries.items() for g in group_blocks(bs)]
    for family, known in on_cells.items():
        if alike := [(name, g) for name, g in listed if g.kind.family == family]:
            corners = joined([g.nodes[:, : g.kind.corners] for _, g in alike])
            stops = np.cumsum([len(g.cells) for _, g in alike])
            masks = np.split(find_cells(corners, known) >= 0, stops[:-1])
            for (name, (kind, nodes, _)), mask in zip(alike, masks, strict=True):
                if len(kept := nodes[mask & used[nodes].all(axis=1)]):
                    boundaries.setdefault(name, []).append(Block(kind.name, numbers[kept]))

    return Contents(
        contents.points[used],
        [Block(name, numbers[nodes]) for name, nodes in contents.cells],
        {name: rows[used] for name, rows in contents.point_data.items()},
        contents.cell_data,
        {name: members for name, members in contents.regions.items() if len(members)},
        boundaries,
        contents.point_ids[used],
        contents.group_numbers,
    )
