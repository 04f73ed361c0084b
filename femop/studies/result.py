"""The outcome of a refinement study, and its forms as text and files."""

import csv
import dataclasses
import json
import math
import os
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.files import written_whole

_COLUMN_FORMATS = {
    "level": "d",
    "cells": ",d",
    "h": ".4g",
    "error": ".3e",
    "order": ".2f",
    "seconds": ".2f",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """The measured errors of one operator on a sequence of meshes. Print it for a table."""

    cells: Array
    """The number of cells at each level."""
    h: Array
    """The largest cell diameter at each level."""
    errors: Array
    """The largest error over the inputs at each level, in `norm`."""
    orders: Array
    """The order in h between each two levels; NaN where an error is zero."""
    seconds: Array
    """The time that each level took, with any compilation."""
    tols: Array
    """The `tol` of each level's sums."""
    order: float
    """The order fitted to the last three levels whose errors could be measured, or NaN."""
    verdict: str
    """One of "converges", "no convergence", "rounding", "tolerance" and "reference"."""
    conclusion: str
    """The verdict in words, on one line."""
    notes: tuple[str, ...]
    """What else bears on the order."""
    reference: str
    """What the errors were measured against."""
    reference_error: float
    """The estimated error of the reference; 0 for an exact one."""
    rule: str
    sampling: str
    norm: str

    def rows(self) -> list[dict[str, Any]]:
        """Return level, cells, h, error, order and seconds for each level; None for no order."""
        orders = [None, *_plain(self.orders)]
        columns = map(_plain, (self.cells, self.h, self.errors, orders, self.seconds))
        rows = zip(range(len(self.cells)), *columns, strict=True)
        return [dict(zip(_COLUMN_FORMATS, row, strict=True)) for row in rows]

    def __str__(self) -> str:
        lines = [list(_COLUMN_FORMATS)] + [
            ["-" if value is None else format(value, _COLUMN_FORMATS[key]) for key, value in items]
            for items in map(dict.items, self.rows())
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.rjust, line, widths)) for line in lines]
        reference = f"Reference: {self.reference}"
        if self.reference_error:
            reference += f", with an estimated error of {self.reference_error:.1e}"
        return "\n".join([*table, f"{reference}.", *self.notes, self.conclusion])

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Write every attribute to a JSON file, with null for NaN."""
        content = {name: _plain(value) for name, value in vars(self).items()}
        with written_whole(path) as draft:
            draft.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n")

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the table to a CSV file, in full precision."""
        with written_whole(path) as draft, draft.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(_COLUMN_FORMATS))
            writer.writeheader()
            writer.writerows(self.rows())


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [_plain(item) for item in value.tolist()]
    return None if isinstance(value, float) and not math.isfinite(value) else value
