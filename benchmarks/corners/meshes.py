"""Cases for meshes, files, partitions, fields and pictures."""

import meshio
import numpy as np
import plain
from matplotlib.figure import Figure
from scenes import Race, case, fresh, graded, mixed, solid, surface, wave
from scipy.spatial import cKDTree
from skfem.io import meshio as skfem_meshio
from skfem.quadrature import get_quadrature_tri

import femop
from femop.plots import plot_mesh


def scattered(mesh):
    """Return a random point in each cell, in no order."""
    return np.random.default_rng(1).permutation(femop.partition(mesh, "random").tags)


@case("`Mesh`", mixed)
def build(mesh):
    arrays = mesh.points, mesh.cells
    return Race(lambda: femop.Mesh(*arrays).volumes.sum(), lambda: plain.measure(*arrays), 1, 1e-9)


@case("`refined`", solid, "scikit-fem")
def refined(mesh):
    coarse = solid(len(mesh.volumes) / 8)
    return Race(lambda: fresh(coarse).refined(), lambda: coarse.to_skfem().refined())


@case("`refined_at`, a tenth of the cells", graded, "scikit-fem")
def refined_at(mesh):
    marked, theirs = np.flatnonzero(mesh.centroids[:, 0] > 0.85), mesh.to_skfem()
    return Race(
        lambda: mesh.refined_at(marked), lambda: type(theirs)(theirs.p, theirs.t).refined(marked)
    )


@case("`graded`, 3 levels", graded, "scikit-fem")
def grade(mesh):
    def baseline():
        theirs = mesh.to_skfem()
        for _ in range(3):
            gaps = np.linalg.norm(theirs.p[:, theirs.t].mean(axis=1).T - 0.5, axis=1)
            theirs = theirs.refined(np.argpartition(gaps, 6)[:6])

    return Race(lambda: fresh(mesh).graded([0.5, 0.5], 3), baseline)


@case("`boundary`", solid)
def boundary(mesh):
    def baseline():
        faces = mesh.cells[0][1][:, [0, 1, 2, 0, 1, 3, 0, 2, 3, 1, 2, 3]].reshape(-1, 3)
        outer = faces[np.logical_and(*plain.alike(faces))]
        return plain.volumes(*plain.renumbered(mesh.points, outer)).sum()

    return Race(lambda: mesh.boundary().volumes.sum(), baseline, 1, 1e-9)


@case("`submesh`", solid)
def submesh(mesh):
    cells, region = mesh.cells[0][1], mesh.regions["half"]
    return Race(
        lambda: mesh.submesh("half").volumes.sum(),
        lambda: plain.volumes(*plain.renumbered(mesh.points, cells[region])).sum(),
        agree=1e-9,
    )


@case("`to_skfem`, `from_skfem`", graded, "scikit-fem")
def with_skfem(mesh):
    source = femop.to_meshio(mesh)

    def baseline():
        back = skfem_meshio.to_meshio(skfem_meshio.from_meshio(source))
        return plain.measure(back.points, back.cells_dict.items())

    return Race(lambda: femop.Mesh.from_skfem(mesh.to_skfem()).volumes.sum(), baseline, 1, 1e-9)


@case("`to_meshio`, `from_meshio`", mixed)
def with_meshio(mesh):
    def baseline():
        copied = meshio.Mesh(mesh.points.copy(), [(t, c.copy()) for t, c in mesh.cells])
        return plain.measure(copied.points, copied.cells_dict.items())

    return Race(lambda: femop.from_meshio(femop.to_meshio(mesh)).volumes.sum(), baseline, 1, 1e-9)


@case("`read_mesh`, VTU", surface, "meshio")
def read(mesh):
    meshio.write("in.vtu", femop.to_meshio(mesh))

    def baseline():
        found = meshio.read("in.vtu")
        return plain.measure(found.points, found.cells_dict.items())

    return Race(lambda: femop.read_mesh("in.vtu").volumes.sum(), baseline, 1, 1e-9)


@case("`write_mesh`, VTU", surface, "meshio")
def write(mesh):
    theirs = femop.to_meshio(mesh)
    return Race(lambda: femop.write_mesh("a.vtu", mesh), lambda: meshio.write("b.vtu", theirs))


@case("`locate`", graded, "cKDTree")
def locate(mesh):
    queries, cells = scattered(mesh), mesh.cells[0][1]
    # The baseline misses a few points, so femop is held to the cells that they were drawn in.
    drawn_in = np.random.default_rng(1).permutation(len(cells))
    np.testing.assert_array_equal(mesh.locate(queries), drawn_in)
    return Race(
        lambda: fresh(mesh).locate(queries), lambda: plain.locate(mesh.points, cells, queries)
    )


@case("`partition`, centroids", mixed)
def centroids(mesh):
    def baseline():
        cells = plain.simplices(mesh.cells)
        return mesh.points[cells].mean(axis=1), plain.volumes(mesh.points, cells)

    return Race(lambda: femop.partition(fresh(mesh)), baseline)


@case("`partition`, vertices", solid)
def vertices(mesh):
    cells = mesh.cells[0][1]
    return Race(
        lambda: femop.partition(fresh(mesh), "vertex").weights,
        lambda: np.bincount(cells.ravel(), np.repeat(plain.volumes(mesh.points, cells) / 4, 4)),
        agree=1e-9,
    )


@case("`partition`, random", surface)
def random_tags(mesh):
    cells = mesh.cells[0][1]

    def baseline():
        shares = np.random.default_rng(0).dirichlet(np.ones(3), len(cells))
        return np.einsum("nk,nkd->nd", shares, mesh.points[cells]), plain.volumes(
            mesh.points, cells
        )

    return Race(lambda: femop.partition(fresh(mesh), "random"), baseline)


def gauss_points(mesh, degree):
    cells, (reference, weights) = mesh.cells[0][1], get_quadrature_tri(degree)
    tags = np.vstack([1 - reference.sum(axis=0), reference]).T @ mesh.points[cells]
    return tags.reshape(-1, tags.shape[2]), np.outer(2 * plain.volumes(mesh.points, cells), weights)


@case("`partition`, degree 4", surface)
def gauss_tags(mesh):
    return Race(lambda: femop.partition(fresh(mesh), degree=4), lambda: gauss_points(mesh, 4))


@case("`cell_averages`", graded)
def averages(mesh):
    def baseline():
        tags, weights = gauss_points(mesh, 6)
        return (wave(tags).reshape(weights.shape) * weights).sum(axis=1) / weights.sum(axis=1)

    return Race(lambda: femop.cell_averages(wave, fresh(mesh)), baseline, 1, 1e-6)


@case("`fill_distance`", graded, "cKDTree")
def fill(mesh):
    part = femop.partition(mesh)

    def baseline():
        probes = np.vstack([mesh.points, gauss_points(mesh, 2)[0]])
        return cKDTree(part.tags).query(probes, workers=-1)[0].max()

    return Race(lambda: femop.partition(mesh).fill_distance(), baseline, 1, 0.2)


def interpolating(mesh, agree):
    queries, samples = scattered(mesh), wave(mesh.points)
    return Race(
        lambda: femop.reconstruct(samples, fresh(mesh))(queries),
        lambda: plain.interpolation(mesh, queries) @ samples,
        agree=agree,
    )


@case("`reconstruct`, nodal", surface, "cKDTree")
def nodal_surface(mesh):
    return interpolating(mesh, 1e-4)


@case("`reconstruct`, nodal", mixed, "cKDTree")
def nodal_mixed(mesh):
    return interpolating(mesh, 2e-2)


def from_cells(mesh, method, agree):
    queries, samples = scattered(mesh), wave(mesh.centroids)
    return Race(
        lambda: femop.reconstruct(samples, femop.partition(fresh(mesh)), method=method)(queries),
        lambda: plain.interpolation(mesh, queries) @ plain.node_means(mesh, samples),
        agree=agree,
    )


@case("`reconstruct`, mean", solid, "cKDTree")
def mean(mesh):
    return from_cells(mesh, "mean", 0.1)


@case("`reconstruct`, linear", graded, "cKDTree, means")
def linear(mesh):
    return from_cells(mesh, "linear", 0.1)


@case("`reconstruct`, Shepard on bare points", graded, "cKDTree")
def shepard(mesh):
    queries, tags, samples = scattered(mesh), mesh.centroids, wave(mesh.centroids)

    def baseline():
        gaps, near = cKDTree(tags).query(queries, 32, workers=-1)
        weights = (1 - gaps / gaps[:, -1:]) ** 2 * mesh.volumes[near]
        return (weights * samples[near]).sum(axis=1) / weights.sum(axis=1)

    part = femop.Partition(tags, mesh.volumes)
    return Race(lambda: femop.reconstruct(samples, part)(queries), baseline, 1, 0.2)


@case("`Field.gradient`", solid, "cKDTree")
def gradient(mesh):
    queries, samples, cells = scattered(mesh), wave(mesh.points), mesh.cells[0][1]

    def baseline():
        nodes = cells[plain.locate(mesh.points, cells, queries)[0]]
        edges = mesh.points[nodes[:, 1:]] - mesh.points[nodes[:, :1]]
        return np.linalg.solve(edges, (samples[nodes[:, 1:]] - samples[nodes[:, :1]])[..., None])

    return Race(lambda: femop.reconstruct(samples, fresh(mesh)).gradient(queries), baseline, 1, 0.2)


@case("`transfer`, `transfer_matrix`", graded, "cKDTree")
def transfer(mesh):
    target, samples = mixed(len(mesh.volumes)), wave(mesh.points)

    def ours():
        source = fresh(mesh)
        return femop.transfer(samples, source, target), femop.transfer_matrix(source, target)

    return Race(ours, lambda: plain.interpolation(mesh, target.points) @ samples)


@case("`plot_mesh`", graded, "Matplotlib")
def plot(mesh):
    values = wave(mesh.centroids)

    def baseline():
        figure = Figure(dpi=150, layout="constrained")
        edges = {"edgecolors": "0.2", "antialiased": True} if len(values) <= 20_000 else {}
        figure.colorbar(
            figure.subplots().tripcolor(*mesh.points.T, mesh.cells[0][1], values, **edges)
        )
        figure.savefig("b.png")

    return Race(lambda: plot_mesh(mesh, values, "a.png"), baseline)
