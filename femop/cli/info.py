"""femop info: what a mesh file holds, and what looks wrong in it."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import typer

from ..mesh import Mesh
from ..runtime.arrays import Array
from . import options
from .files import load_mesh
from .suspects import suspects
from .terminal import working


def info(
    name: options.MeshName,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Describe a mesh: cells, measure, sizes, quality, regions, fields and anything suspect."""
    with working("reading"):
        facts = describe(load_mesh(name))
    if as_json:
        print(json.dumps(facts, indent=2, allow_nan=False))
        return
    for heading, lines in _sections(facts):
        for row, line in enumerate(lines or ["none"]):
            print(f"{'' if row else heading:<12}{line}")


def describe(mesh: Mesh) -> dict[str, Any]:
    """Return the facts about a mesh as plain data."""
    return {
        "cells": {kind.name: len(cells) for kind, _, cells in mesh.groups},
        "dim": mesh.dim,
        "points": len(mesh.points),
        "bounds": np.c_[mesh.points.min(axis=0), mesh.points.max(axis=0)].tolist(),
        "measure": float(mesh.volumes.sum()),
        "h": mesh.h,
        "smallest_diameter": float(mesh.diameters.min()),
        "quality": {"worst": float(mesh.quality.min()), "median": float(np.median(mesh.quality))},
        "regions": {
            name: {"cells": len(cells), "measure": float(mesh.volumes[cells].sum())}
            for name, cells in mesh.regions.items()
        },
        "boundaries": {
            name: sum(len(nodes) for _, nodes in blocks) for name, blocks in mesh.boundaries.items()
        },
        "point_data": _fields(mesh.point_data),
        "cell_data": _fields(mesh.cell_data),
        "suspect": list(suspects(mesh)),
    }


def _fields(data: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    fields = {}
    for name, values in data.items():
        known = values[np.isfinite(values)] if values.dtype.kind in "biuf" else np.empty(0)
        fields[name] = {
            "type": values.dtype.name,
            "components": values[0].size,
            "range": [float(known.min()), float(known.max())] if known.size else None,
        }
    return fields


def _sections(facts: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    yield "cells", [f"{count:,} {kind}" for kind, count in facts["cells"].items()]
    yield "points", [f"{facts['points']:,} in {len(facts['bounds'])}D"]
    yield "bounds", [" x ".join(f"[{low:.9g}, {high:.9g}]" for low, high in facts["bounds"])]
    yield "measure", [f"{facts['measure']:.12g} ({('length', 'area', 'volume')[facts['dim'] - 1]})"]
    yield "h", [f"{facts['h']:.4g} (smallest cell {facts['smallest_diameter']:.4g})"]
    yield "quality", ["worst {worst:.3g}, median {median:.3g}".format(**facts["quality"])]
    regions = facts["regions"].items()
    yield (
        "regions",
        [f"{n!r}: {r['cells']:,} cells, measure {r['measure']:.6g}" for n, r in regions],
    )
    yield "boundaries", [f"{name!r}: {n:,} cells" for name, n in facts["boundaries"].items()]
    for kind in ("point", "cell"):
        yield f"{kind} data", [_field_line(*item) for item in facts[f"{kind}_data"].items()]
    yield "suspect", facts["suspect"]


def _field_line(name: str, field: dict[str, Any]) -> str:
    width = f"{field['components']} x " if field["components"] != 1 else ""
    span = ", from {:.6g} to {:.6g}".format(*field["range"]) if field["range"] else ""
    return f"{name!r}: {width}{field['type']}{span}"
