"""femop audit: whether a model is discretization invariant."""

from pathlib import Path
from typing import Annotated

import typer

from .. import audits
from ..plots import check_picture_path
from . import options
from .cluster import Scheduler, connected
from .files import check_outputs, load_mesh
from .models import PythonFiles, chosen_model
from .terminal import working

# 1 and 2 are for errors and for mistakes in the arguments.
_STATUS = {"invariant": 0, "mesh-dependent": 3, "diverges": 4, "inconclusive": 5}


def audit(
    name: options.MeshName,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:NAME",
            help="A NeuralOperator, a kernel, or a function of (tags, weights, values, queries).",
        ),
    ] = None,
    kernel: options.KernelName = None,
    inputs: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="A function of points, or a list of them."),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="MESH", help="Query the output on another domain.")
    ] = None,
    region: options.Region = None,
    max_cells: Annotated[
        int | None,
        typer.Option(
            help="The most points that the model is given at once; by default up to 32768."
        ),
    ] = None,
    tolerance: Annotated[
        float, typer.Option(help="The coarsest resolution at which a model may pass.")
    ] = audits.DEFAULT_TOLERANCE,
    seed: Annotated[int, typer.Option(min=0, help="Seeds all that is random.")] = 0,
    json: Annotated[Path | None, typer.Option(help="Write the results as JSON.")] = None,
    plot: options.PlotPath = None,
    scheduler: Scheduler = None,
) -> None:
    """Test whether a model tends to one limit, whatever the density of its points.

    The exit status is 0 for invariant, 3 for mesh-dependent, 4 for diverges and 5 for inconclusive.
    """
    if model is None and kernel is None:
        raise ValueError("give the model to audit, as --model FILE.py:NAME or --kernel NAME")
    if plot:
        check_picture_path(plot)
    files = PythonFiles()
    with working("reading") as announce, connected(scheduler) as executor:
        mesh = load_mesh(name, region)
        subject, title = chosen_model(model, kernel, mesh, files)
        functions = None if inputs is None else files.fetch(inputs)
        check_outputs([json, plot], [name, at, *files.paths])
        result = audits.audit(
            subject,
            mesh,
            functions,
            at=None if at is None else load_mesh(at),
            max_cells=max_cells,
            tolerance=tolerance,
            seed=seed,
            progress=announce,
            executor=executor,
        )
    title = f"{title} on {Path(name).name}"
    print(f"Audit of {title}\n{result}")
    if json:
        result.to_json(json)
    if plot:
        result.plot(plot, title=title)
    raise typer.Exit(_STATUS[result.verdict])
