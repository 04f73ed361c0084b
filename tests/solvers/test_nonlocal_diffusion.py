import numpy as np
import pytest
import skfem
from oracles import PROBLEMS, function_of, kernel_of
from shapes import box, moved
from skfem.models import laplace, mass, unit_load

import femop
from femop.solvers import nonlocal_diffusion

P1 = {1: skfem.ElementLineP1, 2: skfem.ElementTriP1, 3: skfem.ElementTetP1}


def basis_on(mesh, element=None):
    return skfem.Basis(mesh.to_skfem(), element or P1[mesh.dim]())


def power(exponent, radius, factor=1.0):
    return femop.Kernel(lambda x, y: factor * np.linalg.norm(x - y) ** -exponent, radius=radius)


def linear_energy(dim, exponent, radius):
    """½ ∫ κ(z) z₀² Π(1 - |zₖ|) dz: the energy of x₀ on the unit box, for a radius below 1."""
    angular = {1: [2, -2], 2: [np.pi, -4, 1], 3: [4 * np.pi / 3, -2 * np.pi, 8 / 3, -1 / 3]}
    powers = dim + 2 - exponent + np.arange(dim + 1)
    return np.sum(angular[dim] * radius**powers / powers) / 2


def depth(basis):
    return np.minimum(basis.doflocs, 1 - basis.doflocs).min(axis=0)


@pytest.mark.parametrize("exponent", [0, 1])
@pytest.mark.parametrize("ratio", [0.5, 1, 4])
@pytest.mark.parametrize("graded", [False, True])
def test_patch_test_and_energy_on_triangles(graded, ratio, exponent):
    mesh = box("triangle", 16, 0.02).graded([0.5, 0.5], 3) if graded else box("triangle", 16)
    radius, basis = ratio * mesh.h, basis_on(mesh)
    matrix, u = nonlocal_diffusion(power(exponent, radius), basis), basis.doflocs[0]
    force = np.abs(matrix @ (1 + 2 * u - basis.doflocs[1]))
    assert force[depth(basis) > radius + mesh.h].max() < 1e-10 * force.max()
    assert u @ matrix @ u == pytest.approx(linear_energy(2, exponent, radius), rel=5e-4)


@pytest.mark.parametrize(
    ("cell", "divisions", "exponent"),
    [("tetra", 4, 1), ("triangle", 6, 3.5), ("line", 8, 2.5)],
)
def test_patch_test_and_energy_in_any_dimension(cell, divisions, exponent):
    basis = basis_on(box(cell, divisions))
    matrix, u = nonlocal_diffusion(power(exponent, 0.22), basis), basis.doflocs[0]
    assert np.abs(matrix @ u)[depth(basis) > 0.49].max() < 1e-9 * np.abs(matrix @ u).max()
    assert u @ matrix @ u == pytest.approx(linear_energy(len(basis.doflocs), exponent, 0.22), 1e-3)
    dense = matrix.toarray()
    np.testing.assert_allclose(dense, dense.T, atol=1e-10 * dense.max())
    values = np.linalg.eigvalsh(dense) / dense.max()
    assert abs(values[0]) < 1e-10 < 1e-4 < values[1]


@pytest.mark.parametrize("element", [skfem.ElementTriP1(), skfem.ElementTriP2()])
def test_a_horizon_beyond_the_domain_gives_mass_matrices(element):
    basis = basis_on(box("triangle", 3, 0.05), element)
    load = unit_load.assemble(basis)
    exact = mass.assemble(basis).toarray() - np.outer(load, load)
    matrix = nonlocal_diffusion(power(0, 5.0), basis).toarray()
    assert np.linalg.norm(matrix - exact) < 2e-3 * np.linalg.norm(exact)


def test_patch_test_and_energy_on_distorted_quadrilaterals():
    basis = basis_on(box("quad", 6, 0.05), skfem.ElementQuad1())
    matrix, u = nonlocal_diffusion(power(1, 0.15), basis), basis.doflocs[0]
    assert np.abs(matrix @ u)[depth(basis) > 0.4].max() < 1e-9 * np.abs(matrix @ u).max()
    assert u @ matrix @ u == pytest.approx(linear_energy(2, 1, 0.15), rel=5e-4)


def test_a_tiny_horizon_gives_the_laplacian():
    basis, radius = basis_on(box("triangle", 4, 0.05)), 1e-4
    matrix = nonlocal_diffusion(power(0, radius, 8 / (np.pi * radius**4)), basis)
    assert abs(matrix - laplace.assemble(basis)).max() < 2e-3


def test_the_oracle_problem_converges_at_order_two():
    problem, errors = PROBLEMS["nonlocal_square"], []
    kernel = femop.Kernel(kernel_of(problem["kernel"]), radius=problem["horizon"])
    for divisions in (8, 16):
        basis = basis_on(box("triangle", divisions, 0.03))
        matrix, exact = nonlocal_diffusion(kernel, basis), function_of(problem["input"])
        load = -problem["values"][0] * unit_load.assemble(basis)
        free = np.flatnonzero(
            np.abs(basis_on(box("triangle", divisions)).doflocs - 0.5).max(0) < 0.13
        )
        u = skfem.solve(*skfem.condense(matrix, load, x=exact(basis.doflocs.T), I=free))
        errors.append(np.abs(u - exact(basis.doflocs.T)).max())
    assert errors[1] < 1e-3
    assert np.log2(errors[0] / errors[1]) > 1.7


def test_quadratic_elements_reproduce_a_quadratic():
    problem, basis = PROBLEMS["nonlocal_square"], basis_on(box("triangle", 8), skfem.ElementTriP2())
    kernel = femop.Kernel(kernel_of(problem["kernel"]), radius=problem["horizon"])
    force = nonlocal_diffusion(kernel, basis) @ function_of(problem["input"])(basis.doflocs.T)
    inner = depth(basis) > 0.37
    np.testing.assert_allclose(force[inner], -6 * unit_load.assemble(basis)[inner], atol=1e-11)


@pytest.mark.parametrize(("cell", "divisions"), [("triangle", 5), ("tetra", 2)])
def test_peridynamics_has_only_rigid_motions_in_its_null_space(cell, divisions):
    mesh = box(cell, divisions, 0.05)
    basis, dim = basis_on(mesh, skfem.ElementVector(P1[mesh.dim]())), mesh.dim
    bond = femop.Kernel(lambda x, y: np.outer(y - x, y - x) / np.linalg.norm(y - x) ** 3, 0.3)
    matrix = nonlocal_diffusion(bond, basis).toarray()
    values = np.linalg.eigvalsh(matrix) / matrix.max()
    assert np.count_nonzero(values < 1e-6) == np.count_nonzero(abs(values) < 1e-11) == 3 * dim - 3
    dilation = mesh.points.ravel()
    assert dilation @ matrix @ dilation == pytest.approx(dim * linear_energy(dim, 1, 0.3), 1e-3)


def test_kernels_that_vary_in_space_are_complex_or_are_blocks():
    basis = basis_on(box("triangle", 4))
    u, plain = basis.doflocs[0], nonlocal_diffusion(power(0, 0.3), basis)
    # The mean of x₁ over the bonds is ½, by symmetry.
    varying = nonlocal_diffusion(femop.Kernel(lambda x, y: 2j * x[1], radius=0.3), basis)
    assert u @ varying @ u == pytest.approx(1j * linear_energy(2, 0, 0.3), rel=1e-3)
    block = femop.Kernel(lambda x, y: np.ones((len(x), len(y))), radius=0.3, block=True)
    assert abs(nonlocal_diffusion(block, basis) - plain).max() < 1e-12


def test_two_horizons_a_narrow_peak_and_a_change_of_sign():
    basis = basis_on(box("triangle", 4))
    u = basis.doflocs[0]
    both = nonlocal_diffusion(power(0, 0.3) - power(1, 0.2, 0.1), basis)
    assert u @ both @ u == pytest.approx(
        linear_energy(2, 0, 0.3) - linear_energy(2, 1, 0.2) / 10, 1e-3
    )
    peak = nonlocal_diffusion(femop.Kernel(femop.kernels.gaussian(0.005), radius=0.3), basis)
    exact = np.pi * 0.005**4 - 6 * np.sqrt(np.pi / 2) * 0.005**5
    assert u @ peak @ u == pytest.approx(exact, rel=1e-3)


def test_map_coordinates_and_scalar_kernels_on_vectors():
    mesh = box("triangle", 4)
    plain = nonlocal_diffusion(power(1, 0.3), basis_on(mesh)).toarray()
    far = basis_on(moved(mesh, mesh.points + 4e6), skfem.ElementVector(skfem.ElementTriP1()))
    matrix = nonlocal_diffusion(power(1, 0.3), far).toarray()
    np.testing.assert_allclose(matrix, np.kron(plain, np.eye(2)), atol=1e-9 * plain.max())


def test_bad_input_is_refused():
    mesh = box("triangle")
    basis, kernel = basis_on(mesh), power(0, 0.3)
    for arguments, error, message in [
        ((femop.kernels.gaussian(), basis), ValueError, "horizon"),
        ((power(4, 0.3), basis), femop.KernelError, "too fast"),
        ((power(3, 0.3), basis_on(mesh, skfem.ElementTriP0())), femop.KernelError, "too fast"),
        ((np.eye(2) * kernel, basis), ValueError, "ElementVector"),
        ((kernel, mesh), TypeError, "Basis"),
        ((kernel, basis_on(mesh, skfem.ElementTriRT1())), ValueError, "Lagrange"),
        ((kernel, basis_on(mesh, skfem.ElementTriP1() * skfem.ElementTriP0())), ValueError, "Lagr"),
    ]:
        with pytest.raises(error, match=message):
            nonlocal_diffusion(*arguments)
