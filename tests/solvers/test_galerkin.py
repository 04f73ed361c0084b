import numpy as np
import pytest
import skfem
from shapes import box

import femop
from femop.solvers import galerkin

ELEMENTS = [
    ("line", skfem.ElementLineP2()),
    ("triangle", skfem.ElementTriP0()),
    ("triangle", skfem.ElementTriP1()),
    ("triangle", skfem.ElementTriP2()),
    ("triangle", skfem.ElementDG(skfem.ElementTriP1())),
    ("triangle6", skfem.ElementTriP2()),
    ("quad", skfem.ElementQuad2()),
    ("tetra", skfem.ElementTetP1()),
    ("tetra", skfem.ElementTetP2()),
    ("hexahedron", skfem.ElementHex1()),
]


def load(basis, function):
    fine = skfem.Basis(basis.mesh, basis.elem, intorder=7, elements=basis.tind)
    return skfem.LinearForm(lambda v, w: function(w.x) * v).assemble(fine)


def distance(x, y):
    return np.linalg.norm(x - y)


@pytest.mark.parametrize(("cell", "element"), ELEMENTS)
def test_a_product_kernel_gives_the_product_of_two_loads(cell, element):
    basis = skfem.Basis(box(cell, 2, 0.05).to_skfem(), element, intorder=1)
    operator = galerkin(lambda x, y: np.exp(x[0] - 0.5 * y[-1]), basis)
    exact = np.outer(load(basis, lambda x: np.exp(x[0])), load(basis, lambda y: np.exp(-y[-1] / 2)))
    close = {"rtol": 0, "atol": 1e-3 * np.abs(exact).max()}
    np.testing.assert_allclose(operator.toarray(), exact, **close)
    np.testing.assert_allclose(operator @ np.eye(basis.N), operator.toarray(), atol=1e-14)
    np.testing.assert_allclose(operator.T @ np.eye(basis.N), operator.toarray().T, atol=1e-14)


@pytest.mark.parametrize("radius", [None, 1.5])
def test_complex_matrix_kernels_on_part_of_a_mesh(radius):
    mesh, matrix = box("triangle", 3).to_skfem(), np.array([[1, 2j], [3, 4]])
    scalar = skfem.Basis(mesh, skfem.ElementTriP1(), elements=np.arange(2, 14))
    vector = skfem.Basis(mesh, skfem.ElementVector(scalar.elem), elements=scalar.tind)
    operator = galerkin(femop.Kernel(lambda x, y: matrix * x[0] * (1 + y[1]), radius), vector)
    loads = np.outer(load(scalar, lambda x: x[0]), load(scalar, lambda y: 1 + y[1]))
    exact, identity = np.kron(loads, matrix), np.eye(vector.N)
    for result in (
        operator.tosparse().toarray(),
        operator @ identity,
        (operator.H @ identity).conj().T,
    ):
        assert np.linalg.norm(result - exact) < (5e-3 if radius else 1e-12) * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("cell", "element", "kernel", "exact"),
    [
        ("triangle", skfem.ElementTriP0(), lambda x, y: 1 / distance(x, y), 2.9732095982473785),
        ("triangle", skfem.ElementTriP2(), lambda x, y: 1 / distance(x, y), 2.9732095982473785),
        ("triangle", skfem.ElementTriP1(), lambda x, y: np.log(distance(x, y)), -0.80508672195),
        ("tetra", skfem.ElementTetP1(), lambda x, y: 1 / distance(x, y), 1.88231264438966),
        ("triangle", skfem.ElementTriP1(), distance, 0.5214054331647207),
    ],
)
def test_singular_kernels_give_the_box_integrals(cell, element, kernel, exact):
    basis = skfem.Basis(box(cell, 3, 0.05).to_skfem(), element)
    operator, ones = galerkin(kernel, basis), np.ones(basis.N)
    matrix = operator.toarray()
    assert ones @ (operator @ ones) == pytest.approx(exact, rel=1e-3)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-14)
    np.testing.assert_allclose(matrix @ ones, operator @ ones, atol=1e-13)


@pytest.mark.parametrize(
    ("cell", "element"),
    [
        ("triangle", skfem.ElementTriP0()),
        ("triangle", skfem.ElementTriP2()),
        ("quad", skfem.ElementQuad1()),
    ],
)
@pytest.mark.parametrize(("radius", "exponent"), [(0.02, 0), (0.3, 0), (0.3, 1), (0.9, 0)])
def test_kernels_with_a_radius(cell, element, radius, exponent):
    basis = skfem.Basis(box(cell, 4).to_skfem(), element)
    kernel = femop.Kernel(lambda x, y: distance(x, y) ** -exponent, radius)
    powers = np.arange(2, 5) - exponent
    exact = np.sum([2 * np.pi, -8, 2] * radius**powers / powers)
    assert galerkin(kernel, basis).tosparse().sum() == pytest.approx(exact, rel=1e-3)


def test_a_short_term_beside_a_global_one():
    basis = skfem.Basis(box("triangle", 3).to_skfem(), skfem.ElementTriP1())
    short, wide = femop.Kernel(lambda x, y: 1e3, 0.02), femop.kernels.gaussian(0.5)
    parts = galerkin(short, basis).toarray() + galerkin(wide, basis).toarray()
    np.testing.assert_allclose(galerkin(short + wide, basis) @ np.eye(basis.N), parts, atol=1e-14)


def test_a_kernel_narrower_than_the_cells_is_resolved_or_refused():
    basis, length = skfem.Basis(box("triangle", 4).to_skfem(), skfem.ElementTriP1()), 0.06
    exact = (np.sqrt(2 * np.pi) * length - 2 * length**2) ** 2
    assert galerkin(femop.kernels.gaussian(length), basis).toarray().sum() == pytest.approx(
        exact, 1e-4
    )
    with pytest.raises(femop.KernelError, match="too narrow"):
        galerkin(femop.kernels.gaussian(0.002), basis)


def test_fast_sums_keep_their_tolerance():
    basis = skfem.Basis(box("triangle", 32).to_skfem(), skfem.ElementTriP1())
    kernel, u = femop.kernels.gaussian(0.3), np.sin(5 * basis.doflocs[0])
    exact = galerkin(kernel, basis) @ u
    assert np.linalg.norm(galerkin(kernel, basis, 1e-6) @ u - exact) < 1e-6 * np.linalg.norm(exact)


def test_a_higher_degree_gives_the_closed_form_and_adds_to_sparse_matrices():
    basis = skfem.Basis(skfem.MeshTri().refined(1), skfem.ElementTriP1())
    G = femop.galerkin(lambda x, y: np.exp(3 * (x[0] - y[0])), basis, degree=14)
    ones, mass = np.ones(basis.N), skfem.BilinearForm(lambda u, v, _: u * v).assemble(basis)
    assert ones @ ((mass + G) @ ones) == pytest.approx(1 + (np.sinh(1.5) / 1.5) ** 2, rel=1e-12)
