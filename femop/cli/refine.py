"""femop refine: a finer mesh of the same domain."""

from typing import Annotated

import typer

from ..mesh import Mesh
from ..meshfiles import check_mesh_path, write_mesh
from ..runtime.memory import require_memory
from . import options
from .files import check_outputs, load_mesh
from .terminal import working

_BYTES_PER_CELL = 300


def refine(
    name: options.MeshName,
    output: options.Output,
    times: Annotated[int, typer.Option(min=0, help="How often to halve the edges.")] = 1,
    within: Annotated[
        str | None, typer.Option(metavar="REGION", help="Refine only this region's simplices.")
    ] = None,
    toward: Annotated[
        str | None, typer.Option(metavar="X,Y[,Z]", help="Grade simplices toward this point.")
    ] = None,
) -> None:
    """Refine a mesh, keeping its domain, regions, boundary groups and data."""
    if within is not None and toward is not None:
        raise ValueError("give --within or --toward, not both")
    check_mesh_path(output)
    check_outputs([output], [name])
    with working("refining"):
        coarse = load_mesh(name)
        if toward is not None:
            fine = coarse.graded(_point(toward, coarse.points.shape[1]), times)
        elif within is not None:
            fine = _refined_within(coarse, within, times)
        else:
            fine = coarse.refined(times)
        summary = f"{len(fine.volumes):,} cells from {len(coarse.volumes):,}"
        summary += f", h = {fine.h:.4g} from {coarse.h:.4g}"
    write_mesh(output, fine)
    print(f"Wrote {output}: {summary}")


def _point(text: str, dim: int) -> list[float]:
    try:
        point = [float(word) for word in text.split(",")]
    except ValueError:
        point = []
    if len(point) != dim:
        raise ValueError(f"--toward needs {dim} numbers with commas between them, not {text!r}")
    return point


def _refined_within(mesh: Mesh, region: str, times: int) -> Mesh:
    if region not in mesh.regions and region in mesh.boundaries:
        raise ValueError(f"{region!r} is a boundary group: the regions are {list(mesh.regions)}")
    if region not in mesh.regions:
        raise ValueError(f"there is no region {region!r}: the regions are {list(mesh.regions)}")
    growth = 2.0 ** (mesh.dim * min(times, 100))
    require_memory(
        _BYTES_PER_CELL * len(mesh.regions[region]) * growth,
        f"refining {region!r} {times} times",
        "refine fewer times",
    )
    for _ in range(times):
        mesh = mesh.refined_at(mesh.regions[region])
    return mesh
