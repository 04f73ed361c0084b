"""Reading a million tetrahedra: femop's time over meshio's own, for each format."""

import argparse
import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

import meshio
from harness import alternate, report

import femop

ALLOWANCE = 0.5  # seconds over meshio, for a million cells
FILES = {
    "binary.msh": {"file_format": "gmsh"},
    "text.msh": {"file_format": "gmsh", "binary": False},
    "text22.msh": {"file_format": "gmsh22", "binary": False},
    "binary22.msh": {"file_format": "gmsh22"},
    "binary.vtk": {},
    "zlib.vtu": {},
    "hdf5.xdmf": {},
    "mesh.exo": {},
    "mesh.med": {},
    "text.mesh": {},
    "binary.meshb": {},
    "deck.inp": {},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    small = parser.parse_args().small
    mesh = femop.sample_mesh("cube").refined(1 if small else 4)
    cells = mesh.cells[0].data[:1_000_000]
    with tempfile.TemporaryDirectory() as folder:
        for name, options in FILES.items():
            path = Path(folder, name)
            with contextlib.redirect_stderr(io.StringIO()):
                meshio.write_points_cells(path, mesh.points, {"tetra": cells}, **options)
            theirs = meshio.gmsh.read if path.suffix == ".msh" else meshio.read
            timings = alternate(
                {"femop": partial(femop.read_mesh, path), "meshio": partial(theirs, path)},
                repeats=1 if small else 3,
            )
            report(f"{name}, {len(timings['femop'].result.volumes):,} cells", timings)
            extra = timings["femop"].seconds - timings["meshio"].seconds
            verdict = "met" if extra <= ALLOWANCE else "MISSED"
            print(f"    {extra:+.2f} s over meshio (goal {ALLOWANCE}, {verdict})")


if __name__ == "__main__":
    main()
