"""The outcome of an audit, and its forms as text, JSON and a picture."""

import dataclasses
import json
import os
import textwrap
from typing import TYPE_CHECKING

import numpy as np

from ..plots.audits import plot_audit
from ..runtime.arrays import Array
from ..runtime.files import written_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, eq=False)
class Audit:
    """What an audit found. Print it for a table.

    Sizes, changes and gaps are root mean squares over inputs, queries and channels, relative to
    the output on the finest level, or to four times its standard deviation if that is less. They
    are NaN on levels that could not be used.
    """

    verdict: str
    """One of "invariant", "mesh-dependent", "diverges" and "inconclusive"."""
    cause: str
    """The likely cause in words, and what to do about it."""
    resolution: float
    """The smallest gap between the limits that would be noticed; infinite if none would."""
    families: tuple[str, ...]
    """The name of each density of points."""
    cells: Array
    """(levels,) the most cells that any family has on each level."""
    sizes: Array
    """(levels, families) the size of the output."""
    changes: Array
    """(levels - 1, families) the change of the output from one level to the next."""
    orders: Array
    """(families,) the order in h of the last change; negative if changes grow."""
    gaps: Array
    """(levels,) the distance between the families."""
    notes: tuple[str, ...]
    """What limited the audit."""

    @property
    def gap(self) -> float:
        """The distance between the families on the finest level: that of their limits, if any."""
        return float(self.gaps[-1])

    def __bool__(self) -> bool:
        """Whether the verdict is "invariant", so that `assert audit(...)` can fail."""
        return self.verdict == "invariant"

    def __repr__(self) -> str:
        return f"<Audit: {self.verdict}, gap {self.gap:.1e}, resolution {self.resolution:.1e}>"

    def __str__(self) -> str:
        changes = np.vstack([np.full(len(self.families), np.nan), self.changes])
        rows = [["cells", "relative size", *(f"change, {name}" for name in self.families), "gap"]]
        for cells, sizes, steps, gap in zip(
            self.cells, self.sizes, changes, self.gaps, strict=True
        ):
            figures = [_text(each, ".2e") for each in (*steps, gap)]
            rows.append([f"{cells:,}", _text(sizes.mean(), ".3g"), *figures])
        rows.append(["order", "", *(_text(order, ".2f") for order in self.orders), ""])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
        summary = f"Verdict: {self.verdict}"
        if np.isfinite(self.resolution):
            summary += f" (gap {self.gap:.1e}, resolution {self.resolution:.1e})"
        prose = [textwrap.fill(text, 88) for text in (*self.notes, f"{summary}.", self.cause)]
        return "\n".join([*table, *prose])

    def plot(self, path: str | os.PathLike[str] | None = None, *, title: str = "") -> "Figure":
        """Draw the changes and the gaps against the cells, and save that if there is a `path`."""
        return plot_audit(self, path, title=title)

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Write every attribute to a JSON file, with null for NaN and infinity."""
        lax = json.dumps({**vars(self), "gap": self.gap}, default=np.ndarray.tolist)
        with written_whole(path) as draft:
            draft.write_text(json.dumps(json.loads(lax, parse_constant=lambda _: None), indent=2))


def _text(value: float, style: str) -> str:
    return format(value, style) if np.isfinite(value) else "-"
