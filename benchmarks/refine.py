"""Uniform refinement against scikit-fem, and its growth from one to ten million cells."""

import argparse
import tracemalloc

import numpy as np
import skfem
from harness import alternate, report

import femop

GOAL = 1 / 1.5


def coarse_meshes():
    """Return unstructured triangles and tetrahedra, and grids of quads and hexahedra."""
    axis = np.linspace(0, 1, 7)
    return {
        "triangles": femop.sample_mesh("lshape"),
        "tetrahedra": femop.sample_mesh("fichera"),
        "quads": femop.Mesh.from_skfem(skfem.MeshQuad.init_tensor(axis, axis)),
        "hexahedra": femop.Mesh.from_skfem(skfem.MeshHex.init_tensor(axis, axis, axis)),
    }


def start_for(mesh, cells):
    """Return a bare mesh, and the number of levels that takes it to just over `cells` cells."""
    mesh = mesh.refined()
    times = max(int(np.log2(cells / len(mesh.volumes)) // mesh.dim), 1)
    wanted = -(-cells // 2 ** (mesh.dim * times))
    while len(mesh.volumes) < wanted:
        mesh = mesh.refined()
    name, nodes = mesh.cells[0]
    used, numbers = np.unique(nodes[:wanted], return_inverse=True)
    return femop.Mesh(mesh.points[used], {name: numbers.reshape(wanted, -1)}), times


def compare(name, coarse, cells):
    mesh, times = start_for(coarse, cells)
    theirs = mesh.to_skfem()
    timings = alternate(
        {"femop": lambda: mesh.refined(times), "scikit-fem": lambda: theirs.refined(times)}
    )
    count = len(timings["femop"].result.volumes)
    if count != timings["scikit-fem"].result.nelements:
        raise SystemExit(f"{name}: the two libraries made different numbers of cells")
    report(f"refine to {count:,} {name}", timings, GOAL)


def growth(name, coarse, cells):
    for size in (cells, 10 * cells):
        mesh, times = start_for(coarse, size)
        timings = alternate({"femop": lambda m=mesh, t=times: len(m.refined(t).volumes)}, 1)
        seconds, count = timings["femop"]
        tracemalloc.start()
        _ = mesh.refined(times).volumes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"refine and measure {count:,} {name}: "
            f"{seconds / count * 1e9:.0f} ns and {peak / count:.0f} bytes per cell",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that the script runs")
    cells = 5_000 if parser.parse_args().small else 1_000_000
    meshes = coarse_meshes()
    for name, mesh in meshes.items():
        compare(name, mesh, cells)
    for name in ("triangles", "tetrahedra"):
        growth(name, meshes[name], cells)


if __name__ == "__main__":
    main()
