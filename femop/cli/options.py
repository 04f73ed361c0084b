"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

MeshName = Annotated[
    str, typer.Argument(metavar="MESH", help="A mesh file, or a sample such as lshape or fichera.")
]
Region = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use only this region or boundary group.")
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.py:NAME",
        help="An operator or a kernel in a Python file, or FILE.safetensors.",
    ),
]
KernelName = Annotated[
    str | None,
    typer.Option(
        "--kernel",
        metavar="NAME[:KEY=VALUE,...]",
        help="One kernel of the catalogue, such as gaussian or matern:length=0.3,order=1.5.",
    ),
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
PlotPath = Annotated[Path | None, typer.Option("--plot", help="Draw a .png, .svg or .pdf file.")]
Reconstruction = Annotated[
    str | None,
    typer.Option(
        metavar="METHOD", help="How samples become a field: nodal, mean, linear or shepard."
    ),
]
