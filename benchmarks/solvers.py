"""The solvers: against OpenTURNS, against NumPy with cKDTree, and on a million cells.

    python benchmarks/solvers.py [--small] [modes] [nonlocal] [large-modes] [large-fredholm]

In a comparison each side gets the cheapest of its settings that reaches the stated error. A peer
that reaches it with none is timed at the last one tried, so the ratio is a lower bound. Each
large case runs in a process of its own, whose peak memory is reported.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import skfem
from harness import alternate, report
from scipy import sparse
from scipy.sparse.linalg import eigsh
from scipy.spatial import cKDTree

import femop
from femop.mesh import reference_rule
from femop.solvers import karhunen_loeve, nonlocal_diffusion, solve_fredholm

LENGTH, MODES = 0.2, 20
PAIRS_AT_ONCE = 3e7
PATIENCE = 8  # the peer's rule stops rising once it takes this many times femop's time

Runner = Callable[[], Any]


def box(dim: int, divisions: int) -> femop.Mesh:
    kind = skfem.MeshTri if dim == 2 else skfem.MeshTet
    return femop.Mesh.from_skfem(kind.init_tensor(*[np.linspace(0, 1, divisions + 1)] * dim))


def cheapest(runners: Iterable[Runner], error: Callable[[Any], float], goal: float) -> Runner:
    for run in runners:
        if error(run()) <= goal:
            break
    return run


def exact_eigenvalues(order: int) -> np.ndarray:
    """Nyström's method on a tensor Gauss rule, in plain NumPy."""
    x, w = np.polynomial.legendre.leggauss(order)
    points = ((x[:, None] + 1j * x) / 2).ravel()
    s, roots = np.sqrt(3) / LENGTH * abs(points[:, None] - points), np.sqrt(np.outer(w, w)) / 2
    matrix = (1 + s) * np.exp(-s) * np.outer(roots, roots)
    return np.sort(eigsh(matrix, 2 * MODES, return_eigenvectors=False))[::-1][:MODES]


def femop_modes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    mesh = femop.Mesh(points, {"triangle": cells})
    return karhunen_loeve(femop.kernels.matern(LENGTH, 1.5), mesh, MODES).eigenvalues


def openturns_modes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    import openturns as ot

    # The covariance is stored dense, as the wheels are built without hierarchical matrices.
    ot.ResourceMap.SetAsString("KarhunenLoeveP1Algorithm-EigenvaluesSolver", "SPECTRA")
    model = ot.MaternModel([LENGTH] * 2, [1.0], 1.5)
    algorithm = ot.KarhunenLoeveP1Algorithm(ot.Mesh(points, cells.tolist()), model, 0.0)
    algorithm.setNbModes(MODES)
    algorithm.run()
    return np.array(algorithm.getResult().getEigenvalues())


def modes(small: bool) -> None:
    exact = exact_eigenvalues(30 if small else 64)

    def error(values: np.ndarray) -> float:
        return float(np.abs(values / exact - 1).max())

    def best(solve: Callable[..., np.ndarray], sizes: Iterable[int]) -> Runner:
        meshes = (box(2, size) for size in sizes)
        return cheapest((partial(solve, m.points, m.cells[0][1]) for m in meshes), error, 1e-3)

    runners = {
        "femop": best(femop_modes, range(10, 40)),
        "OpenTURNS": best(openturns_modes, [12] if small else [40, 64, 90]),
    }
    report("20 Matérn modes to 1e-3", alternate(runners, warm_up=False), 5, error)


def by_point_pairs(mesh: femop.Mesh, radius: float, degree: int) -> Any:
    """Sum a constant kernel over the pairs of Gauss points that lie within the horizon."""
    kind, cells, _ = mesh.groups[0]
    reference, shares = reference_rule(kind.family, degree)
    shapes = kind.shape(reference)
    points = (shapes @ mesh.points[cells]).reshape(-1, mesh.dim)
    weights = np.outer(mesh.volumes, shares / shares.sum()).ravel()
    columns = cells.repeat(len(shares), axis=0).ravel()
    starts = np.arange(len(points) + 1) * (mesh.dim + 1)
    values = sparse.csr_array((np.tile(shapes.ravel(), len(cells)), columns, starts))
    order = np.argsort(points[:, 0])
    points, weights, values = points[order], weights[order], values[order]
    step = int(PAIRS_AT_ONCE / (len(points) * 4 * radius**mesh.dim)) + 1
    cross, totals = 0, np.zeros(len(points))
    for start in range(0, len(points), step):  # slabs keep the pairs in memory, each found once
        stop = min(start + step, len(points))
        end = np.searchsorted(points[:, 0], points[stop - 1, 0] + radius, "right")
        slab, later = cKDTree(points[start:stop]), cKDTree(points[stop:end])
        across = slab.sparse_distance_matrix(later, radius, output_type="ndarray")
        within = slab.query_pairs(radius, output_type="ndarray").T + start
        for i, j in within, (across["i"] + start, across["j"] + stop):
            bonds = sparse.coo_array((weights[i] * weights[j], (i, j)), (len(points),) * 2)
            totals += np.bincount(i, bonds.data, len(points)) + np.bincount(
                j, bonds.data, len(points)
            )
            cross = cross + values.T @ (by_rows(bonds) @ values)
    return values.T @ (sparse.diags_array(totals) @ values) - cross - cross.T


def by_rows(matrix: sparse.coo_array) -> sparse.csr_array:
    matrix.has_canonical_format = True  # no pair is listed twice, so SciPy need not sort them
    return matrix.tocsr()


def compare_assembly(mesh: femop.Mesh, ratio: float, patience: float) -> None:
    dim, radius, u = mesh.dim, ratio * mesh.h, mesh.points[:, 0]
    basis = skfem.Basis(mesh.to_skfem(), skfem.ElementTriP1() if dim == 2 else skfem.ElementTetP1())
    angular = [np.pi, -4, 1] if dim == 2 else [4 * np.pi / 3, -2 * np.pi, 8 / 3, -1 / 3]
    powers = dim + 2 + np.arange(dim + 1)
    energy = np.sum(angular * radius**powers / powers) / 2
    support = np.ptp(mesh.points[mesh.cells[0][1]], axis=1).max()
    inner = np.minimum(mesh.points, 1 - mesh.points).min(axis=1) > radius + support

    def error(matrix: Any) -> float:
        """The force inside, against that at the boundary, or else half the energy's error."""
        force = matrix @ u
        patch = np.abs(force[inner]).max(initial=0) / np.abs(force).max()
        return max(patch, abs(u @ force / energy - 1) / 2)

    kernel = femop.Kernel(lambda x, y: 1.0, radius=radius)
    ours = partial(nonlocal_diffusion, kernel, basis)
    limit = patience * alternate({"femop": ours}, 1)["femop"].seconds
    for degree in (2, 4, 5, 6, 8, 10, 12, 15, 20, 30):
        peer = partial(by_point_pairs, mesh, radius, degree)
        seconds, matrix = alternate({"peer": peer}, 1, warm_up=False)["peer"]
        if error(matrix) <= 1e-3 or seconds > limit:
            break
    runners = {"femop": ours, f"NumPy and cKDTree, degree {degree}": peer}
    timings = alternate(runners, 1 if seconds > 5 else 3, warm_up=False)
    report(f"nonlocal diffusion to 1e-3, {mesh!r}, horizon {ratio} h", timings, 5, error)


def assembly(small: bool) -> None:
    for dim, divisions, ratios in (2, 8 if small else 32, (0.5, 1, 2, 4)), (3, 8, (0.5, 1)):
        mesh = box(dim, 3 if small and dim == 3 else divisions)
        inside = np.all(mesh.points % 1 > 0, axis=1, keepdims=True)
        jitter = np.random.default_rng(0).uniform(-0.1, 0.1, mesh.points.shape) * mesh.h
        mesh = femop.Mesh(mesh.points + inside * jitter, mesh.cells)
        for ratio in ratios[:1] if small else ratios:
            compare_assembly(mesh, ratio, 0 if small else PATIENCE)


def large_modes(mesh: femop.Mesh) -> str:
    kl = karhunen_loeve(femop.kernels.matern(LENGTH, 1.5), mesh, modes=50, tol=1e-4)
    return f"50 Matérn modes at tol=1e-4, λ₅₀ = {kl.eigenvalues[-1]:.5g}"


def large_fredholm(mesh: femop.Mesh) -> str:
    part, kernel = femop.partition(mesh), femop.kernels.gaussian(0.1)
    u = solve_fredholm(kernel, 1.0, part, scale=40.0, tol=1e-6).values
    rows = slice(None, None, len(u) // 100)
    residual = u[rows] - 40 * femop.integrate(kernel, u, part, at=part.tags[rows]) - 1
    return f"Gaussian Fredholm solve at tol=1e-6, residual {np.abs(residual / u[rows]).max():.0e}"


def measure(job: Callable[[femop.Mesh], str], small: bool) -> str:
    mesh = box(3, 5 if small else 56)
    start = time.perf_counter()
    text = job(mesh)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    verdict = "met" if seconds < 120 and peak < 4 else "MISSED"
    return f"{text}, {mesh!r}: {seconds:.3g} s, {peak:.2g} GB (goal 120 s and 4 GB, {verdict})"


def alone(job: Callable[[femop.Mesh], str], small: bool) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(pool.submit(measure, job, small).result(), flush=True)


def main() -> None:
    cases = {  # the large ones first, as a child process inherits its parent's peak memory
        "large-modes": partial(alone, large_modes),
        "large-fredholm": partial(alone, large_fredholm),
        "modes": modes,
        "nonlocal": assembly,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    options = parser.parse_args()
    for name in options.cases:
        cases[name](options.small)


if __name__ == "__main__":
    main()
