"""Gathers the commands."""

from typing import Annotated

import typer

from .apply import apply
from .audit import audit
from .info import info
from .plot import plot
from .refine import refine
from .study import study
from .version import version as installed_version

app = typer.Typer(add_completion=False, rich_markup_mode=None)
for command in (study, audit, info, refine, apply, plot):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Kernel integrals and neural operators on unstructured meshes.

    Try: femop study lshape --plot study.png
    """
    if version:
        print(f"femop {installed_version()}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
