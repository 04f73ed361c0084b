"""Everything that a mesh holds, as plain arrays: what refinement and conversion work on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array, read_only
from .blocks import Block, mask_of


class Contents(NamedTuple):
    """The arguments of `Mesh`, in their checked form."""

    points: Array
    cells: Sequence[Block]
    point_data: dict[str, Array]
    cell_data: dict[str, Array]
    regions: dict[str, Array]
    boundaries: Mapping[str, Sequence[Block]]
    point_ids: Array
    group_numbers: Mapping[tuple[int, str], int] = {}

    @property
    def cell_count(self) -> int:
        return sum(len(nodes) for _, nodes in self.cells)

    def sealed(self) -> "Contents":
        """Return the same contents with every array read-only."""

        def arrays(named: dict[str, Array]) -> dict[str, Array]:
            return {name: read_only(array) for name, array in named.items()}

        def blocks(listed: Sequence[Block]) -> tuple[Block, ...]:
            return tuple(Block(name, read_only(nodes)) for name, nodes in listed)

        return Contents(
            read_only(self.points),
            blocks(self.cells),
            arrays(self.point_data),
            arrays(self.cell_data),
            arrays(self.regions),
            {name: blocks(listed) for name, listed in self.boundaries.items()},
            read_only(self.point_ids),
            self.group_numbers,
        )

    def with_cells(self, cells: Sequence[Block], parents: Array) -> "Contents":
        """Return the contents with new cells, each taking its parent's data and regions."""
        count = self.cell_count
        return self._replace(
            cells=cells,
            cell_data={name: rows[parents] for name, rows in self.cell_data.items()},
            regions={
                name: np.flatnonzero(mask_of(members, count)[parents])
                for name, members in self.regions.items()
            },
        )

    def with_new_points(self, count: int, stencils: Sequence["Stencil"]) -> "Contents":
        """Return the contents grown to `count` points, placed and given data by `stencils`."""
        added = np.full(count - len(self.points), -1)
        return self._replace(
            points=_extended(self.points, count, stencils),
            point_data={
                name: _extended(rows, count, stencils) for name, rows in self.point_data.items()
            },
            point_ids=np.concatenate([self.point_ids.astype(np.int64), added]),
        )


class Stencil(NamedTuple):
    """The (n,) new points `ids` as combinations of (n, k) old ones, by (n, k) or (1, k) weights."""

    ids: Array
    nodes: Array
    weights: Array


def _extended(values: Array, count: int, stencils: Sequence[Stencil]) -> Array:
    """Interpolate real and complex rows. Others are labels, and come from the nearest node."""
    extended = np.empty((count, *values.shape[1:]), values.dtype)
    extended[: len(values)] = values
    for ids, nodes, weights in stencils:
        nearest = values[nodes[np.arange(len(ids)), weights.argmax(axis=1)]]
        if values.dtype.kind not in "fc":
            extended[ids] = nearest
            continue
        # Adding up differences keeps constants exact, and the digits of map coordinates.
        base = np.where(np.isfinite(nearest), nearest, 0)
        total = np.zeros(base.shape, np.result_type(values, float))
        with np.errstate(invalid="ignore"):
            for column, weight in zip(nodes.T, weights.T, strict=True):
                factor = weight.reshape(-1, *(1,) * (values.ndim - 1))
                term = values.take(column, axis=0) - base
                # A missing value must not spread to points that give it no weight.
                total += factor * (term if weight.all() else np.where(factor == 0, 0, term))
        extended[ids] = base + total
    return extended
