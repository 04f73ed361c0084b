"""Abaqus input decks. meshio parses each table; parts, instances and sets are resolved here."""

import collections
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from meshio.abaqus import _abaqus

from ...mesh import CELL_TYPES, MeshError, cell_type
from ..contents import Block, Contents, in_space, joined
from .abaqus_surfaces import add_surface
from .frames import axes_from
from .isolation import private_copy
from .node_orders import best_fitting, standard_or_meshio, type_with
from .records import Labels, node_labels
from .streams import companion, parse_numbers, read_text, text_with_includes

_ABAQUS = private_copy(_abaqus, abaqus_to_meshio_type={name: name for name in CELL_TYPES})
_INCLUDE = re.compile(r"\n[ \t]*\* *(?i:include\s*,\s*input\s*=)([^,\n]+).*")
_CUT_KEYWORD = re.compile(
    r"(?i)\n\*(?:E|EL|ELE|ELEM|ELEMEN?|N|NOD?|(?:ELEMENT|NODE) *(?:,(?!.*INPUT).*)?)?\s*\Z"
)
# Element families by dimension; the group is the number of nodes.
_FAMILIES = (
    (1, r"(?:T[23]D|R2D|RB[23]D|DCC?1D|AC1D)(\d)"),
    (
        2,
        r"(?:CPS|CPEG?|[CM]G?AX|DCC?AX|ACAX|DCC?2D|AC2D|COH2D|COHAX|M3D|R3D|SFM3D|F3D|DS|STRI|S)(\d)",
    ),
    (3, r"(?:(?:D?CC?|AC|COH|EM?C|FC|Q|QEC)3D|SC|CSS)(\d+)"),
)
_BEAMS = r"(?:(?:B|PIPE)[23]|D?SAX|FRAME[23])(\w)"
_WITHOUT_EXTENT = "MASS|SPRING|DASHPOT|CONN|ROTARYI|DCOUP|GAP|HEATCAP|JOINT|ITS"
_GENERATORS = ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY")
_ORDERS = {
    "hexahedron": "01 12 23 30 45 56 67 74 04 15 26 37 01234567 0123 4567 0154 1265 3267 0374"
}
_SHELLS = re.compile(r"S(?:\d|TRI|FM)|[MRF]3D|DS\d")


class _Card(NamedTuple):
    keyword: str
    options: dict[str, str]
    table: str

    def rows(self) -> list[list[str]]:
        rows = ([w.strip().strip('"') for w in line.split(",")] for line in self.table.splitlines())
        return [[word for word in row if word] for row in rows if any(row)]


def _cards(path: Path) -> Iterator[_Card]:
    text = re.sub(r"\n[ \t]*\*\*.*", "", text_with_includes(path, _INCLUDE))
    if _CUT_KEYWORD.search(text[-300:]):
        raise MeshError("it ends at a keyword whose table is missing: the file is cut short")
    for card in re.split(r"\n[ \t]*\*", text)[1:]:
        line, _, table = card.partition("\n")
        while line.rstrip().endswith(",") and "=" in table[: table.find("\n")]:
            more, _, table = table.partition("\n")
            line += more
        keyword, *words = line.split(",")
        pairs = (word.partition("=") for word in words)
        options = {key.strip().upper(): value.strip().strip('"') for key, _, value in pairs}
        keyword = keyword.replace(" ", "").strip().upper()
        if keyword in ("NODE", "ELEMENT") and "INPUT" in options:
            table = re.sub(r"\*\*.*", "", read_text(companion(path, options["INPUT"])))
        if keyword in _GENERATORS and table.strip():
            raise MeshError(f"*{keyword} is not supported: export the nodes and elements in full")
        yield _Card(keyword, options, table)


def _nodes(card: _Card) -> tuple[np.ndarray, np.ndarray]:
    if card.options.get("SYSTEM", "R").upper() != "R":
        raise MeshError("*NODE in cylindrical or spherical coordinates is not supported")
    try:
        points, labels, _ = _ABAQUS._read_nodes(io.StringIO(card.table))
        if len(labels) == len(points):
            return np.fromiter(labels, np.int64), in_space(points[:, :3])
    except ValueError:
        pass
    # Rows with blank or omitted coordinates, Fortran exponents, or repeated labels.
    lines = card.table.upper().replace("D", "E").splitlines()
    rows = [[*line.split(","), "", "", ""][:4] for line in lines if line.strip()]
    table = np.array([[float(word.strip() or 0) for word in row] for row in rows])
    return table[:, 0].astype(np.int64), table[:, 1:]


def _frame(table: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the origin and axes of *SYSTEM: a point, one on the x axis, one in the xy plane."""
    numbers = parse_numbers(table.replace(",", " "))
    origin, on_x, in_plane = np.pad(numbers, (0, 9 - len(numbers))).reshape(3, 3)
    if len(numbers) <= 3:
        return origin, np.eye(3)
    z = np.cross(on_x - origin, in_plane - origin) if len(numbers) > 6 else np.eye(3)[2]
    return origin, axes_from(z, on_x - origin)


def _all_nodes(cards: list[_Card]) -> tuple[np.ndarray, np.ndarray]:
    labels, points, frame = [np.empty(0, np.int64)], [np.empty((0, 3))], None
    for card in cards:
        if card.keyword == "SYSTEM":
            frame = _frame(card.table)
        elif card.keyword == "NODE" and card.table.strip():
            numbers, local = _nodes(card)
            labels.append(numbers)
            points.append(local if frame is None else frame[0] + local @ frame[1])
    return np.concatenate(labels), np.concatenate(points)


def _cell_type(element: str, table: str) -> tuple[str, int | None]:
    """Return the type of the rows, and how many of their nodes make the cell."""
    listed = len(re.findall(r"\d+", table.lstrip()[:200].partition("\n")[0])) - 1
    if beam := re.match(_BEAMS, element):
        if beam[1] == "2" or (element, listed) == ("B33H", 3):  # meshio's name for line3
            return "quad" if listed == 4 else "line3", 3
        return "line3" if listed == 3 else "line", 2  # one more node orients the beam
    for dim, pattern in _FAMILIES:
        if found := re.match(pattern, element):
            return type_with(dim, int(found[1]), element), None
    raise MeshError(f"{element} elements are not supported")


def _elements(card: _Card, rows: dict[int, int], points: np.ndarray) -> tuple[np.ndarray, Block]:
    name, width = _cell_type(card.options["TYPE"].upper(), card.table)
    try:
        _, nodes, labels, _, _ = _ABAQUS._read_cells(io.StringIO(card.table), {"TYPE": name}, rows)
    except KeyError as label:
        raise MeshError(f"it refers to node {label.args[0]}, which it does not define") from None
    if len(labels) != len(nodes):
        raise MeshError("two elements have the same number")
    if width:
        name, nodes = type_with(1, width, name), nodes[:, :width]
    if name == "line3":  # Abaqus lists the middle node second
        nodes = best_fitting(name, points, nodes[:, [0, 2, 1]], nodes)
    return np.fromiter(labels, np.int64), standard_or_meshio((name, nodes), points, _ORDERS)


def _placed(points: np.ndarray, placement: str) -> np.ndarray:
    """Apply an instance's translation, and then its rotation about an axis."""
    rows = [parse_numbers(row.replace(",", " ")) for row in placement.splitlines() if row.strip()]
    for row in rows:
        if len(row) <= 3:
            points = points + np.pad(row, (0, 3 - len(row)))
            continue
        axis = (row[3:6] - row[:3]) / np.linalg.norm(row[3:6] - row[:3])
        arm, angle = points - row[:3], np.radians(row[6])
        along = np.outer(arm @ axis, axis)
        points = (
            row[:3] + along + np.cos(angle) * (arm - along) + np.sin(angle) * np.cross(axis, arm)
        )
    return points


class _Scope:
    """The nodes, elements and sets of one instance, or of the deck outside all instances."""

    def __init__(self, cards: list[_Card], placement: str, first_cell: int) -> None:
        self.cards, self.first_cell = cards, first_cell
        self.sets: dict[str, tuple[str, list[np.ndarray]]] = {}
        labels, points = _all_nodes(cards)
        node_labels(labels, points)
        rows = dict(zip(labels.tolist(), range(len(labels)), strict=True))
        self.contents = Contents(_placed(points, placement), [])
        numbers, start = [np.empty(0, np.int64)], first_cell
        for card in cards:
            if card.keyword != "ELEMENT" or not card.table.strip():
                continue
            cells = np.empty(0, np.int64)
            if not re.match(_WITHOUT_EXTENT, card.options["TYPE"].upper()):
                labels, block = _elements(card, rows, points)
                self.contents.cells.append(block)
                numbers.append(labels)
                cells, start = start + np.arange(len(labels)), start + len(labels)
            if "ELSET" in card.options:
                self.add(card.options["ELSET"], [cells])
        self.elements = Labels(np.concatenate(numbers), "element")

    def add(self, name: str, parts: list[np.ndarray]) -> None:
        self.sets.setdefault(name.upper(), (name, [np.empty(0, np.int64)]))[1].extend(parts)

    def members(self, name: str) -> np.ndarray:
        cells = np.sort(np.concatenate(self.sets[name.upper()][1]), kind="stable")
        return cells[np.diff(cells, prepend=-1) > 0]

    def numbered(self, labels: np.ndarray) -> np.ndarray:
        rows = self.elements.find(labels)  # masses and springs have numbers too
        return self.first_cell + rows[rows >= 0]

    def named(self, word: str, instances: dict[str, "_Scope"]) -> np.ndarray:
        if word.isdigit():
            return self.numbered(np.array([int(word)]))
        if word.upper() in self.sets:
            return self.members(word)
        instance, _, rest = word.partition(".")
        if instance.upper() not in instances:
            raise MeshError(f"it refers to the element set {word!r}, which it does not define")
        return instances[instance.upper()].named(rest, {})

    def read_sets(self, instances: dict[str, "_Scope"]) -> None:
        for card in (card for card in self.cards if card.keyword == "ELSET"):
            scope = instances.get(card.options.get("INSTANCE", "").upper(), self)
            if "GENERATE" in card.options:
                parts = [scope.generated(*map(int, row)) for row in card.rows()]
            elif not re.search(r"[^\d\s,]", card.table):
                parts = [scope.numbered(parse_numbers(card.table.replace(",", " "), np.int64))]
            else:
                parts = [scope.named(word, instances) for row in card.rows() for word in row]
            self.add(card.options["ELSET"], parts)

    def generated(self, first: int, last: int, step: int = 1) -> np.ndarray:
        labels = self.elements.labels
        if last - first < len(labels):
            return self.numbered(np.arange(first, last + 1, step))
        return self.numbered(
            labels[(labels >= first) & (labels <= last) & ((labels - first) % step == 0)]
        )

    def surfaces(self, instances: dict[str, "_Scope"]) -> Iterator[tuple[str, str, np.ndarray]]:
        """Yield the name, a face and its cells, for surfaces made of element faces."""
        for card in (card for card in self.cards if card.keyword == "SURFACE"):
            is_derived = card.options.keys() & {"COMBINE", "CROP"}
            if is_derived or card.options.get("TYPE", "ELEMENT").upper() != "ELEMENT":
                continue
            cells = collections.defaultdict(list)
            for word, *rest in card.rows():
                if re.fullmatch(r"[SE]\d|SPOS|SNEG|", face := "".join(rest).upper()):
                    cells[face].append(self.named(word, instances))
            for face, parts in cells.items():
                yield card.options["NAME"], face, np.concatenate(parts)


def _ends_in_short_row(table: str) -> bool:
    """Tell whether the last row has no line end, and fewer numbers than every row above."""
    *above, last = (len(row.replace(",", " ").split()) for row in table.split("\n"))
    return 0 < last < min(above, default=0)


def _placements(path: Path) -> dict[str, tuple[list[_Card], str]]:
    """Return the cards and placement of each instance, and under "" those outside them."""
    parts: dict[str, tuple[str, list[_Card]]] = {}
    instances: dict[str, tuple[list[_Card], str]] = {}
    outside: list[_Card] = []
    cards = outside
    for card in _cards(path):
        if card.keyword == "PART":
            parts[card.options["NAME"].upper()] = card.options["NAME"], (cards := [])
        elif card.keyword == "INSTANCE":
            if card.options.get("PART", "").upper() not in parts:
                raise MeshError(f"the part of instance {card.options.get('NAME')} is not defined")
            cards = list(parts[card.options["PART"].upper()][1])
            instances[card.options["NAME"]] = cards, card.table
        elif card.keyword in ("ENDPART", "ENDINSTANCE"):
            cards = outside
        else:
            cards.append(card)
    keywords = [card.keyword for card in outside]
    if keywords[-1:] == ["NODE"] and _ends_in_short_row(outside[-1].table):
        raise MeshError("its last node lacks coordinates: the file is cut short")
    if cards is not outside or keywords.count("ASSEMBLY") > keywords.count("ENDASSEMBLY"):
        raise MeshError("it ends inside a part, an instance or the assembly")
    return (instances or {name: (own, "") for name, own in parts.values()}) | {"": (outside, "")}


def read(path: Path) -> Contents:
    scopes, count = {}, 0
    for name, (cards, placement) in _placements(path).items():
        scopes[name] = _Scope(cards, placement, count)
        count += scopes[name].contents.cell_count
    instances = {name.upper(): scope for name, scope in scopes.items() if name}
    found = joined([scope.contents for scope in scopes.values() if len(scope.contents.points)])
    for scope in scopes.values():
        scope.read_sets(instances)
    elements = (c for scope in scopes.values() for c in scope.cards if c.keyword == "ELEMENT")
    shells = any(_SHELLS.match(card.options["TYPE"].upper()) for card in elements)
    shells &= all(cell_type(name).dim < 3 for name, _ in found.cells)
    uses = collections.Counter(key for scope in scopes.values() for key in scope.sets)
    for owner, scope in scopes.items():
        prefix = f"{owner}." if owner else ""
        if owner and len(instances) > 1:
            found.groups.append((owner, scope.first_cell + np.arange(scope.contents.cell_count)))
        for key, (name, _) in scope.sets.items():
            if re.fullmatch(r"_.+_(?:[SE]\d|SPOS|SNEG)", key):  # CAE's scaffolding for a surface
                continue
            found.groups.append((prefix + name if uses[key] > 1 else name, scope.members(key)))
        for name, face, cells in scope.surfaces(instances):
            label = prefix + name if len(instances) > 1 else name
            add_surface(found, label, face, cells, shells)
    return found
