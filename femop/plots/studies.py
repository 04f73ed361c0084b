"""The log-log plot of a refinement study."""

import math
import textwrap
from typing import TYPE_CHECKING

from .canvas import LITERAL, PathLike, finished, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..studies import Study


def plot_study(study: "Study", path: PathLike | None = None, *, title: str = "") -> "Figure":
    """Draw error against h, with reference slopes, and save it if there is a `path`."""
    figure = new_figure(path)
    axes = figure.add_subplot(xscale="log", yscale="log")
    h, errors = study.h[study.errors > 0], study.errors[study.errors > 0]
    axes.plot(
        h, errors, "o-", linewidth=2, zorder=3, label=f"{study.rule}, {study.sampling} sampling"
    )
    if len(h):
        nearest = max(round(study.order), 2) if math.isfinite(study.order) else 2
        for order, style in ((nearest - 1, ":"), (nearest, "--")):
            line = 1.5 * errors[0] * (h / h[0]) ** order
            axes.plot(h, line, style, color="0.4", linewidth=1, label=f"order {order}")
        # A far lower line would only flatten the data.
        if study.reference_error > errors.min() / 100:
            axes.axhline(study.reference_error, color="C3", label="error of the reference")
    axes.set_xlim(study.h[-1] / 1.25, study.h[0] * 1.25)
    axes.set_xticks(study.h, [f"{h:.3g}\n{n:,}" for h, n in zip(study.h, study.cells, strict=True)])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("largest cell diameter h, and number of cells")
    axes.set_ylabel(f"error in the {study.norm_label} norm")
    axes.set_title(textwrap.fill(study.conclusion, 80), fontsize="medium", **LITERAL)
    axes.grid(alpha=0.3)
    axes.legend()
    if title:
        figure.suptitle(textwrap.fill(title, 64), **LITERAL)
    return finished(figure, path)
