"""Gathers the commands."""

import importlib
from collections.abc import Sequence
from typing import Annotated

import typer

from .version import version as installed_version

_COMMANDS = ("study", "audit", "info", "refine", "apply", "plot")


def application(arguments: Sequence[str]) -> typer.Typer:
    """Return the command that `arguments` start with, which spares the others' imports, or all."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(_options)
    for name in [name for name in arguments[:1] if name in _COMMANDS] or _COMMANDS:
        app.command()(getattr(importlib.import_module(f".{name}", __package__), name))
    return app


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
