"""Pictures of meshes and fields: whole in one and two dimensions, and by their surface in three."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..mesh import Mesh, require_mesh
from ..runtime.arrays import Array
from .canvas import LITERAL, PathLike, finished, new_figure
from .shapes import outlines, region_numbers, visible_cells

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Beyond this many cells, edges would hide the colours and a vector file would be huge.
_MOST_OUTLINED = 20_000
_MOST_IN_LEGEND = 10
_PLAIN = "#c9d8e8"
_LIGHT = np.array([0.3, -0.5, 0.81])


def plot_mesh(
    mesh: Mesh,
    values: Any = None,
    path: PathLike | None = None,
    *,
    on: str | None = None,
    title: str = "",
) -> "Figure":
    """Draw a mesh or a field on it, and save the figure if there is a `path`.

    values: None for the cells, coloured by region; the name of point or cell data; an array with
        one row for each point or each cell; or a function of (n, d) points. Vectors and complex
        numbers are drawn by magnitude, and NaN in grey.
    on: "points" or "cells", needed only where `values` could be either.
    """
    from matplotlib import cm, colormaps, colors, patches

    require_mesh(mesh)
    figure = new_figure(path)
    axes = figure.add_subplot(projection="3d" if mesh.points.shape[1] == 3 else None)
    names = list(mesh.regions) if 1 < len(mesh.regions) <= _MOST_IN_LEGEND else []
    if values is None:
        shown = visible_cells(mesh, region_numbers(mesh, names), "cells")
        scheme, plain = ("tab10", "0.5") if mesh.dim == 1 else ("Set3", _PLAIN)
        palette = colors.to_rgba_array([*colormaps[scheme](np.arange(len(names))), plain])
        _draw(axes, shown.mesh, palette[shown.values.astype(int)], edges=True)
        if names:
            swatches = [patches.Patch(color=colour) for colour in palette[:-1]]
            for text in figure.legend(swatches, names, loc="outside right center").get_texts():
                text.set(**LITERAL)
    else:
        shown = visible_cells(mesh, values, on)
        if mesh.points.shape[1] == 1:
            _draw_graph(axes, shown.mesh, shown.values)
            axes.set_ylabel(shown.label, **LITERAL)
        else:
            palette_of = colormaps["viridis"].with_extremes(bad="0.6")
            scale = cm.ScalarMappable(colors.Normalize(*shown.limits), palette_of)
            pad = 0.12 if mesh.points.shape[1] == 3 else 0.04
            figure.colorbar(scale, ax=axes, pad=pad, shrink=0.8).set_label(shown.label, **LITERAL)
            _draw(axes, shown.mesh, scale.to_rgba(shown.values), edges=not shown.subdivided)
    axes.set(**{f"{axis}label": axis for axis in "xyz"[: mesh.points.shape[1]]})
    if title:
        figure.suptitle(title, **LITERAL)
    return finished(figure, path)


def _draw(axes: Any, mesh: Mesh, colours: Array, edges: bool) -> None:
    from matplotlib.collections import LineCollection, PolyCollection
    from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

    shapes, spatial = outlines(mesh), mesh.points.shape[1] == 3
    dense = len(shapes) > _MOST_OUTLINED
    if mesh.points.shape[1] == 1:
        shapes = np.pad(shapes, ((0, 0), (0, 0), (0, 1)))
        axes.set_yticks([])
    if mesh.dim == 1:
        lines: Any = Line3DCollection if spatial else LineCollection
        collection = lines(shapes, colors=colours, linewidths=3, capstyle="round")
        if edges and not dense:
            axes.plot(
                *np.concatenate([shapes[:, 0], shapes[:, -1]]).T, "k.", markersize=4, zorder=3
            )
    else:
        if spatial:
            colours = _lit(colours, shapes)
        # Without edges, antialiasing would leave seams between the cells.
        outlined = edges and not dense
        polygons: Any = Poly3DCollection if spatial else PolyCollection
        rim = {"edgecolors": "0.2" if outlined else "none", "antialiaseds": outlined}
        width = min(0.5, 12 / np.sqrt(len(shapes)))
        collection = polygons(shapes, facecolors=colours, linewidths=width, snap=False, **rim)
    collection.set(rasterized=dense or not edges, in_layout=False)
    if not spatial:
        axes.add_collection(collection, autolim=False)
        axes.update_datalim(shapes.reshape(-1, 2))
        axes.autoscale_view()
        axes.set_aspect("equal" if mesh.points.shape[1] == 2 else "auto")
        return
    axes.add_collection3d(collection)
    low, high = shapes.min(axis=(0, 1)), shapes.max(axis=(0, 1))
    sides = np.maximum(high - low, 0.25 * (high - low).max())
    for axis, middle, side in zip("xyz", (low + high) / 2, sides, strict=True):
        axes.set(**{f"{axis}lim": (middle - side / 2, middle + side / 2)})
        axes.locator_params(axis=axis, nbins=max(1, round(5 * side / sides.max())), prune="upper")
    axes.set_box_aspect(sides / sides.max(), zoom=0.85)
    axes.view_init(elev=25, azim=50)


def _lit(colours: Array, shapes: Array) -> Array:
    """Darken faces a little by their slope, whichever way they are oriented."""
    spokes = shapes - shapes.mean(axis=1, keepdims=True)
    normals = np.cross(spokes, np.roll(spokes, 1, axis=1)).sum(axis=1)
    facing = np.abs(normals @ _LIGHT) / np.linalg.norm(normals, axis=1)
    return np.c_[colours[:, :3] * (0.7 + 0.3 * facing[:, None]), colours[:, 3]]


def _draw_graph(axes: Any, mesh: Mesh, values: Array) -> None:
    ends = outlines(mesh)[:, [0, -1], 0]
    axes.hlines(values, ends[:, 0], ends[:, 1], linewidth=2, capstyle="round")
    axes.grid(alpha=0.3)
