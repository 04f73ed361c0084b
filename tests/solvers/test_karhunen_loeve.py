import numpy as np
import pytest
import skfem
from oracles import PROBLEMS, kernel_of
from shapes import box, lifted, mixed
from skfem.models import mass

import femop
from femop.solvers import covariance, karhunen_loeve


def gaussian_eigenvalues(length, dim, count):
    """Products of the eigenvalues on [0, 1], which Gauss-Legendre points give to rounding."""
    x, w = np.polynomial.legendre.leggauss(60)
    table = np.exp(-((x[:, None] - x) ** 2) / (8 * length**2)) * np.sqrt(np.outer(w, w)) / 2
    values = np.linalg.eigvalsh(table)[-12:]
    return np.sort(np.prod(np.meshgrid(*[values] * dim), axis=0).ravel())[::-1][:count]


@pytest.mark.parametrize(
    ("name", "cell", "sizes"), [("kl_square", "triangle", (6, 24)), ("kl_cube", "tetra", (4, 8))]
)
def test_oracles_converge_at_order_two(name, cell, sizes):
    kernel, exact = kernel_of(PROBLEMS[name]["kernel"]), PROBLEMS[name]["values"]
    coarse, fine = (
        np.abs(karhunen_loeve(kernel, box(cell, n), 10).eigenvalues / exact - 1).max()
        for n in sizes
    )
    assert np.log(coarse / fine) / np.log(sizes[1] / sizes[0]) > 1.7


def test_a_smooth_kernel_converges_at_order_four_on_a_graded_mesh():
    kernel, exact = femop.kernels.gaussian(0.3), gaussian_eigenvalues(0.3, 2, 6)
    mesh = box("triangle", 5).graded([0, 0], 3)
    coarse, fine = (
        np.abs(karhunen_loeve(kernel, m, 6).eigenvalues / exact - 1).max()
        for m in (mesh, mesh.refined())
    )
    assert np.log2(coarse / fine) > 3.7


@pytest.mark.parametrize(
    "mesh", [box("quad9", 3, 0.05), mixed(2, 2).refined(), mixed(3, 2).refined()]
)
def test_other_cells(mesh):
    values = karhunen_loeve(femop.kernels.gaussian(0.7), mesh, 3).eigenvalues
    np.testing.assert_allclose(values, gaussian_eigenvalues(0.7, mesh.dim, 3), rtol=2e-3)


@pytest.mark.parametrize(
    ("kernel", "mesh"),
    [
        (femop.kernels.matern(0.2), box("quad", 14)),  # has double eigenvalues
        (femop.kernels.gaussian(3.0), lifted(box("triangle6", 6))),  # and these reach rounding
        (np.array([[2, 1], [1, 2]]) * femop.kernels.exponential(0.5), box("triangle", 9)),
        (lambda x, y: 1 + x[0] * y[0], box("triangle", 12)),
    ],
)
def test_the_iteration_agrees_with_the_dense_solver(kernel, mesh, monkeypatch):
    dense = karhunen_loeve(kernel, mesh, 12).eigenvalues
    monkeypatch.setattr(covariance, "_MOST_DENSE_UNKNOWNS", 0)
    monkeypatch.setattr(covariance, "_COARSE_POINTS", 0)
    np.testing.assert_allclose(
        karhunen_loeve(kernel, mesh, 12).eigenvalues, dense, atol=1e-8 * dense[0]
    )


def test_one_point_per_cell_on_meshes_that_resolve_the_kernel(monkeypatch):
    monkeypatch.setattr(covariance, "_MOST_GAUSS_POINTS", 0)
    monkeypatch.setattr(covariance, "_COARSE_POINTS", 200)
    values = karhunen_loeve(femop.kernels.gaussian(0.3), box("triangle", 80), 6, 1e-5).eigenvalues
    np.testing.assert_allclose(values, gaussian_eigenvalues(0.3, 2, 6), rtol=5e-4)


def test_modes_variance_and_random_fields():
    mesh, kernel = box("triangle", 10, 0.05), 3 * femop.kernels.gaussian(0.4)
    kl = karhunen_loeve(kernel, mesh, 20)
    gram = mass.assemble(skfem.Basis(mesh.to_skfem(), skfem.ElementTriP1()))
    np.testing.assert_allclose(kl.eigenvectors.T @ gram @ kl.eigenvectors, np.eye(20), atol=1e-10)
    assert kl.variance == pytest.approx(3)
    assert kl.captured == pytest.approx(gaussian_eigenvalues(0.4, 2, 20).sum(), abs=2e-4)
    points, part = np.array([[0.2, 0.3], [0.5, 0.6]]), femop.partition(mesh, degree=4)
    image = femop.integrate(kernel, kl.mode(0), part, at=points)
    np.testing.assert_allclose(image, kl.eigenvalues[0] * kl.mode(0)(points), rtol=1e-2)
    samples = np.array([kl.sample(seed)(points) for seed in range(400)])
    np.testing.assert_allclose(samples.T @ samples / 400, kernel(points, points), atol=0.6)
    np.testing.assert_array_equal(kl.sample(7)(points), samples[7])


def test_random_fields_are_inputs_for_studies():
    mesh = box("triangle", 4)
    kl = karhunen_loeve(femop.kernels.matern(0.5), mesh, 5)
    operator = femop.NeuralOperator([femop.Layer(femop.kernels.gaussian(0.3))])
    study = femop.refinement_study(operator, [kl.sample(0), kl.sample(1)], mesh, levels=3)
    assert study.orders[-1] == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize(
    ("kernel", "modes", "message"),
    [
        (lambda x, y: np.exp(x[0] - 2 * y[0]), 2, "symmetric"),
        (lambda x, y: np.linalg.norm(x - y), 2, "negative"),
        (lambda x, y: 0.0, 2, "not positive"),
        (femop.kernels.power_law(1.0), 2, "finite variance"),
        (1j * femop.kernels.gaussian(), 2, "real"),
        (femop.kernels.gaussian(), 10, "only 9 modes"),
        (femop.kernels.gaussian(), 0, "at least 1"),
    ],
)
def test_bad_input_is_refused(kernel, modes, message):
    with pytest.raises(ValueError, match=message):
        karhunen_loeve(kernel, box("triangle"), modes)
