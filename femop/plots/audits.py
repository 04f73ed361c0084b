"""The picture of an audit."""

import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np

from ..runtime.arrays import Array
from .canvas import LITERAL, PathLike, finished, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..audits import Audit


def plot_audit(audit: "Audit", path: PathLike | None = None, *, title: str = "") -> "Figure":
    """Draw each family's changes and the gap between them, and save that if there is a `path`."""
    figure = new_figure(path)
    axes = figure.add_subplot(xscale="log", yscale="log")
    axes.set_xlim(audit.cells[0] / 1.5, audit.cells[-1] * 1.5)
    if not (np.any(audit.changes > 0) or np.any(audit.gaps > 0)):
        axes.set_ylim(1e-6, 1)  # nothing to scale a logarithmic axis by
    for name, changes, order in zip(audit.families, audit.changes.T, audit.orders, strict=True):
        label = f"change, {name}" + (f": order {order:.1f}" if math.isfinite(order) else "")
        axes.plot(audit.cells[1:], _positive(changes), "o-", markersize=4, label=label)
    axes.plot(audit.cells, _positive(audit.gaps), "s-k", linewidth=2, label="gap between families")
    if math.isfinite(audit.resolution):
        axes.axhline(audit.resolution, color="0.4", linestyle=":", label="resolution")
    axes.set_xticks(audit.cells, [f"{count:,}" for count in audit.cells])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("cells")
    axes.set_ylabel("relative to the output's size or spread")
    axes.set_title(textwrap.fill(audit.cause, 90), fontsize="small", **LITERAL)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    heading = f"{title}: {audit.verdict}" if title else audit.verdict
    figure.suptitle(textwrap.fill(heading, 64), **LITERAL)
    return finished(figure, path)


def _positive(values: Array) -> Array:
    return np.where(values > 0, values, np.nan)
