"""Wavefront OBJ. meshio parses it, once indices are absolute and vertices have three numbers."""

import io
import itertools
import re
from pathlib import Path

import numpy as np
from meshio.obj import _obj

from ...mesh import MeshError
from ..contents import Contents, contents_of, groups_by_tag
from .isolation import private_copy
from .records import face_type
from .streams import read_text, without_comments

_OBJ = private_copy(_obj)


def _with_absolute_indices(text: str) -> str:
    """A negative index counts back from the last vertex so far."""
    lines, count = text.split("\n"), 0
    for i, line in enumerate(lines):
        key, *words = line.split() or [""]
        count += key == "v"
        if key in ("f", "l"):
            indices = (int(word.partition("/")[0]) for word in words)
            lines[i] = " ".join([key, *(str(n + count + 1 if n < 0 else n) for n in indices)])
    return "\n".join(lines)


def _segments(polyline: re.Match[str]) -> str:
    """meshio skips polylines, and reads a face of two nodes as a polygon."""
    return "".join(f"\nf {a} {b}" for a, b in itertools.pairwise(polyline[1].split()))


def read(path: Path) -> Contents:
    text = "\n" + without_comments(read_text(path)).replace("\\\n", " ").replace("\t", " ")
    if "\n " in text:
        text = re.sub(r"\n +", "\n", text)
    if "\ncstype" in text:
        raise MeshError("free-form curves and surfaces are not supported")
    if re.search(r" -\d+(?:[ /\n]|\Z)", text) and re.search(r"\n[fl] [^-\n]*-", text):
        text = _with_absolute_indices(text)
    if re.search(r"\nf +\S+ +\S+ *(?:\n|\Z)", text[-200:]):
        raise MeshError("a face has only two corners: the file is cut short")
    text = re.sub(r"\nl (.*)", _segments, text)
    text = re.sub(r"\nv[tn] .*", "", text)  # these belong to corners of faces, not to vertices
    text = text.replace("\no ", "\ng ")
    try:
        found = contents_of(_OBJ.read_buffer(io.StringIO(text)))
    except ValueError:  # some vertices have a weight or a colour
        text = re.sub(r"(\nv +\S+ +\S+ +\S+).*", r"\1", text)
        found = contents_of(_OBJ.read_buffer(io.StringIO(text)))
    found.points = found.points[:, :3] if found.points.ndim == 2 else np.empty((0, 3))
    found.cells = [(face_type(nodes.shape[1]), nodes) for _, nodes in found.cells]
    names = re.findall(r"\ng(?: (.*)|(?=\n))", text)
    for group, rows in groups_by_tag(found.cell_data.pop("obj:group_ids", np.empty(0, int))):
        if group >= 0 and names[group].strip():
            found.groups.append((names[group].strip(), rows))
    return found
