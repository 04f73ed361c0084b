"""Cases for neural operators, the tools that examine them, and the solvers."""

import numpy as np
import plain
import skfem
from scenes import Race, case, fresh, graded, mixed, solid, surface, wave
from scipy.sparse.linalg import LinearOperator, eigsh, gmres
from skfem.models import laplace, mass
from sums import TOL, cauchy, cauchy_profile, reach_for

import femop
from femop import theory

LOCAL, MIXING = np.random.default_rng(6).standard_normal((2, 4, 4)) / 2
LAYER = femop.Layer(MIXING * femop.Kernel(cauchy), LOCAL, activation="tanh")
NETWORK = femop.NeuralOperator([LAYER, LAYER], np.ones((4, 1)), np.ones((1, 4)))


def one_sum(part, channels=()):
    """Return NumPy's sum at the tags, which dominates each baseline here, and its share."""
    rows, share = plain.first_rows(part.tags, part.tags)
    charges = np.ones((len(part.tags), *channels))
    return lambda: plain.radial_sum(cauchy_profile, rows, part.tags, charges), share


def against_sums(ours, part, count, channels=(4,)):
    baseline, share = one_sum(part, channels)
    return Race(ours, baseline, share / count)


@case("`NeuralOperator`, 2 layers, from samples", surface, "NumPy, 2 sums")
def network(mesh):
    part, samples = femop.partition(mesh), wave(mesh.centroids)
    return against_sums(lambda: NETWORK(samples, part, TOL)(part.tags), part, 2)


@case("its `gradient`, `with_derivatives`", graded, "NumPy, 3 sums")
def network_gradient(mesh):
    part, model = femop.partition(mesh), femop.NeuralOperator([LAYER, LAYER], np.ones((4, 3)))
    jet = femop.with_derivatives(wave, 1)
    return against_sums(lambda: model(jet, part, TOL).gradient(part.tags), part, 3)


@case("`random_operator`, saved, loaded and run", solid, "NumPy, 3 sums")
def stored_network(mesh):
    part = femop.partition(mesh)

    def ours():
        femop.save_operator(femop.random_operator(mesh), "model.safetensors")
        return femop.load_operator("model.safetensors")(wave, part, TOL)(part.tags)

    return against_sums(ours, part, 3, (8,))


@case("`refinement_study`, 3 levels up to this size", mixed, "NumPy, 2 sums")
def study(mesh):
    coarse = mixed(len(mesh.volumes) / 16)
    return against_sums(
        lambda: femop.refinement_study(NETWORK, wave, coarse, 3), femop.partition(mesh), 2
    )


@case("`audit`, up to this size", surface, "NumPy, 3 sums")
def audit(mesh):
    cells = 1 << max(round(np.log2(len(mesh.volumes))), 9)
    part = femop.partition(surface(cells))
    return against_sums(lambda: femop.audit(NETWORK, fresh(mesh), wave, max_cells=cells), part, 3)


@case("`evaluate_to_tolerance`, 1e-4", mixed, "NumPy, 1 sum at Gauss points")
def to_tolerance(mesh):
    part = femop.partition(mesh, degree=2)
    return against_sums(lambda: femop.evaluate_to_tolerance(NETWORK, wave, mesh, 1e-4), part, 1)


@case("`error_bound`", solid, "NumPy, 1 sum")
def bound(mesh):
    part = femop.partition(mesh)
    return against_sums(lambda: femop.error_bound(NETWORK, wave, part), part, 1)


@case("`theory.ledger`", graded, "NumPy, 3 sums")
def ledger(mesh):
    def ours():
        return theory.ledger(NETWORK, lambda a, points: a(points), [wave], mesh)

    return against_sums(ours, femop.partition(mesh), 3)


@case("`theory.laplace_modes`, `encode_map_decode`", graded, "scikit-fem, ARPACK")
def modes(mesh):
    def ours():
        found = theory.laplace_modes(mesh, 8)
        return theory.encode_map_decode(found, np.eye(8), found)(wave, femop.partition(mesh))(
            mesh.points
        )

    def baseline():
        basis = skfem.Basis(mesh.to_skfem(), skfem.ElementTriP1())
        gram = mass.assemble(basis)
        vectors = eigsh(laplace.assemble(basis), 8, gram, sigma=-1)[1]
        return vectors @ (vectors.T @ (gram @ wave(mesh.points)))

    return Race(ours, baseline)


@case("`galerkin`, one product", graded, "NumPy, 1 sum at Gauss points")
def galerkin(mesh):
    basis, values = skfem.Basis(mesh.to_skfem(), skfem.ElementTriP1()), wave(mesh.points)
    part = femop.partition(mesh, degree=2)
    return against_sums(lambda: femop.galerkin(cauchy, basis, TOL) @ values, part, 1, ())


@case("`nonlocal_diffusion`, horizon of 2 cells", graded, "cKDTree, degree 4")
def diffusion(mesh):
    basis, radius = skfem.Basis(mesh.to_skfem(), skfem.ElementTriP1()), reach_for(mesh, 12)
    kernel = femop.Kernel(cauchy, radius=radius)
    rule = femop.partition(mesh, degree=4)
    # Only some of the pairs of Gauss points fit in memory.
    tags = rule.tags[-600_000:]

    def baseline():
        shapes = plain.interpolation(mesh, tags).multiply(rule.weights[-len(tags) :, None]).tocsr()
        return shapes.T @ (plain.radial_matrix(cauchy_profile, radius, tags) @ shapes)

    return Race(
        lambda: femop.nonlocal_diffusion(kernel, basis), baseline, len(tags) / len(rule.tags)
    )


def krylov_products(solve):
    """Return how many products a Krylov method needs, which hardly depends on the size."""
    part, count = femop.partition(mixed(500)), 0
    matrix = femop.IntegralOperator(cauchy, part).toarray()

    def product(vector):
        nonlocal count
        count += 1
        return matrix @ vector

    solve(LinearOperator(matrix.shape, product, dtype=float))
    return count


@case("`solve_fredholm`", surface, "NumPy, GMRES")
def fredholm(mesh):
    part = femop.partition(mesh)

    def solve(K):
        gmres(
            LinearOperator(K.shape, lambda v: v - 3 * (K @ v), dtype=float),
            np.ones(K.shape[0]),
            rtol=TOL,
        )

    return against_sums(
        lambda: femop.solve_fredholm(cauchy, wave, part, 3, TOL), part, krylov_products(solve), ()
    )


@case("`karhunen_loeve`, 10 modes", mixed, "NumPy, ARPACK")
def expansion(mesh):
    products = krylov_products(lambda K: eigsh(K, 10, tol=TOL))
    part = femop.partition(mesh, "vertex")
    return against_sums(lambda: femop.karhunen_loeve(cauchy, mesh, 10, TOL), part, products, ())
