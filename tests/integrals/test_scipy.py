import numpy as np
import pytest
from reference import kernel_matrix, relative_error
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.sparse.linalg import aslinearoperator, cg, eigsh, gmres
from scipy.spatial.distance import cdist
from shapes import box, moved

import femop
from femop import kernels
from femop.integrals import IntegralOperator, integrate

SQUARE = box("triangle", 5)
PART = femop.partition(moved(SQUARE, SQUARE.points**1.5))
AT = np.vstack([np.random.default_rng(0).random((20, 2)), PART.tags[:4] + 1e-8, PART.tags[7:9]])
MIX = np.array([[1, 2j], [0.5, -1], [0, 3]])
GAUSSIAN = kernels.gaussian(0.3)


def skewed(x, y):
    return np.exp(-np.sum((x - y) ** 2)) * (1 + x[0] + 2j * y[1])


def singular_block(x, y):
    return np.log(cdist(x, y))[..., None, None] * (MIX + x[:, :1, None, None])


KERNELS = {
    "scalar": femop.Kernel(skewed),
    "matrix": femop.Kernel(lambda x, y: MIX * skewed(x, y) + np.outer([1, 2, 3], y)),
    "radius": MIX * femop.Kernel(skewed, radius=0.3),
    "fourier": kernels.fourier([[1, 2]], [MIX]),
    "singular": kernels.laplace() + GAUSSIAN,
    "singular radius": MIX * femop.Kernel(kernels.laplace(), radius=0.3),
    "singular block": np.ones((2, 3)) @ femop.Kernel(singular_block, block=True) @ MIX.T,
}


def noise(*shape):
    random = np.random.default_rng(shape)
    return random.normal(size=shape) + 1j * random.normal(size=shape)


def test_matrix_holds_weighted_values_with_channels_together():
    values = kernel_matrix(lambda x, y: MIX * skewed(x, y), AT, PART.tags)
    exact = np.einsum("mnoi,n->moni", values, PART.weights).reshape(3 * len(AT), -1)
    matrix = IntegralOperator(MIX * femop.Kernel(skewed), PART, AT).toarray()
    assert relative_error(matrix, exact) < 1e-14


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("at", [None, AT], ids=["tags", "points"])
def test_every_form_agrees_with_the_products(name, at):
    operator = IntegralOperator(KERNELS[name], PART, at, cut_cells=name == "radius")
    matrix = operator @ np.eye(operator.shape[1])
    weights = PART.weights if at is None else np.linspace(1, 2, len(AT))
    outer = np.repeat(weights, len(matrix) // len(weights))
    inner = np.repeat(PART.weights, matrix.shape[1] // len(PART.weights))
    for form, exact in [
        (operator, matrix),
        (operator.T, matrix.T),
        (operator.H, matrix.conj().T),
        (operator.H.T, matrix.conj()),
        (operator.l2_adjoint(weights), matrix.conj().T * outer / inner[:, None]),
    ]:
        block, back = noise(form.shape[1], 3), noise(form.shape[0])
        assert relative_error(form @ block, exact @ block) < 1e-12
        assert relative_error(form @ block[:, 0], exact @ block[:, 0]) < 1e-12
        assert relative_error(form.rmatvec(back), exact.conj().T @ back) < 1e-12
        assert relative_error(form.toarray(), exact) < 1e-12
        assert relative_error(form.tosparse().toarray(), exact) < 1e-12
        assert relative_error(form.diagonal(), exact.diagonal()) < 1e-12


@pytest.mark.parametrize(
    ("method", "kernel", "tol"),
    [
        ("dense", KERNELS["scalar"], 0),
        ("sparse", femop.Kernel(skewed, radius=0.04), 0),
        ("factored", KERNELS["fourier"], 0),
        ("grid", KERNELS["scalar"], 1e-5),
        ("hierarchical", kernels.exponential(0.1), 1e-5),
        ("near field", kernels.laplace(), 1e-5),
    ],
)
def test_adjoint_identity_for_every_method(method, kernel, tol):
    part = femop.partition(box("triangle", 70, 0.05))
    at = np.random.default_rng(0).random((8000, 2))
    operator = IntegralOperator(kernel, part, at, tol)
    assert method in operator.method
    u, v = noise(operator.shape[0]), noise(operator.shape[1])
    image = operator @ v
    size = 1e-12 * np.linalg.norm(u) * np.linalg.norm(image)
    assert abs(np.vdot(u, image) - np.vdot(operator.H @ u, v)) < size
    assert abs(u @ image - (operator.T @ u) @ v) < size
    inner = np.repeat(part.weights, len(v) // len(part.weights))
    assert (
        abs(np.vdot(u, image) - np.vdot(operator.l2_adjoint(np.ones(8000)) @ u, inner * v)) < size
    )


def test_symmetric_kernel_is_its_own_l2_adjoint():
    operator = IntegralOperator(GAUSSIAN, PART, dtype=np.float32)
    adjoint, vector = operator.l2_adjoint(), np.arange(50, dtype=np.float32)
    assert (adjoint @ vector).dtype == adjoint.toarray().dtype == np.float32
    assert relative_error(adjoint @ vector, operator @ vector) < 1e-6
    with pytest.raises(ValueError, match="needs the weights"):
        IntegralOperator(GAUSSIAN, PART, AT).l2_adjoint()
    with pytest.raises(ValueError, match="50 positive numbers"):
        operator.l2_adjoint(np.zeros(50))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix])
def test_sparse_matrices_as_operands(kind):
    operator = IntegralOperator(KERNELS["scalar"], PART)
    matrix, vector = operator.toarray(), noise(50)
    other = kind(sparse.random_array((50, 50), density=0.1, rng=0))
    dense = other.toarray()
    assert relative_error(operator @ other, matrix @ dense) < 1e-14
    assert relative_error(other @ operator, dense @ matrix) < 1e-14
    assert relative_error(operator.rmatmat(other), matrix.conj().T @ dense) < 1e-14
    for composed, exact in [
        (operator + other, matrix + dense),
        (other + operator.T, dense + matrix.T),
        (operator - other, matrix - dense),
        (other - operator, dense - matrix),
        (other - 0.5 * operator, dense - 0.5 * matrix),
        (-operator / 2 + other, dense - 0.5 * matrix),
        (aslinearoperator(other) @ operator, dense @ matrix),
    ]:
        assert relative_error(composed @ vector, exact @ vector) < 1e-14


def test_scipy_solvers():
    operator = IntegralOperator(GAUSSIAN, PART)
    matrix, f = operator.toarray(), np.cos(PART.tags[:, 0])
    exact, identity = np.linalg.solve(np.eye(50) + matrix, f), sparse.eye_array(50)
    assert relative_error(gmres(identity + operator, f, rtol=1e-12)[0], exact) < 1e-10
    mass = sparse.diags_array(PART.weights)
    form = aslinearoperator(mass) @ operator
    assert relative_error(cg(form + aslinearoperator(mass), mass @ f, rtol=1e-12)[0], exact) < 1e-9
    largest = np.sort(np.linalg.eigvals(matrix).real)[-3:]
    assert relative_error(np.sort(eigsh(form, 3, mass, v0=f)[0]), largest) < 1e-10
    path = solve_ivp(lambda _, u: operator @ u, (0, 1), f, rtol=1e-9, atol=1e-12, vectorized=True)
    assert relative_error(path.y[:, -1], expm(matrix) @ f) < 1e-8


def test_explicit_forms_that_cannot_fit_are_refused():
    points = np.random.default_rng(0).random((1_000_000, 2))
    operator = IntegralOperator(GAUSSIAN, femop.Partition(points, np.ones(len(points))))
    for job in (operator.toarray, operator.T.tosparse, lambda: operator @ sparse.eye_array(10**6)):
        with pytest.raises(MemoryError, match="GB"):
            job()


def test_sparse_form_holds_only_the_pairs_within_the_radius():
    matrix = IntegralOperator(femop.Kernel(GAUSSIAN, radius=0.2), PART).tosparse()
    assert matrix.nnz == np.sum(cdist(PART.tags, PART.tags) <= 0.2)


def test_no_queries():
    operator = IntegralOperator(kernels.laplace(), PART, np.empty((0, 2)))
    assert operator.toarray().shape == operator.tosparse().shape == (0, 50)
    assert not (operator.T @ np.empty(0)).any()


def test_cut_cells_give_the_area_of_the_ball():
    kernel, at = femop.Kernel(lambda x, y: 1.0, radius=0.25), [[0.4, 0.55]]
    area = integrate(kernel, np.ones(50), PART, at, cut_cells=True)
    np.testing.assert_allclose(area, np.pi / 16, rtol=1e-3)
    with pytest.raises(ValueError, match="need a kernel with a radius"):
        integrate(GAUSSIAN, np.ones(50), PART, cut_cells=True)
    with pytest.raises(ValueError, match="need a mesh"):
        IntegralOperator(kernel, femop.Partition(PART.tags, PART.weights), cut_cells=True)


def test_a_cluster_gives_the_same_operator(client):
    for name, tol in (("matrix", 0), ("singular", 1e-8), ("singular radius", 0)):
        here = IntegralOperator(KERNELS[name], PART, AT)
        there = IntegralOperator(KERNELS[name], PART, AT, tol, executor=client)
        u, v = noise(here.shape[0]), noise(here.shape[1])
        assert relative_error(there @ v, here @ v) < 1e-12 + tol
        assert relative_error(there.H @ u, here.H @ u) < 1e-12 + tol
        assert there.method == here.method


@pytest.mark.parametrize("radius", [0.01, 0.7, None])
def test_the_sparse_form_of_balls_that_hold_many_sources(radius):
    random = np.random.default_rng(5)
    part = femop.Partition(random.random((40_000, 2)), random.uniform(1, 2, 40_000))
    at = random.random((9, 2))
    kernel = femop.Kernel(lambda x, y: np.outer([1, x[0]], [y[1], 2, x[1]]), radius)
    inside = np.linalg.norm(at[:, None] - part.tags, axis=2) <= (radius or np.inf)
    values = random.random((40_000, 3))
    inner = part.tags[:, 1] * values[:, 0] + 2 * values[:, 1] + at[:, 1:] * values[:, 2]
    sums = (inside * inner) @ part.weights
    matrix = femop.IntegralOperator(kernel, part, at).tosparse()
    np.testing.assert_allclose(matrix @ values.ravel(), np.c_[sums, at[:, 0] * sums].ravel())
