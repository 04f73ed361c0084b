"""femop study: a refinement study of an operator on a mesh."""

import enum
from pathlib import Path
from typing import Annotated

import typer

from ..mesh import Mesh
from ..neural import affordable_tags, as_operator, random_operator
from ..partitions import partition
from ..plots import check_picture_path, plot_study
from ..runtime.arrays import as_positive
from ..studies import refinement_study
from . import options
from .cluster import Scheduler, connected
from .files import check_outputs, load_mesh
from .models import PythonFiles, chosen_model
from .terminal import working

# Levels are added while the finest has at most this many tags, which takes a few seconds.
_TAG_BUDGET = 60_000
_MOST_LEVELS = 5

Tags = enum.StrEnum("Tags", ["centroid", "vertex", "corner", "random", "nested"])
Sampling = enum.StrEnum("Sampling", ["raw", "finite", "averages"])


def study(
    meshes: Annotated[
        list[str],
        typer.Argument(
            metavar="MESH",
            help="A mesh file, or a sample such as lshape or fichera, to refine uniformly; "
            "or several meshes of one domain, to use as they are.",
        ),
    ],
    model: options.Model = None,
    kernel: options.KernelName = None,
    inputs: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="A function of points, or a list of them."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="The exact output, as reference(a, points)."),
    ] = None,
    levels: Annotated[
        int | None, typer.Option(min=2, help="How many meshes. By default the size decides.")
    ] = None,
    tags: Annotated[Tags, typer.Option(help="Where each cell is sampled.")] = Tags.centroid,
    degree: Annotated[
        int | None, typer.Option(min=0, help="Use Gauss tags of this degree.")
    ] = None,
    sampling: Annotated[
        Sampling,
        typer.Option(help="Give the operator functions, samples at the tags, or cell means."),
    ] = Sampling.raw,
    reconstruction: options.Reconstruction = None,
    norm: Annotated[str, typer.Option(help="sup, l2, h1, or lP or w1,P for any power P.")] = "sup",
    error: Annotated[
        float | None, typer.Option(help="Also print the cells that this error needs.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="MESH", help="Measure the output on another domain.")
    ] = None,
    region: options.Region = None,
    tol: Annotated[
        float | None,
        typer.Option(
            help="Relative error of each sum; 0 is exact. By default, well under the error."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds all that is random.")] = 0,
    json: Annotated[Path | None, typer.Option(help="Write the results as JSON.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the table as CSV.")] = None,
    plot: options.PlotPath = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure how an operator's error falls as its mesh is refined.

    With no options, this studies a random three-layer operator on three smooth inputs.
    """
    if plot:
        check_picture_path(plot)
    if error is not None:
        as_positive(error, "--error")
    files = PythonFiles()
    with working("reading") as announce, connected(scheduler) as executor:
        given = [load_mesh(name, region) for name in meshes]
        given.sort(key=lambda mesh: -mesh.h)
        operator, title = chosen_model(model, kernel, given[0], files) or (
            random_operator(given[0], seed=seed),
            "a random three-layer operator",
        )
        functions, exact = (
            None if each is None else files.fetch(each) for each in (inputs, reference)
        )
        check_outputs([json, csv, plot], [*meshes, at, *files.paths])
        if levels is None and len(given) == 1:
            # The reference needs several times the tags of the finest level.
            budget = min(_TAG_BUDGET, affordable_tags(as_operator(operator), given[0]) / 3)
            count = len(partition(given[0], tags, degree=degree).tags)
            levels = affordable_levels(given[0], count, budget)
        result = refinement_study(
            operator,
            functions,
            given[0] if len(given) == 1 else given,
            levels,
            tags.value,
            sampling.value,
            None if at is None else load_mesh(at),
            exact,
            degree=degree,
            norm=norm,
            tol=tol,
            reconstruction=reconstruction,
            seed=seed,
            progress=announce,
            executor=executor,
        )
    subject = f"{title} on {Path(meshes[0]).name if len(meshes) == 1 else f'{len(meshes)} meshes'}"
    print(f"Study of {subject}: {result.rule}, {result.sampling} sampling, {result.norm} norm")
    print(result)
    if json:
        result.to_json(json)
    if csv:
        result.to_csv(csv)
    if plot:
        plot_study(result, plot, title=subject)
    if error is not None:
        print(f"An error of {error:g} needs about {result.cells_for(error):,} cells.")


def affordable_levels(mesh: Mesh, tags: int, budget: float = _TAG_BUDGET) -> int:
    """Return the levels that fit the budget: three if at all near it, and never fewer than two."""
    growth = 2**mesh.dim
    fitting = sum(tags * growth**level <= budget for level in range(_MOST_LEVELS))
    return max(fitting, 3 if tags * growth**2 <= 2 * budget else 2)
