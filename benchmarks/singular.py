"""The cost of the near-field correction, against the uncorrected fast sum over the same tags.

The goal is a correction of at most three times that sum, so a ratio of at least 1/4.
"""

import argparse
import functools

import numpy as np
import skfem
from harness import alternate, report

import femop

TOL = 1e-6


def unit_box(dim, cells):
    """Return about so many simplices in the unit square or cube, with their nodes shaken."""
    divisions = round((cells / (2, 6)[dim - 2]) ** (1 / dim))
    kind = (skfem.MeshTri, skfem.MeshTet)[dim - 2]
    grid = kind.init_tensor(*[np.linspace(0, 1, divisions + 1)] * dim)
    shake = np.random.default_rng(0).uniform(-0.15, 0.15, grid.p.T.shape) / divisions
    return femop.Mesh(grid.p.T + shake, {("triangle", "tetra")[dim - 2]: grid.t.T})


def compare(name, kernel, dim, cells, goal=None):
    part = femop.partition(unit_box(dim, cells))
    values = np.random.default_rng(1).standard_normal(len(part.tags))
    run = functools.partial(femop.integrate, kernel, values, tol=TOL)
    bare = femop.Partition(part.tags, part.weights)
    timings = alternate({"femop": lambda: run(part), "uncorrected": lambda: run(bare)}, repeats=2)
    report(f"{name}, {len(values):,} cells in {dim}D", timings, goal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    for cells in (1000,) if parser.parse_args().small else (100_000, 1_000_000):
        compare("1/r", femop.kernels.laplace(), 3, cells, goal=1 / 4)
        compare("log r", femop.kernels.laplace(), 2, cells, goal=1 / 4)
        compare("1/r", femop.kernels.power_law(1), 2, cells, goal=1 / 4)
