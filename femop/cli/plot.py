"""femop plot: a picture of a mesh, or of a field stored with it."""

import enum
from pathlib import Path
from typing import Annotated

import typer

from ..plots import check_picture_path, plot_mesh
from . import options
from .files import load_mesh

Place = enum.StrEnum("Place", ["points", "cells"])


def plot(
    name: options.MeshName,
    output: options.Output,
    field: Annotated[
        str | None, typer.Option(metavar="NAME", help="Colour by this point or cell data.")
    ] = None,
    on: Annotated[
        Place | None, typer.Option(help="Which is meant, if both kinds of data have the name.")
    ] = None,
    region: options.Region = None,
) -> None:
    """Draw a mesh or a field as .png, .svg or .pdf. A solid is drawn by its surface."""
    check_picture_path(output)
    title = Path(name).name + (f", {region}" if region else "")
    plot_mesh(load_mesh(name, region), field, output, on=on, title=title)
