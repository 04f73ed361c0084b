"""Nastran bulk data.

meshio splits cards at fixed places, takes a shell's angle for a node and a coordinate system for
a tag. So cards are split here; its number syntax and node orders are used as they are.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from meshio.nastran._nastran import _convert_to_vtk_ordering, _nastran_string_to_float

from ...mesh import MeshError
from ..contents import Contents, numbered_groups
from .frames import axes_from
from .node_orders import UPRIGHTS_FIRST, reordered, type_with
from .records import node_labels
from .streams import text_with_includes

_INCLUDE = re.compile(r"\n[ \t]*(?i:include)[ \t]+('[^']+'|\S+).*")
# The family of each element, and how many of its fields can hold nodes.
_ELEMENTS = {
    name: shape
    for shape, names in {
        ("line", 2): "CBAR CBEAM CROD CTUBE CONROD",
        ("line", 3): "CBEAM3",
        ("triangle", 3): "CTRIA3 CTRIAR CTRAX3 CPLSTN3 CPLSTS3",
        ("triangle", 6): "CTRIA6 CTRAX6 CTRIAX CTRIAX6 CPLSTN6 CPLSTS6",
        ("quad", 4): "CQUAD4 CQUADR CSHEAR CQUADX4 CPLSTN4 CPLSTS4",
        ("quad", 8): "CQUAD8 CQUADX8 CPLSTN8 CPLSTS8",
        ("quad", 9): "CQUAD CQUAD9 CQUADX",
        ("tetra", 10): "CTETRA",
        ("pyramid", 13): "CPYRAM CPYRA",
        ("wedge", 15): "CPENTA",
        ("hexahedron", 20): "CHEXA",
    }.items()
    for name in names.split()
}
_OTHER_CELLS = re.compile("C(QUAD|QDX|TRI|TRA|I?HEX|TET|PENT|PYR|WEDGE|PLST|BEND)")


def _bulk_data(path: Path) -> str:
    text = re.sub(r"\$.*", "", whole := text_with_includes(path, _INCLUDE)).upper()
    begin = re.search(r"\n *BEGIN +BULK.*", text)
    text, *end = re.split(r"\n *ENDDATA", text[begin.end() if begin else 0 :], maxsplit=1)
    # Only a fragment meant for inclusion may lack the end; Gmsh writes the end alone.
    if not end and (begin or "Created by Gmsh" in whole[:100]):
        raise MeshError("it has no ENDDATA: the file is cut short")
    if re.search(r"\n *BEGIN +(SUPER|BULK)", text):
        raise MeshError("superelements and further BEGIN BULK sections are not supported")
    return text


def _cards(text: str) -> Iterator[list[str]]:
    """Yield each card as its name and fields, from free, small or large format."""
    card: list[str] = []
    for line in text.split("\n"):
        if not line or line.isspace() or line.startswith(("#", "//")):
            continue
        if "," in line:
            head, *fields = (field.strip() for field in line.split(","))
            count = 4 if "*" in head else 8
            if fields[-1].startswith(("+", "*")) and "." not in fields[-1]:
                fields.pop()
            if len(fields) <= count + 1 and not "".join(fields[count:]).isdigit():
                fields = (fields + [""] * count)[:count]
        else:
            line = line.expandtabs(8)
            head = line[:8].strip()
            width = 16 if "*" in head else 8
            fields = [line[i : i + width].strip() for i in range(8, 72, width)]
        if card and (not head or head[0] in "+*"):
            card += fields
        else:
            if card:
                yield card
            card = [head.rstrip("*_ "), *fields]
    if card:
        yield card


def _reals(fields: list[str]) -> list[float]:
    return [_nastran_string_to_float(field.replace("D", "E")) if field else 0.0 for field in fields]


def _in_basic_system(
    points: np.ndarray, system: int, systems: dict[int, list[str]], depth: int = 0
) -> np.ndarray:
    if system == 0:
        return points
    if system not in systems or depth > len(systems):
        raise MeshError(f"coordinate system {system} is not defined by a CORD2 card")
    card = systems[system]
    radius, first, second = points[:, 0], np.radians(points[:, 1]), np.radians(points[:, 2])
    if card[0] == "CORD2C":
        points = np.column_stack([radius * np.cos(first), radius * np.sin(first), points[:, 2]])
    elif card[0] == "CORD2S":
        ring = radius * np.sin(first)
        points = np.column_stack(
            [ring * np.cos(second), ring * np.sin(second), radius * np.cos(first)]
        )
    anchors = np.reshape(_reals(card[3:12]), (3, 3))
    origin, on_z, in_xz = _in_basic_system(anchors, int(card[2] or 0), systems, depth + 1)
    return origin + points @ axes_from(on_z - origin, in_xz - origin)


def _element(card: list[str]) -> tuple[str, list[int]]:
    family, most = _ELEMENTS[card[0]]
    fields = card[2:4] if card[0] == "CONROD" else card[3 : 3 + most]
    nodes = [int(field) for field in fields if field and field != "0"]
    if card[0] == "CTRIAX6":
        nodes = _convert_to_vtk_ordering(nodes, card[0]) if len(nodes) == 6 else nodes
    return type_with(family, len(nodes), card[0]), nodes


def read(path: Path) -> Contents:
    labels, frames, coordinates, elements, properties = [], [], [], [], []
    systems, default_frame = {}, 0
    for card in _cards(_bulk_data(path)):
        if card[0] == "GRID":
            labels.append(int(card[1]))
            frames.append(int(card[2] or -1))
            coordinates.append(_reals(card[3:6]))
        elif card[0] in _ELEMENTS:
            elements.append(_element(card))
            properties.append(0 if card[0] == "CONROD" else int(card[2] or 0))
        elif card[0] in ("CORD2R", "CORD2C", "CORD2S"):
            systems[int(card[1])] = card
        elif card[0] == "GRDSET":
            default_frame = int(card[2] or 0)
        elif card[0].startswith("="):
            raise MeshError("replication cards are not supported: export the deck in full")
        elif _OTHER_CELLS.match(card[0]):
            raise MeshError(f"{card[0]} elements are not supported")
    points = np.array(coordinates).reshape(len(labels), 3)
    for frame, rows in numbered_groups(np.array(frames, dtype=np.int64)):
        points[rows] = _in_basic_system(
            points[rows], default_frame if frame == -1 else int(frame), systems
        )
    nodes = node_labels(np.array(labels), points)
    cells = [
        (name, reordered(name, nodes.rows(np.array([row for _, row in run])), UPRIGHTS_FIRST))
        for name, run in itertools.groupby(elements, lambda element: element[0])
    ]
    return Contents(points, cells, groups=numbered_groups(np.array(properties, dtype=np.int64)))
