"""The Mesh class: checked, immutable cells with their names and data."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import Array, as_count, as_points, as_positive, read_only
from . import inputs, measures
from .bisection import bisect
from .blocks import Block, Group, group_blocks, select_cells
from .contents import Contents
from .errors import MeshError
from .geometry import cell_centroids
from .nesting import find_heirs
from .pieces import regular_pieces
from .rows import number_distinct
from .scikit import contents_from_skfem, contents_to_skfem
from .subsets import named_subset, outer_facets
from .uniform import require_room, split_all

if TYPE_CHECKING:
    from .location import Locator


class Ancestry(NamedTuple):
    """A coarser mesh or its nested points, and the cell of it that each finer cell lies in."""

    coarse: "Mesh | Array"
    parents: Array


Origin = Ancestry | None


class Mesh:
    """Cells of one dimension, in a space of one to three dimensions. Immutable.

    Args:
        points: (n, d) coordinates. Every point must belong to a cell.
        cells: a dict, or a list of pairs, from meshio's type names to (cells, nodes) indices.
            A cell that is listed twice counts once: it joins the regions of all its listings,
            and keeps the data of the first.
        point_data, cell_data: arrays by name, with one row for each point or each cell.
        regions: cell indices by name.
        boundaries: by name, cells of a lower dimension, given like `cells`.
        point_ids: (n,) the row of each point in the file that it came from.
        group_numbers: the numbers that file gives its groups, by (dimension, name).
        remarks: sentences on how the cells differ from those of that file.

    Raises:
        MeshError: for bad indices or coordinates, and for tangled cells or those of no measure.
    """

    _contents: Contents
    _parents: Array | None
    _origin: Origin
    remarks: tuple[str, ...] = ()

    def __init__(
        self,
        points: ArrayLike,
        cells: inputs.Cells,
        *,
        point_data: Mapping[str, ArrayLike] | None = None,
        cell_data: Mapping[str, ArrayLike] | None = None,
        regions: Mapping[str, ArrayLike] | None = None,
        boundaries: Mapping[str, inputs.Cells] | None = None,
        point_ids: ArrayLike | None = None,
        group_numbers: Mapping[tuple[int, str], int] | None = None,
        remarks: Sequence[str] = (),
    ) -> None:
        points = inputs.checked_points(points)
        blocks = inputs.checked_blocks(cells, len(points), "the cells")
        dim = inputs.checked_dimension(blocks, points)
        first = inputs.first_listings(group_blocks(blocks))
        kept, numbers = number_distinct(first)
        repeats = not kept.all()

        def region(name: str, members: ArrayLike) -> Array:
            mask = inputs.checked_selection(members, len(first), f"region {name!r}")
            return np.unique(numbers[mask]) if repeats else np.flatnonzero(mask)

        def cell_field(name: str, values: ArrayLike) -> Array:
            rows = inputs.checked_rows(values, len(first), f"cell data {name!r}")
            return rows[kept] if repeats else rows

        ids = np.arange(len(points)) if point_ids is None else point_ids
        contents = Contents(
            points,
            select_cells(blocks, kept) if repeats else blocks,
            {
                name: inputs.checked_rows(values, len(points), f"point data {name!r}")
                for name, values in (point_data or {}).items()
            },
            {name: cell_field(name, values) for name, values in (cell_data or {}).items()},
            {name: region(name, members) for name, members in (regions or {}).items()},
            {
                name: inputs.checked_boundary(facets, name, len(points), dim)
                for name, facets in (boundaries or {}).items()
            },
            inputs.checked_rows(ids, len(points), "point_ids"),
            {key: as_count(n, "a group's number", 1) for key, n in (group_numbers or {}).items()},
        )
        self.__setstate__((contents, None, None))
        merged = [f"cells listed again, which count once: {(~kept).sum():,}"] if repeats else []
        vars(self)["remarks"] = (*remarks, *merged)
        for piece in self.pieces:
            measures.refuse_folded(self.points, piece)
        _ = self.volumes

    def __getstate__(self) -> tuple[Contents, Array | None, Origin]:
        return self._contents, self._parents, self._origin

    def __setstate__(self, state: tuple[Contents, Array | None, Origin]) -> None:
        contents, parents, origin = state
        parents = None if parents is None else read_only(parents)
        vars(self).update(_contents=contents.sealed(), _parents=parents, _origin=origin)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Mesh is immutable: build a new one to change {name}")

    def __repr__(self) -> str:
        cells = ", ".join(f"{len(group.cells):,} {group.kind.name}" for group in self.groups)
        return f"<Mesh: {cells}; {len(self.points):,} points in {self.points.shape[1]}D>"

    @property
    def points(self) -> Array:
        """(n, d) float64 coordinates."""
        return self._contents.points

    @property
    def cells(self) -> tuple[Block, ...]:
        """The (type, data) blocks, in the order that numbers the cells."""
        return tuple(self._contents.cells)

    @property
    def point_data(self) -> Mapping[str, Array]:
        """Arrays with one row for each point, by name."""
        return MappingProxyType(self._contents.point_data)

    @property
    def cell_data(self) -> Mapping[str, Array]:
        """Arrays with one row for each cell, by name."""
        return MappingProxyType(self._contents.cell_data)

    @property
    def regions(self) -> Mapping[str, Array]:
        """Ascending cell indices, by name."""
        return MappingProxyType(self._contents.regions)

    @property
    def boundaries(self) -> Mapping[str, Sequence[Block]]:
        """Blocks of lower-dimensional cells, by name."""
        return MappingProxyType(self._contents.boundaries)

    @property
    def point_ids(self) -> Array:
        """(n,) each point's row in its file, or -1 for a point that refinement added."""
        return self._contents.point_ids

    @property
    def group_numbers(self) -> Mapping[tuple[int, str], int]:
        """Gmsh's physical tag of each region and boundary group, by (dimension, name)."""
        return MappingProxyType(self._contents.group_numbers)

    @property
    def parents(self) -> Array | None:
        """(cells,) each cell's cell in the mesh that this was refined from, or else None."""
        return self._parents

    @property
    def dim(self) -> int:
        """The dimension of the cells, which may be below that of the points."""
        return self.groups[0].kind.dim

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """The cells gathered by type, as (kind, nodes, cells)."""
        return group_blocks(self._contents.cells)

    @cached_property
    def pieces(self) -> tuple[Group, ...]:
        """Like `groups`, with collapsed cells as their true type and darts as two triangles."""
        return regular_pieces(self.points, self.groups)

    @cached_property
    def piece_volumes(self) -> tuple[Array, ...]:
        """The measures of the cells of each of `pieces`."""
        fault = f"degenerate, with zero {('length', 'area', 'volume')[self.dim - 1]}"
        volumes = []
        for piece in self.pieces:
            measure, noise = measures.cell_measures(self.points, piece)
            measures.refuse(
                self.points, piece.select(~np.isfinite(measure)), "too large to measure"
            )
            measures.refuse(self.points, piece.select(measure <= noise), fault)
            volumes.append(read_only(measure))
        return tuple(volumes)

    @cached_property
    def volumes(self) -> Array:
        """(cells,) positive lengths, areas or volumes."""
        volumes = np.zeros(self._contents.cell_count)
        for piece, measure in zip(self.pieces, self.piece_volumes, strict=True):
            volumes += np.bincount(piece.cells, measure, len(volumes))
        return read_only(volumes)

    @cached_property
    def diameters(self) -> Array:
        """(cells,) the largest distance between two nodes of each cell."""
        return self._per_cell(self.groups, lambda g: measures.cell_diameters(self.points, g))

    @cached_property
    def h(self) -> float:
        """The largest cell diameter."""
        return float(self.diameters.max())

    @cached_property
    def quality(self) -> Array:
        """(cells,) measure over that of the regular cell of the same diameter, in (0, 1]."""
        volumes, diameters = self.volumes, self.diameters
        return self._per_cell(self.pieces, lambda g: measures.cell_quality(g, volumes, diameters))

    @cached_property
    def centroids(self) -> Array:
        """(cells, d) centres of mass; for a cell that misses its own, a near point inside it."""
        return read_only(cell_centroids(self.points, self.pieces, self.piece_volumes))

    @cached_property
    def nested_points(self) -> Array:
        """(cells, d) the centroids, except that one child of each parent keeps the parent's."""
        if self._origin is None:
            return self.centroids
        coarse, parents = self._origin
        held = coarse.nested_points if isinstance(coarse, Mesh) else coarse
        points = self.centroids.copy()
        points[find_heirs(self.points, self.pieces, self.diameters, parents, held)] = held
        return read_only(points)

    @cached_property
    def locator(self) -> "Locator":
        """The search structure behind `locate`, built on first use."""
        from .location import Locator

        return Locator(self)

    def locate(self, points: ArrayLike) -> Array:
        """Return the (m,) cell that holds each of the (m, d) `points`, or -1 outside the mesh."""
        return self.locator.locate(points)

    def refined(self, times: int = 1) -> "Mesh":
        """Return the mesh with every edge halved, `times` times over.

        The domain, regions, boundaries and data are kept, and old points keep their indices.
        """
        times = as_count(times, "times")
        require_room(self._contents, self.groups, times)
        mesh, parents = self, None
        for _ in range(times):
            contents, step = split_all(mesh._contents, mesh.pieces)
            parents = step if parents is None else parents[step]
            mesh = _assemble(contents, parents, Ancestry(mesh, step))
        return mesh if times else self._descendant(self._contents, np.arange(len(self.volumes)))

    def refined_at(self, cells: ArrayLike) -> "Mesh":
        """Return the mesh with the edges of some simplices halved, and no hanging nodes.

        `cells` holds cell indices, or is a mask. Neighbours are bisected as far as they must be.
        """
        marked = inputs.checked_selection(cells, self._contents.cell_count, "the selection")
        return self._descendant(*bisect(self._contents, self.pieces, marked))

    def graded(self, point: ArrayLike, levels: int = 4, *, width: float = 1.0) -> "Mesh":
        """Return the mesh of simplices refined toward the (d,) `point`, `levels` times over.

        Each level halves the cells whose centroid is within `width` diameters of the point.
        """
        centre = as_points(np.reshape(point, (1, -1)), "point", self.points.shape[1])
        levels, width = as_count(levels, "levels"), as_positive(width, "width")
        mesh, parents = self, np.arange(self._contents.cell_count)
        for _ in range(levels):
            reach = np.linalg.norm(mesh.centroids - centre, axis=1) / mesh.diameters
            if mesh is self and reach.min() > max(width, 1):
                raise ValueError(f"the point {centre[0].tolist()} is not near the mesh")
            contents, step = bisect(mesh._contents, mesh.pieces, reach <= max(width, reach.min()))
            mesh, parents = _assemble(contents), parents[step]
        return self._descendant(mesh._contents, parents)

    def submesh(self, name: str) -> "Mesh":
        """Return a region, or else a boundary group, as a mesh in the same space."""
        return _checked(named_subset(self._contents, name))

    def boundary(self) -> "Mesh":
        """Return the facets that belong to only one cell, as a mesh in the same space."""
        if self.dim == 1:
            raise MeshError("the boundary of a mesh of lines is points, which have no measure")
        return _checked(outer_facets(self._contents, self.pieces))

    @staticmethod
    def from_skfem(mesh: Any) -> "Mesh":
        """Convert a scikit-fem mesh, with its subdomains and boundaries."""
        return _checked(contents_from_skfem(mesh))

    def to_skfem(self) -> Any:
        """Convert to a scikit-fem mesh, or raise MeshError if scikit-fem cannot hold this one."""
        return contents_to_skfem(self._contents, self.pieces)

    def _descendant(self, contents: Contents, parents: Array) -> "Mesh":
        # A long adaptive run must not keep all its meshes alive, so only the points are kept.
        return _assemble(contents, parents, Ancestry(self.nested_points, parents))

    def _per_cell(self, groups: Sequence[Group], compute: Callable[[Group], Array]) -> Array:
        values = np.empty(self._contents.cell_count)
        for group in groups:
            values[group.cells] = compute(group)
        return read_only(values)


def require_mesh(value: object, name: str = "mesh") -> None:
    """Raise TypeError, with the way to get a Mesh from it, unless `value` is one."""
    if isinstance(value, Mesh):
        return
    kind = type(value)
    advice = {
        "skfem": "convert a scikit-fem mesh with femop.Mesh.from_skfem",
        "meshio": "convert it with femop.from_meshio",
        "Partition": "a partition of a mesh has it as .mesh",
        "ndarray": "for bare points, use femop.Partition(tags, weights)",
    }
    usual = "use femop.read_mesh for a file, or femop.sample_mesh for a sample"
    remedy = advice.get(kind.__module__.partition(".")[0]) or advice.get(kind.__name__, usual)
    raise TypeError(f"{name} must be a Mesh, not {kind.__name__}: {remedy}")


def _assemble(contents: Contents, parents: Array | None = None, origin: Origin = None) -> Mesh:
    """Return a mesh of contents that are sound by construction, without checks or copies."""
    mesh = Mesh.__new__(Mesh)
    mesh.__setstate__((contents, parents, origin))
    return mesh


def _checked(contents: Contents) -> Mesh:
    return Mesh(**contents._asdict())
