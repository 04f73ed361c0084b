"""Cases for kernels and their sums."""

import numpy as np
import plain
from scenes import Race, case, graded, mixed, solid, surface, wave
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from scipy.special import erf

import femop
from femop import kernels

TOL = 1e-5


def cauchy(x, y):
    return 1 / (1 + 25 * np.sum((x - y) ** 2))


def cauchy_profile(r):
    return 1 / (1 + 25 * r * r)


def matern_profile(r):
    s = np.sqrt(5) / 0.15 * r
    return (1 + s + s * s / 3) * np.exp(-s)


def radial(mesh, kernel, profile, *, queries=None, tol=0.0, channels=(), agree=None):
    part = femop.partition(mesh)
    values = np.random.default_rng(2).random((len(part.tags), *channels))
    at = part.tags if queries is None else part.tags[:: len(part.tags) // queries + 1] + 0.1
    rows, share = plain.first_rows(at, part.tags)
    return Race(
        lambda: femop.integrate(kernel, values, part, at, tol),
        lambda: plain.radial_sum(profile, rows, part.tags, (values.T * part.weights).T),
        share,
        agree or max(10 * tol, 1e-10),
    )


def reach_for(mesh, neighbours):
    return np.sqrt(neighbours / np.pi * np.median(mesh.volumes))


@case("`integrate`, exact, 500 queries", mixed)
def exact(mesh):
    return radial(mesh, cauchy, cauchy_profile, queries=500)


@case("`integrate`, Helmholtz, 500 queries", surface)
def complex_kernel(mesh):
    def profile(r):
        return np.exp(9j * r) / (4 * np.pi * r)

    return radial(mesh, kernels.helmholtz(9), profile, queries=500, agree=0.2)


@case("`integrate`, Matérn 5/2, `tol`", surface)
def matern(mesh):
    return radial(mesh, kernels.matern(0.15, 2.5), matern_profile, tol=TOL)


@case("`integrate`, Cauchy, `tol`", solid)
def smooth(mesh):
    return radial(mesh, cauchy, cauchy_profile, tol=TOL)


@case("`integrate`, Yukawa, `tol`", surface, "NumPy, uncorrected")
def singular(mesh):
    def profile(r):
        return np.where(r > 0, np.exp(-r / 0.3) / (4 * np.pi * r), 0)

    return radial(mesh, kernels.yukawa(0.3), profile, tol=TOL, agree=0.5)


@case("`integrate`, block form, `tol`", graded)
def block(mesh):
    def profile(r):
        return erf(4 * r + 0.5) / (1 + r)

    kernel = femop.Kernel(lambda x, y: profile(cdist(x, y)), block=True)
    return radial(mesh, kernel, profile, tol=TOL)


@case("`integrate`, 64 inputs, `tol`", mixed)
def many_inputs(mesh):
    return radial(mesh, cauchy, cauchy_profile, tol=TOL, channels=(64,))


@case("`integrate`, 100 calls of one query", graded)
def many_calls(mesh):
    part, kernel, values = femop.partition(mesh), femop.Kernel(cauchy), wave(mesh.centroids)
    queries = np.random.default_rng(3).random((100, 1, 2))
    return Race(
        lambda: [femop.integrate(kernel, values, part, at) for at in queries],
        lambda: [cauchy_profile(cdist(at, part.tags)) @ (part.weights * values) for at in queries],
        agree=1e-10,
    )


@case("`integrate`, 2 × 2 kernel, 500 queries", graded)
def matrix(mesh):
    part, at = femop.partition(mesh), np.random.default_rng(3).random((500, 2))
    values, (rows, share) = np.cos(part.tags), plain.first_rows(at, part.tags)

    def kernel(x, y):
        return np.outer(x - y, x - y) / (0.1 + np.sum((x - y) ** 2))

    def baseline():
        (p, q), (u, v) = part.tags.T.copy(), (values.T * part.weights)
        result = []
        for x, y in rows:
            a, b = x - p, y - q
            common = (a * u + b * v) / (0.1 + a * a + b * b)
            result.append([a @ common, b @ common])
        return np.array(result)

    return Race(lambda: femop.integrate(kernel, values, part, at), baseline, share, 1e-10)


@case("`integrate_gradient`, 500 queries", solid)
def sum_gradient(mesh):
    part, at = femop.partition(mesh), np.random.default_rng(3).random((500, 3))
    values, (rows, share) = wave(part.tags), plain.first_rows(at, part.tags)

    def baseline():
        charges = np.column_stack([np.ones(len(values)), part.tags]).T * (values * part.weights)
        sums = plain.radial_sum(lambda r: -50 * cauchy_profile(r) ** 2, rows, part.tags, charges.T)
        return rows * sums[:, :1] - sums[:, 1:]

    return Race(lambda: femop.integrate_gradient(cauchy, values, part, at), baseline, share, 1e-9)


def wendland_matrix(part, radius):
    return plain.radial_matrix(lambda r: (1 - r / radius) ** 2, radius, part.tags) * part.weights


@case("`IntegralOperator`, radius, 20 products", graded, "cKDTree, CSR")
def products(mesh):
    part, radius, values = femop.partition(mesh), reach_for(mesh, 20), wave(mesh.centroids)

    def repeated(operator):
        return [operator @ values for _ in range(20)][-1]

    return Race(
        lambda: repeated(femop.IntegralOperator(kernels.wendland(radius, 0), part)),
        lambda: repeated(wendland_matrix(part, radius).tocsr()),
        agree=1e-10,
    )


@case("`IntegralOperator.tosparse`", surface, "cKDTree, CSR")
def stored(mesh):
    part, radius = femop.partition(mesh), reach_for(mesh, 20)
    return Race(
        lambda: femop.IntegralOperator(kernels.wendland(radius, 0), part).tosparse().sum(),
        lambda: wendland_matrix(part, radius).tocsr().sum(),
        agree=1e-10,
    )


@case("`kernels.fourier`, 64 modes", mixed)
def fourier(mesh):
    part, values = femop.partition(mesh), np.random.default_rng(2).random(len(mesh.volumes))
    modes = np.indices((8, 8)).reshape(2, -1).T + 1
    amplitudes = np.random.default_rng(4).random(64)

    def baseline():
        waves = np.exp(2j * np.pi * (part.tags @ modes.T))
        return 2 * (waves @ (amplitudes * ((values * part.weights) @ waves).conj())).real

    kernel = kernels.fourier(modes, amplitudes)
    return Race(lambda: femop.integrate(kernel, values, part), baseline, 1, 1e-9)


@case("`kernels.low_rank`, rank 32", solid)
def low_rank(mesh):
    part, values = femop.partition(mesh), wave(mesh.centroids)
    directions = np.random.default_rng(4).standard_normal((2, 3, 32))
    phi, psi = (lambda p, d=d: np.tanh(p @ d) for d in directions)
    kernel = kernels.low_rank(phi, psi)
    return Race(
        lambda: femop.integrate(kernel, values, part),
        lambda: phi(part.tags) @ ((values * part.weights) @ psi(part.tags)),
        agree=1e-9,
    )


@case("`kernels.mlp`, radius", graded, "cKDTree")
def mlp(mesh):
    part, radius, random = femop.partition(mesh), reach_for(mesh, 10), np.random.default_rng(5)
    first, last = random.standard_normal((24, 4)), random.standard_normal((4, 24))
    values = random.random((len(part.tags), 4))
    kernel = kernels.mlp([(first, None), (last, None)], activation="tanh", radius=radius)

    def baseline():
        pairs = plain.radial_matrix(lambda r: 1 + 0 * r, radius, part.tags).tocoo()
        result, charges = np.zeros_like(values), values * part.weights[:, None]
        for start in range(0, pairs.nnz, 4096):
            i, j = pairs.row[start : start + 4096], pairs.col[start : start + 4096]
            terms = np.tanh(np.hstack([part.tags[i], part.tags[j]]) @ first.T) @ last.T
            np.add.at(result, i, terms * charges[j])
        return result

    return Race(lambda: femop.integrate(kernel, values, part), baseline, 1, 1e-9)


@case("`torch.integrate`, any module, with gradients", mixed, "PyTorch")
def autograd(mesh):
    import torch
    from torch import nn

    part, radius = femop.partition(mesh), reach_for(mesh, 10)
    module = nn.Sequential(nn.Linear(4, 24), nn.ELU(), nn.Linear(24, 4))
    values = torch.rand(len(part.tags), 4)

    def gradient(sums):
        return torch.autograd.grad(sums.square().sum(), module[0].weight)[0].numpy()

    def baseline():
        tree, points = cKDTree(part.tags), torch.tensor(part.tags).float()
        pairs = tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
        i, j = (torch.tensor(pairs[key].copy()) for key in "ij")
        charges = values * torch.tensor(part.weights).float()[:, None]
        terms = module(torch.cat([points[i], points[j]], 1)) * charges[j]
        return gradient(torch.zeros_like(values).index_add(0, i, terms))

    return Race(
        lambda: gradient(femop.torch.integrate(module, values, part, radius=radius)),
        baseline,
        1,
        1e-2,
    )
