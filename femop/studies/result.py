"""The outcome of a refinement study, and its forms as text and files."""

import csv
import dataclasses
import json
import math
import os
from typing import Any

import numpy as np

from ..runtime.arrays import Array, as_positive
from ..runtime.files import written_whole
from .norms import norm_named

_FIELDS = ("points", "outputs", "reference_values", "limit")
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
    dim: int
    """The dimension of the cells."""
    limit_error: float
    """The distance of `limit` from the reference, or NaN without one."""
    points: Array = dataclasses.field(repr=False)
    """The (m, d) query points."""
    outputs: Array = dataclasses.field(repr=False)
    """The (levels, inputs, m, c) outputs at the query points."""
    reference_values: Array = dataclasses.field(repr=False)
    """The (inputs, m, c) values of the reference."""
    limit: Array | None = dataclasses.field(repr=False)
    """The (inputs, m, c) outputs extrapolated to h = 0, or None if that does not improve them."""

    @property
    def norm_label(self) -> str:
        """The norm's name as it is printed."""
        return norm_named(self.norm).label

    def cells_for(self, error: float) -> int:
        """Return about how many cells give this error, under uniform refinement.

        Between levels this interpolates, and beyond them it follows `order`. It is never fewer
        than the first level's cells.
        """
        error = as_positive(error, "error")
        # An error counts as reached only where it stays reached.
        above = np.flatnonzero(self.errors + self.reference_error > error)
        if not len(above):
            return int(self.cells[0])
        level = int(above[-1])
        excess = (self.errors[level] + self.reference_error) / error
        if level + 1 < len(self.cells):
            below = max(self.errors[level + 1] + self.reference_error, 1e-16 * error)
            share = math.log(excess) / math.log(excess * error / below)
            growth = (self.cells[level + 1] / self.cells[level]) ** share
        elif self.verdict == "converges":
            # On distorted cells, h takes some levels to fall in step with their number.
            cells, h = self.cells[-3:], self.h[-3:]
            pace = math.log(cells[-1] / cells[0]) / math.log(h[0] / h[-1])
            growth = max(self.errors[level] / error, 1) ** (pace / self.order)
        else:
            raise ValueError(f"the cells for an error of {error:g} are unknown. {self.conclusion}")
        return math.ceil(self.cells[level] * growth * (1 - 1e-12))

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
        return "\n".join([*table, f"{reference}.", *self._outlook(), *self.notes, self.conclusion])

    def _outlook(self) -> list[str]:
        if self.verdict != "converges":
            return []
        goal = 10.0 ** (math.floor(math.log10(self.errors[-1])) - 1)
        lines = [f"An error of {goal:.0e} needs about {self.cells_for(goal):.2g} cells."]
        if self.limit is not None:
            lines.insert(0, f"Extrapolated limit: {self.limit_error:.1e} from the reference.")
        return lines

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Write all but the values at the query points to a JSON file, with null for NaN."""
        content = {name: _plain(value) for name, value in vars(self).items() if name not in _FIELDS}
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
