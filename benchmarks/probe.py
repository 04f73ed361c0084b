"""P1 values at unordered points, set-up included: femop against VTK's probe filter.

    python benchmarks/probe.py [--small] [--scaling]

VTK runs threaded, with each of its two fast locators, on points that are already in Morton order:
that sorting is not charged to it. femop gets the points unordered. Each side starts from a mesh
in its own form, with no search structure.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import skfem
import vtk
from harness import alternate, report
from scipy.spatial import Delaunay
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy

import femop
from femop.mesh.location import Locator
from femop.runtime.curve import morton_order


def linear(points: np.ndarray) -> np.ndarray:
    return 1 + points @ np.arange(1.0, points.shape[1] + 1)


def unstructured(dim: int, cells: int, graded: bool) -> femop.Mesh:
    """Return a Delaunay mesh of the unit square or cube, perhaps graded toward a corner."""
    side = round((cells / (2 if dim == 2 else 6.4)) ** (1 / dim))
    points = np.indices([side + 1] * dim).reshape(dim, -1).T / side
    inner = (points > 0) & (points < 1)
    points += inner * np.random.default_rng(0).uniform(-0.3, 0.3, points.shape) / side
    simplices = Delaunay(points).simplices
    volumes = np.abs(np.linalg.det(points[simplices[:, 1:]] - points[simplices[:, :1]]))
    simplices = simplices[volumes > 1e-10 / side**dim]
    if graded:
        points *= points.max(axis=1, keepdims=True) ** 2
    return femop.Mesh(points, {"triangle" if dim == 2 else "tetra": simplices})


def with_a_notch(mesh: femop.Mesh) -> femop.Mesh:
    """Cut out the upper quadrant or octant, so that the domain is not convex."""
    name, cells = mesh.cells[0]
    used, kept = np.unique(cells[(mesh.centroids < 0.5).any(axis=1)], return_inverse=True)
    return femop.Mesh(mesh.points[used], {name: kept.reshape(-1, cells.shape[1])})


def scattered(mesh: femop.Mesh, count: int) -> np.ndarray:
    """Return points in randomly chosen cells, so that they are as graded as the mesh."""
    rng = np.random.default_rng(1)
    cells = mesh.cells[0][1]
    weights = rng.dirichlet(np.ones(cells.shape[1]), count)
    return np.einsum("ik,ikd->id", weights, mesh.points[rng.choice(cells, count)])


def femop_probe(mesh: femop.Mesh, samples: np.ndarray, points: np.ndarray) -> np.ndarray:
    vars(mesh)["locator"] = Locator(mesh)  # forget the last run's search structures
    return femop.reconstruct(samples, mesh, outside=np.nan)(points)


def vtk_points(points: np.ndarray) -> vtk.vtkPoints:
    result = vtk.vtkPoints()
    result.SetData(numpy_to_vtk(np.pad(points, [(0, 0), (0, 3 - points.shape[1])]), deep=True))
    return result


def vtk_prober(mesh: femop.Mesh, points: np.ndarray, locator_type: type) -> Callable:
    cells = mesh.cells[0][1].astype(np.int64)
    connectivity = vtk.vtkCellArray()
    connectivity.SetData(cells.shape[1], numpy_to_vtkIdTypeArray(cells.ravel(), deep=True))
    grid = vtk.vtkUnstructuredGrid()
    grid.SetPoints(vtk_points(mesh.points))
    grid.SetCells(vtk.VTK_TRIANGLE if mesh.dim == 2 else vtk.VTK_TETRA, connectivity)
    samples = numpy_to_vtk(linear(mesh.points), deep=True)
    samples.SetName("u")
    grid.GetPointData().AddArray(samples)
    cloud = vtk.vtkPolyData()
    cloud.SetPoints(vtk_points(points))

    def run() -> np.ndarray:
        locator = locator_type()
        locator.SetDataSet(grid)
        locator.BuildLocator()
        probe = vtk.vtkProbeFilter()
        probe.SetCellLocator(locator)
        probe.SetSourceData(grid)
        probe.SetInputData(cloud)
        probe.Update()
        data = probe.GetOutput().GetPointData()
        found = vtk_to_numpy(data.GetArray(probe.GetValidPointMaskArrayName()))
        return np.where(found, vtk_to_numpy(data.GetArray("u")), np.nan)

    return run


def compare(case: str, mesh: femop.Mesh, count: int) -> None:
    points = scattered(mesh, count)
    ordered = points[morton_order(points)]
    timings = alternate(
        {
            "femop": partial(femop_probe, mesh, linear(mesh.points), points),
            "VTK static locator": vtk_prober(mesh, ordered, vtk.vtkStaticCellLocator),
            "VTK cell tree": vtk_prober(mesh, ordered, vtk.vtkCellTreeLocator),
        },
        repeats=7 if mesh.dim == 2 else 3,
    )
    report(f"{case}, {len(mesh.volumes):,} cells", timings, goal=3)
    for name, (_, values) in timings.items():
        error = np.abs(values - linear(points if name == "femop" else ordered))
        print(f"    {name}: {np.isnan(error).sum()} lost, largest error {np.nanmax(error):.0e}")


def scaling(sizes: list[int]) -> None:
    """Print the time for each cell as the mesh grows, with one point for each cell."""
    for dim, name, kind in [(2, "triangle", skfem.MeshTri), (3, "tetra", skfem.MeshTet)]:
        for size in sizes:
            side = round((size / (2 if dim == 2 else 6)) ** (1 / dim))
            grid = kind.init_tensor(*[np.linspace(0, 1, side + 1)] * dim)
            mesh = femop.Mesh(grid.p.T, {name: grid.t.T})
            points = np.random.default_rng(0).random((size, dim))
            samples = linear(mesh.points)
            start = time.perf_counter()
            femop_probe(mesh, samples, points)
            each = (time.perf_counter() - start) / size
            print(f"{name}, {size:,} cells and points: {each * 1e9:.0f} ns for each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("--scaling", action="store_true", help="also go up to 10M cells")
    options = parser.parse_args()
    cells, count = (2_000, 5_000) if options.small else (200_000, 1_000_000)
    vtk.vtkSMPTools.SetBackend("STDThread")
    for dim, name in [(2, "triangles"), (3, "tetrahedra")]:
        uniform = unstructured(dim, cells, graded=False)
        compare(f"uniform {name}", uniform, count)
        compare(f"graded {name}", unstructured(dim, cells, graded=True), count)
        compare(f"{name} with a notch", with_a_notch(uniform), count)
    if options.scaling:
        scaling([1_000, 4_000] if options.small else [100_000, 1_000_000, 10_000_000])


if __name__ == "__main__":
    main()
