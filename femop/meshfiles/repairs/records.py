"""Turns rows of varying length, and the labels that files give them, into arrays."""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from ...mesh import MeshError
from .streams import CUT_SHORT

Layout = Callable[[np.ndarray], tuple[int, Sequence[int]]]


def runs(data: np.ndarray, layout: Layout, count: int | None = None) -> list[np.ndarray]:
    """Split flat `data` into 2D arrays of like records: `count` records, or all of it.

    `layout(rest)` gives the width of the record that starts `rest`, and the columns that decide it.
    """
    tables = []
    left = sys.maxsize if count is None else count
    while left and (len(data) or count is not None):
        if left < 0 or not len(data):
            raise MeshError(CUT_SHORT)
        width, columns = layout(data)
        if not 0 < width <= len(data):
            raise MeshError(CUT_SHORT)
        rows = min(left, len(data) // width)
        table = data[: rows * width].reshape(rows, width)
        tables.append(table[: _like_first(table, list(columns))])
        left -= len(tables[-1])
        data = data[tables[-1].size :]
    return tables


def _like_first(table: np.ndarray, columns: list[int]) -> int:
    """Count the leading rows that match the first, in growing windows to keep the time linear."""
    first, done = table[0, columns], 1
    while done < len(table):
        unlike = (table[done : 4 * done + 64, columns] != first).any(axis=1)
        if unlike.any():
            return done + int(unlike.argmax())
        done += len(unlike)
    return done


def face_type(corners: int) -> str:
    if corners < 1:
        raise MeshError("it has a face without corners")
    return ("vertex", "line", "triangle", "quad", "polygon")[min(corners, 5) - 1]


class Labels:
    """Finds the rows of nodes or elements from the numbers that a file gives them."""

    def __init__(self, labels: np.ndarray, kind: str) -> None:
        self.kind = kind
        self.labels = labels = np.asarray(labels).astype(np.int64, copy=False)
        self.low = int(labels.min()) if len(labels) else 0
        self.span = int(labels.max()) - self.low + 1 if len(labels) else 0
        self.consecutive = self.span == len(labels) and bool((np.diff(labels) == 1).all())
        self.dense = self.span <= 8 * len(labels)
        if not self.dense:
            self.order = np.argsort(labels, kind="stable")
            self.sorted = labels[self.order]
        elif not self.consecutive:
            self.table = np.full(self.span, -1)
            self.table[labels - self.low] = np.arange(len(labels))

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """Return the row of each label, or -1."""
        wanted = np.asarray(wanted).astype(np.int64, copy=False)
        if not self.dense:
            places = np.searchsorted(self.sorted, wanted, side="right") - 1
            return np.where(self.sorted[places] == wanted, self.order[places], -1)
        rows = wanted - self.low
        if rows.size and not 0 <= rows.min() <= rows.max() < self.span:
            inside = (rows >= 0) & (rows < self.span)
            rows[~inside] = -1
            rows[inside] = self.find(wanted[inside])
            return rows
        return rows if self.consecutive else self.table[rows]

    def rows(self, wanted: np.ndarray) -> np.ndarray:
        """Return the row of each label, all of which must exist."""
        rows = self.find(wanted)
        if rows.size and rows.min() < 0:
            missing = int(np.asarray(wanted)[rows < 0][0])
            raise MeshError(f"it refers to {self.kind} {missing}, which it does not define")
        return rows


def node_labels(labels: np.ndarray, points: np.ndarray) -> Labels:
    """Return the labels of nodes, refusing one that stands for two places."""
    nodes = Labels(labels, "node")
    if not nodes.consecutive:
        moved = (np.abs(points[nodes.rows(labels)] - points) > 0).any(axis=1)
        if moved.any():
            raise MeshError(f"it defines node {int(labels[moved][0])} twice")
    return nodes
