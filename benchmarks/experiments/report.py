"""What every experiment shares: claims, tables, figures and fitted orders."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image


class Report:
    """The claims and the figure of one experiment."""

    def __init__(self):
        self.failures = []
        self._figure = Figure(dpi=90, layout="constrained")

    def claim(self, holds, text):
        print(f"{'ok' if holds else 'FAILED'}: {text}", flush=True)
        if not holds:
            self.failures.append(text)

    def panels(self, columns, rows=1, **options):
        self._figure.set_size_inches(min(4.6 * columns, 11), 0.4 + 3.1 * rows)
        return self._figure.subplots(rows, columns, subplot_kw=options)

    def save(self, path):
        for axes in self._figure.axes:
            axes.grid(alpha=0.3)
            if axes.get_xscale() == "log":
                axes.tick_params(axis="x", which="minor", labelbottom=False)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(fontsize="small")
        canvas = FigureCanvasAgg(self._figure)
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        picture.quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def table(header, rows):
    """Print a Markdown table."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(f"{v:.2e}" if isinstance(v, float) else str(v) for v in row) + " |")
    print(flush=True)


def order_of(cells, errors, dim):
    """Return the least-squares order in N^(-1/d), over the levels that are above rounding."""
    cells, errors = np.asarray(cells), np.asarray(errors)
    above = errors > 2e-14
    return -dim * np.polyfit(np.log(cells[above]), np.log(errors[above]), 1)[0]


def refinements(mesh, count):
    meshes = [mesh]
    while len(meshes) < count:
        meshes.append(meshes[-1].refined())
    return meshes


def cells_of(meshes):
    return [len(mesh.volumes) for mesh in meshes]
