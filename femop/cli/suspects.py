"""What is allowed in a mesh, but is often a mistake."""

from collections.abc import Iterator

import numpy as np

from ..mesh import Mesh

_POOR_QUALITY = 0.02
# Coordinates this many cell diameters from the origin leave a cell about eight digits.
_REMOTE = 1e8


def suspects(mesh: Mesh) -> Iterator[str]:
    """Yield one sentence for each finding."""
    yield from mesh.remarks
    if poor := np.count_nonzero(mesh.quality < _POOR_QUALITY):
        worst = int(mesh.quality.argmin())
        place = ", ".join(f"{x:.9g}" for x in mesh.centroids[worst])
        yield f"cells of quality under {_POOR_QUALITY}: {poor:,}; the worst is {worst} at ({place})"
    ordered = mesh.points[np.lexsort(mesh.points.T)]
    if repeated := np.count_nonzero((ordered[1:] == ordered[:-1]).all(axis=1)):
        yield f"points that coincide with another: {repeated:,}; cells may be unjoined or overlap"
    if (pieces := _connected_pieces(mesh)) > 1:
        yield f"pieces that share no point: {pieces:,}"
    if (unused := int(mesh.point_ids.max()) + 1 - len(mesh.points)) > 0:
        yield f"points of the file that are in no cell, and were dropped: at least {unused:,}"
    if np.abs(mesh.points).max() > _REMOTE * mesh.diameters.min():
        yield "some cells are so small beside their coordinates that rounding distorts them"
    if mesh.regions:
        members = np.concatenate(list(mesh.regions.values()))
        if stray := np.count_nonzero(np.bincount(members, minlength=len(mesh.volumes)) == 0):
            yield f"cells in no region: {stray:,}"
    for kind, data in (("point", mesh.point_data), ("cell", mesh.cell_data)):
        for name, values in data.items():
            if values.dtype.kind in "fc" and (bad := np.count_nonzero(~np.isfinite(values))):
                yield f"NaN or infinite values in {kind} data {name!r}: {bad:,}"


def _connected_pieces(mesh: Mesh) -> int:
    from scipy.sparse import coo_array, csgraph

    hubs = np.concatenate([np.repeat(g.nodes[:, 0], g.kind.nodes - 1) for g in mesh.groups])
    others = np.concatenate([g.nodes[:, 1:].ravel() for g in mesh.groups])
    links = coo_array((np.ones(len(hubs), bool), (hubs, others)), shape=(len(mesh.points),) * 2)
    return csgraph.connected_components(links, directed=False, return_labels=False)
