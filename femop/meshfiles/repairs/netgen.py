"""Netgen. meshio parses the sections that it knows; it stops at others, and merges names."""

import gzip
import io
import re
from pathlib import Path

import numpy as np
from meshio.netgen import _netgen

from ...mesh import MeshError, cell_type
from ..contents import Contents, contents_of, groups_by_tag
from .isolation import private_copy
from .node_orders import best_fitting
from .streams import CUT_SHORT, read_text

_NETGEN = private_copy(_netgen)
_TABLES = ("points", "pointelements", "edgesegments", "surfaceelements", "volumeelements")
# meshio exchanges the top and the upright edges.
_HEXAHEDRON20 = [*range(12), *range(16, 20), *range(12, 16)]


def _table(keyword: str, body: str) -> str:
    """Return a section whose count is right, with one row to a line."""
    count, _, rows = body.strip().partition("\n")
    lines = re.sub(r"\n\s*\n", "\n", rows).count("\n") + bool(rows)
    if keyword.startswith("edgesegments") and lines == 2 * int(count):
        rows = "\n".join([row for row in rows.splitlines() if row.strip()][::2])
    elif lines != int(count):
        raise MeshError(f"the section {keyword} does not hold the {count} rows that it declares")
    keyword = "edgesegments" if keyword.startswith("edgesegments") else keyword
    return f"{keyword}\n{count}\n{rows}\n"


def read(path: Path) -> Contents:
    if path.suffix.lower() == ".gz":
        with gzip.open(path, "rt", encoding="utf-8-sig", errors="backslashreplace") as file:
            text = file.read()
    else:
        text = read_text(path)
    text, end, _ = re.sub(r"\n(?:#| *surf1).*", "", "\n" + text).partition("\nendmesh")
    _, *parts = re.split(r"\n([a-z]\w+) *(?=\n)", text.replace("\t", " ") + "\n")
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    if "mesh3d" not in sections:
        raise MeshError("it does not start with mesh3d, as a Netgen file does")
    if not end:
        raise MeshError(CUT_SHORT)
    dim = int(sections.get("dimension", 3))
    tables = [_table(key, body) for key, body in sections.items() if key.startswith(_TABLES)]
    found = contents_of(
        _NETGEN.read_buffer(io.StringIO(f"mesh3d\ndimension\n{dim}\n" + "".join(tables)))
    )
    names = {
        (dim - codim, int(number)): name.strip()
        for key, codim in _netgen.netgen_codims.items()
        for number, name in re.findall(r"\n *(\d+) +(\S.*)", sections.get(key, ""))
    }
    tags, start = found.cell_data.pop("netgen:index", np.empty(0, int)), 0
    for i, (name, nodes) in enumerate(found.cells):
        cell_dim = cell_type(name).dim
        for tag, rows in groups_by_tag(tags[start : start + len(nodes)]):
            if tag:
                found.groups.append((names.get((cell_dim, tag), tag), start + rows))
        start += len(nodes)
        if name == "hexahedron20":
            found.cells[i] = name, best_fitting(name, found.points, nodes[:, _HEXAHEDRON20], nodes)
    return found
