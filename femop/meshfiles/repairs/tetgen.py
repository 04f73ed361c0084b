"""TetGen and Triangle. meshio lacks 2D nodes, curved cells, real attributes and comments."""

from pathlib import Path

import numpy as np

from ...mesh import MeshError, cell_type
from ..contents import Block, Contents, numbered_groups
from .cut_numbers import refuse_cut_number
from .node_orders import reordered, type_with
from .records import Labels, node_labels
from .streams import parse_numbers, read_text, without_comments

_ORDERS = {"triangle": "12 20 01", "tetra": "23 03 01 12 13 20"}
_FACETS = {"triangle": (".edge", "line"), "tetra": (".face", "triangle")}


def _partner(path: Path, suffix: str) -> Path:
    for other in (path.with_suffix(suffix), path.with_suffix(suffix.upper())):
        if other.is_file():
            return other
    raise MeshError(f"it needs the file {path.with_suffix(suffix)}, which is missing")


def _table(path: Path) -> tuple[list[int], np.ndarray]:
    header, _, rows = without_comments(read_text(path)).strip().partition("\n")
    counts = [*map(int, header.split()), 0, 0, 0][:4]
    numbers = parse_numbers(rows)
    if len(numbers) != counts[0] * (1 + sum(counts[1:])) or not len(numbers):
        raise MeshError(f"{path.name} does not hold the {counts[0]} rows that it declares")
    return counts, numbers.reshape(counts[0], -1)


def _marked_facets(
    path: Path, suffix: str, name: str, labels: Labels
) -> list[tuple[str | int, Block]]:
    """Return the groups in the optional file of faces or edges, if its header declares markers."""
    if not (path := path.with_suffix(suffix)).is_file():
        return []
    header, _, rows = without_comments(read_text(path)).strip().partition("\n")
    count, has_markers = [*map(int, header.split()), 0, 0][:2]
    if not count or not has_markers:
        return []
    numbers, width = parse_numbers(rows, np.int64), cell_type(name).nodes
    if len(numbers) % count or len(numbers) < count * (width + 2):
        raise MeshError(f"{path.name} does not hold the {count} rows that it declares")
    table = numbers.reshape(count, -1)
    nodes = labels.rows(table[:, 1 : 1 + width])
    return [(tag, (name, nodes[own])) for tag, own in numbered_groups(table[:, 1 + width])]


def read(path: Path) -> Contents:
    node_file, element_file = _partner(path, ".node"), _partner(path, ".ele")
    (_, dim, attributes, _), table = _table(node_file)
    (_, width, *_), elements = _table(element_file)
    points = table[:, 1 : 1 + dim]
    name = type_with(2 if width in (3, 6) else 3, width, "TetGen")
    labels = node_labels(table[:, 0], points)
    nodes = labels.rows(elements[:, 1 : 1 + width])
    found = Contents(points, [(name, reordered(name, nodes, _ORDERS))])
    for i, column in enumerate(table[:, 1 + dim :].T):
        found.point_data[f"attribute_{i + 1}" if i < attributes else "marker"] = column
    for i, column in enumerate(elements[:, 1 + width :].T):
        found.cell_data[f"attribute_{i + 1}"] = column
        if i == 0 and (column == column.round()).all():
            found.groups = numbered_groups(column.astype(np.int64))
    refuse_cut_number(node_file, found)
    refuse_cut_number(element_file, found)
    if name in _FACETS:
        found.sides = _marked_facets(element_file, *_FACETS[name], labels)
    return found
