"""Cases for the command line. Both sides start a new Python and read the same file."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import plain
from scenes import Race, case, graded, mixed, solid, surface, wave

import femop

READ = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import meshio, numpy as np, plain
mesh = meshio.read("in.vtu")
points, cells = mesh.points, plain.simplices(mesh.cells_dict.items())
"""


def python(*arguments):
    finished = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if finished.returncode not in (0, 5):  # 5 is an inconclusive audit
        raise RuntimeError(finished.stderr)


def command(mesh, arguments, script):
    femop.write_mesh("in.vtu", mesh, cell_data={"a": wave(mesh.centroids)})
    return Race(
        lambda: python("-m", "femop", *arguments.split()), lambda: python("-c", READ + script)
    )


def summing(mesh, arguments, count, channels, cells=None):
    """Only the sums of the baseline are scaled up, and not its start."""
    race = command(mesh, arguments, "")
    tags = (cells or mesh).centroids
    rows, share = plain.first_rows(tags, tags)
    charges = np.ones((len(tags), channels))
    return race._replace(
        baseline=lambda: plain.radial_sum(lambda r: np.exp(-50 * r * r), rows, tags, charges),
        share=share / count,
        start=race.baseline,
    )


@case("`femop info`", mixed, "meshio")
def info(mesh):
    return command(mesh, "info in.vtu", "print(plain.measure(points, mesh.cells_dict.items()))")


@case("`femop refine`, to this size", solid, "meshio, scikit-fem")
def refine(mesh):
    script = "import skfem; skfem.MeshTet(points.T, cells.T).refined().save('b.vtu')"
    return command(solid(len(mesh.volumes) / 8), "refine in.vtu -o a.vtu", script)


@case("`femop plot`", graded, "meshio, Matplotlib")
def picture(mesh):
    script = """
from matplotlib.figure import Figure
figure = Figure(dpi=150, layout="constrained")
figure.colorbar(figure.subplots().tripcolor(*points.T[:2], cells, mesh.cell_data["a"][0]))
figure.savefig("b.png")"""
    return command(mesh, "plot in.vtu --field a -o a.png", script)


@case("`femop apply`", surface, "meshio, 1 sum")
def apply(mesh):
    arguments = "apply in.vtu --input a --kernel matern:length=0.2 --tol 1e-5 -o a.vtu"
    return summing(mesh, arguments, 1, 1)


@case("`femop study`, up to this size", graded, "meshio, 3 sums")
def study_command(mesh):
    return summing(graded(len(mesh.volumes) / 16), "study in.vtu --levels 3", 3, 24, mesh)


@case("`femop audit`, up to this size", solid, "meshio, 3 sums")
def audit_command(mesh):
    Path("model.py").write_text("import femop\nG = femop.random_operator(layers=2)")
    cells = 1 << max(round(np.log2(len(mesh.volumes))), 11)
    return summing(
        mesh, f"audit in.vtu --model model.py:G --max-cells {cells}", 3, 24, solid(cells)
    )
