import numpy as np
import pytest
from oracles import PROBLEMS, function_of, kernel_of
from shapes import box, moved

import femop
from femop.solvers import ConvergenceError, solve_fredholm

FREDHOLM = [name for name, problem in PROBLEMS.items() if problem["kind"] == "fredholm"]


def oracle_error(name, level, **rule):
    problem, square = PROBLEMS[name], box("triangle", 4)
    strip = moved(square, square.points * [2, 1] - [1, 0])
    mesh = femop.sample_mesh("lshape") if "lshape" in name else strip
    kernel, f = kernel_of(problem["kernel"]), function_of(problem["input"])
    part = femop.partition(mesh.refined(level), **rule)
    u = solve_fredholm(kernel, f, part, scale=problem["lam"], tol=1e-12)
    return np.abs(u(problem["query_points"]) - problem["values"]).max()


@pytest.mark.parametrize("name", FREDHOLM)
@pytest.mark.parametrize(("rule", "order"), [({}, 2), ({"tags": "vertex"}, 2), ({"degree": 2}, 3)])
def test_oracles_converge_at_the_order_of_the_rule(name, rule, order):
    assert np.log2(oracle_error(name, 0, **rule) / oracle_error(name, 1, **rule)) > order - 0.2


def dense_solution(kernel, f, part, scale):
    matrix = femop.IntegralOperator(kernel, part)
    identity = np.eye(matrix.shape[0])
    return np.linalg.solve(identity - scale * (matrix @ identity), f.ravel()).reshape(f.shape)


@pytest.mark.parametrize("scale", [0, 0.5, -1e4, 40.0, 3j])
def test_the_tolerance_holds_against_a_dense_solve(scale):
    part, kernel = femop.partition(box("tetra", 4, 0.05)), femop.kernels.exponential(0.3)
    f = np.cos(3 * part.tags[:, 0])
    exact, u = dense_solution(kernel, f, part, scale), solve_fredholm(kernel, f, part, scale, 1e-6)
    assert np.linalg.norm(u.values - exact) < 1e-6 * np.linalg.norm(exact)


def test_matrix_kernels_channels_and_batches():
    part, scalar = femop.partition(box("triangle", 4), "vertex"), femop.kernels.gaussian(0.3)
    f = np.random.default_rng(0).standard_normal((3, len(part.tags), 2))
    matrix = np.array([[1, 2], [0.5j, -1]]) * scalar
    for kernel, dense in (matrix, matrix), (scalar, np.eye(2) * scalar):
        exact = np.array([dense_solution(dense, member, part, 1.0) for member in f])
        np.testing.assert_allclose(solve_fredholm(kernel, f, part)(part.tags), exact, atol=1e-7)


def test_a_singular_kernel():
    # u = 1 solves the equation whose f is made with the potential of the unit square.
    def f(points):
        a, b = np.stack([points, 1 - points]).T
        a, b = a[:, :, None], b[:, None]
        return 1 + (a * np.arcsinh(b / a) + b * np.arcsinh(a / b)).sum(axis=(1, 2))

    part = femop.partition(box("triangle", 6, 0.05))
    u = solve_fredholm(lambda x, y: 1 / np.linalg.norm(x - y), f, part, scale=-1.0)
    np.testing.assert_allclose(u([[0.5, 0.5], [0.01, 0.3], part.tags[7] + 1e-9]), 1, atol=1e-3)


def test_fast_sums_keep_the_tolerance():
    part = femop.partition(box("triangle", 60))
    u, exact = (
        solve_fredholm(femop.kernels.gaussian(0.2), 1.0, part, 4.0, tol).values
        for tol in (1e-5, 1e-11)
    )
    assert np.linalg.norm(u - exact) < 1e-5 * np.linalg.norm(exact)


@pytest.mark.parametrize("f", [1.0, 0.0, lambda points: points[:, 0] - 0.5])
def test_a_scale_at_an_eigenvalue_is_an_error(f):
    part, kernel = femop.partition(box("triangle", 4)), femop.kernels.gaussian(0.3)
    second = np.linalg.eigvalsh(kernel(part.tags, part.tags) / 32)[-2]
    for arguments in (lambda x, y: 1.0, f, part, 1.0), (kernel, f, part, 1 / second):
        with pytest.raises(ConvergenceError, match="eigenvalue"):
            solve_fredholm(*arguments)


def test_bad_input_is_refused():
    part, kernel = femop.partition(box("triangle")), femop.kernels.gaussian()
    for arguments, message in [
        ((kernel, np.ones(3), part), "f must have shape"),
        ((kernel, np.nan, part), "finite"),
        ((kernel, 1.0, part, [1, 2]), "one number"),
        ((np.ones((2, 1)) * kernel, 1.0, part), "square"),
    ]:
        with pytest.raises(ValueError, match=message):
            solve_fredholm(*arguments)
