"""Wavefront OBJ. meshio parses it, once indices are absolute and vertices have three numbers."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from meshio.obj import _obj

from ...mesh import MeshError
from ..contents import Contents, contents_of, groups_by_tag
from .cut_numbers import refuse_cut_face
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


def _names_in_force(text: str) -> Iterator[list[str]]:
    """Yield the object, the groups and the material that hold after each change to one of them."""
    names: dict[str, list[str]] = {}
    for key, rest in re.findall(r"\ng (\w+) *(.*)", text):
        own = rest.split() if key == "g" or not rest else [rest.strip()]
        if key == "o":
            names.pop("g", None)
        names[key] = [f"material_{name}" for name in own] if key == "usemtl" else own
        yield [name for own in names.values() for name in own]


def _refuse_cut_row(text: str) -> None:
    """Raise if the last line has no line end, and is not a whole statement that can end a file."""
    key, *words = text[text.rfind("\n") :].split() or [""]
    forms = {re.sub(r"-?\d+", "0", word) for word in words}
    is_short = len(words) < {"v": 3, "vn": 3, "vt": 1, "f": 3, "l": 2}.get(key, 0)
    if is_short or (key == "f" and len(forms) > 1):
        raise MeshError("its last line is incomplete: the file is cut short")
    if key in ("v", "vn", "vt") and "\nf " in text:
        faces, _, rest = text.rpartition("\nf ")
        indices = [int(word.partition("/")[0]) for word in rest.partition("\n")[0].split()]
        if rest.count("\nv ") > 2 and max(indices) <= faces.count("\nv "):
            raise MeshError("it ends among vertices that no face follows: the file is cut short")


def read(path: Path) -> Contents:
    text = "\n" + without_comments(read_text(path)).replace("\\\n", " ").replace("\t", " ")
    if "\n " in text:
        text = re.sub(r"\n +", "\n", text)
    if "\ncstype" in text:
        raise MeshError("free-form curves and surfaces are not supported")
    if re.search(r" -\d+(?:[ /\n]|\Z)", text) and re.search(r"\n[fl] [^-\n]*-", text):
        text = _with_absolute_indices(text)
    _refuse_cut_row(text)
    text = re.sub(r"\nl (.*)", _segments, text)
    text = re.sub(r"\nv[tn] .*", "", text)  # these belong to corners of faces, not to vertices
    text = re.sub(r"\n(g|o|usemtl)(?= |\n|\Z)", r"\ng \1", text)  # meshio counts only groups
    try:
        found = contents_of(_OBJ.read_buffer(io.StringIO(text)))
    except ValueError:  # some vertices have a weight or a colour
        text = re.sub(r"(\nv +\S+ +\S+ +\S+).*", r"\1", text)
        found = contents_of(_OBJ.read_buffer(io.StringIO(text)))
    if found.points.shape[1:] == (6,):
        found.point_data["color"] = found.points[:, 3:]
    found.points = found.points[:, :3] if found.points.ndim == 2 else np.empty((0, 3))
    found.cells = [(face_type(nodes.shape[1]), nodes) for _, nodes in found.cells]
    names = list(_names_in_force(text))
    for group, rows in groups_by_tag(found.cell_data.pop("obj:group_ids", np.empty(0, int))):
        found.groups += [(name, rows) for name in (names[group] if group >= 0 else ())]
    if re.search(r"\nf .*\Z", text[-2000:]):
        refuse_cut_face(path, found)
    return found
