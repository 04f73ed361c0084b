"""femop apply: an operator applied to fields stored in a mesh file."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import typer

from ..fields import reconstruct
from ..integrals import integrate
from ..kernels import Kernel
from ..mesh import Mesh
from ..meshfiles import check_mesh_path, write_mesh
from ..neural import as_operator
from ..partitions import Partition, partition
from ..plots import check_picture_path, plot_mesh
from ..runtime.arrays import Array, as_numbers
from . import options
from .files import check_outputs, load_mesh
from .models import PythonFiles, chosen_model
from .terminal import working


def apply(
    name: options.MeshName,
    fields: Annotated[
        list[str],
        typer.Option(
            "--input",
            metavar="FIELD",
            help="Point or cell data to use as input. Repeat it for more channels.",
        ),
    ],
    output: options.Output,
    model: options.Model = None,
    kernel: options.KernelName = None,
    result: Annotated[str, typer.Option("--name", help="The name of the new field.")] = "output",
    at: Annotated[
        str | None,
        typer.Option(metavar="MESH", help="Evaluate at the nodes of this mesh, and write that."),
    ] = None,
    region: options.Region = None,
    reconstruction: options.Reconstruction = None,
    normalize: Annotated[
        bool, typer.Option("--normalize", help="Divide by the kernel's integral: a weighted mean.")
    ] = False,
    tol: Annotated[float, typer.Option(help="Relative error of each sum; 0 is exact.")] = 0.0,
    plot: options.PlotPath = None,
) -> None:
    """Apply a kernel or a model to stored fields, and write the mesh with the result added."""
    if model is None and kernel is None:
        raise ValueError("give the operator to apply, as --kernel NAME or --model FILE.py:NAME")
    if normalize and kernel is None:
        raise ValueError("--normalize goes with --kernel")
    check_mesh_path(output)
    if plot:
        check_picture_path(plot)
    files = PythonFiles()
    with working("applying"):
        mesh = load_mesh(name, region)
        target = mesh if at is None else load_mesh(at)
        operator, title = chosen_model(model, kernel, mesh, files)
        check_outputs([output, plot], [name, at, *files.paths])
        if result in target.point_data or result in target.cell_data:
            raise ValueError(f"the mesh already has a field {result!r}: choose another with --name")
        samples, part = _samples(mesh, fields)
        on = "points" if at is not None or part.rule == "vertex" else "cells"
        if normalize:
            samples = np.column_stack([samples, np.ones(len(samples))])
        field = as_operator(operator)(samples, part, tol, reconstruction=reconstruction)
        values = field(part.tags if at is None else target.points)
        unresolved = kernel is not None and not normalize and _is_unresolved(operator, part)
    if normalize:  # NaN where no tag is within the kernel's reach
        values = values[:, :-1] / values[:, -1:]
    values = values[:, 0] if values.shape[1] == 1 else values
    write_mesh(
        output, target, **{"point_data" if on == "points" else "cell_data": {result: values}}
    )
    print(f"Wrote {output}: {title} gave the field {result!r} on {len(values):,} {on}")
    if unresolved:
        print("The kernel is narrower than the cells, so this sum is far from its integral.")
    if plot:
        plot_mesh(target, values, plot, on=on, title=f"{result}, from {title}")


def _is_unresolved(kernel: Kernel, part: Partition) -> bool:
    """Whether a typical tag gets most of its sum from itself."""
    rows = slice(None, None, len(part.tags) // 16 + 1)
    at = part.tags[rows]
    own = kernel(at, at).diagonal() * part.weights[rows]
    if not np.isfinite(own).all():  # a singular kernel has its near cells integrated
        return False
    return bool(np.median(own / integrate(kernel, np.ones(len(part.tags)), part, at)) > 0.5)


def _samples(mesh: Mesh, fields: Sequence[str]) -> tuple[Array, Partition]:
    """Return the fields as channels at the nodes, or at the centroids if any is cell data."""
    for field in fields:
        if field not in mesh.point_data and field not in mesh.cell_data:
            raise ValueError(
                f"there is no field {field!r}: the point data are {list(mesh.point_data)} "
                f"and the cell data {list(mesh.cell_data)}"
            )
    at_nodes = all(field in mesh.point_data for field in fields)
    part = partition(mesh, "vertex" if at_nodes else "centroid")
    columns = []
    for field in fields:
        nodal = field in mesh.point_data
        rows = as_numbers((mesh.point_data if nodal else mesh.cell_data)[field], f"field {field!r}")
        rows = rows.reshape(len(rows), -1).astype(np.result_type(rows, float))
        columns.append(reconstruct(rows, mesh)(part.tags) if nodal and not at_nodes else rows)
    return np.hstack(columns), part
