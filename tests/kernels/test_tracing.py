import math
import pickle
import types

import numpy as np
import pytest
import scipy.special
from reference import kernel_matrix, plain_sum, relative_error
from scipy.spatial.distance import cdist

import femop
from femop import Kernel, KernelError

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.random((9, 3)), RANDOM.random((37, 3))
PART = femop.Partition(Y, RANDOM.uniform(0.5, 2, len(Y)))
A, B = RANDOM.normal(size=(2, 2, 3))
norm = np.linalg.norm


def stokeslet(x, y):
    d = x - y
    return np.eye(3) / norm(d) + np.outer(d, d) / norm(d) ** 3


def in_place(x, y):
    d = x - y
    d *= 2
    total = 0
    for entry in d:
        total += entry * entry
    return total


def fills_zeros(x, y):
    matrix = np.zeros((2, 3))
    matrix[0, 1] = np.asarray(x, dtype=float) @ y
    matrix[1] += np.maximum(np.array([x[0], 0.5, y[1]]), y)
    return matrix


STYLES = {
    "fills zeros": fills_zeros,
    "sum": lambda x, y: np.exp(-2 * np.sum((x - y) ** 2)),
    "method": lambda x, y: 1 / (1 + ((x - y) ** 2).sum() + (x - y).dot(x) ** 2 + (x * y).mean()),
    "matmul": lambda x, y: np.cos((x - y) @ A.T @ B @ y) + np.einsum("i,i", x, y),
    "norms": lambda x, y: norm(x - y, 1) + norm(x - y, np.inf) * np.prod(np.abs(x - y)),
    "jumps": lambda x, y: np.where((norm(x - y) < 0.6) & ~(x[0] > y[0]), 1.5, np.sign(x[1] - y[1])),
    "counts": lambda x, y: np.sum(x > y) + ((x[0] > y[0]) + (x[1] > y[1])) + np.all(x < y + 0.5),
    "kinks": lambda x, y: np.clip(x @ y, 0.5, 1) + np.maximum(0, 1 - norm(x - y)) ** 4,
    "powers": lambda x, y: norm(x - y) ** 1.3 + 2 ** (x @ y) + (x @ y) ** -2.5 + np.log10(x @ y),
    "rounding": lambda x, y: np.floor(3 * x @ y) + np.ceil(x[0] - y[0]) + np.tanh(x @ y),
    "no vector code": lambda x, y: np.arctan2(x[0], y[1]) + (x[0] - y[0]) % 0.3 + x[0] ** y[0],
    "special": lambda x, y: scipy.special.erf(norm(x - y)) * np.sinc(x[0] - y[0]),
    "hankel": lambda x, y: scipy.special.hankel1(0, 3 * norm(x - y)),
    "complex": lambda x, y: np.exp(2j * norm(x - y)) / (1 + 1j * x @ y) * abs(1j + x[0] * y[0]),
    "constant": lambda x, y: 2.5,
    "one point": lambda x, y: np.sin(y[0]) + x[1],
    "matrix": lambda x, y: A * np.exp(-norm(x - y)) + B * x[0] * y[1] + 1,
    "constant matrix": lambda x, y: A,
    "entries": lambda x, y: np.exp(np.array([[x[0] * y[0], 0.0, x @ y], [1.0, y[1], x[2]]])),
    "stokeslet": stokeslet,
    "cross": lambda x, y: np.diag(np.cross(x, y)) * 1j + np.stack([x, y, x - y]),
    "in place": in_place,
    "inside a kernel": lambda x, y: femop.kernels.wendland(0.8)(x, y) * x[0],
    "zero": lambda x, y: 0 * x[0],
}


@pytest.mark.parametrize("name", STYLES)
def test_traced_function_sums_like_numpy(name):
    matrix = kernel_matrix(STYLES[name], X, Y)
    values = RANDOM.normal(size=(len(Y), 3))
    expected = plain_sum(matrix, PART.weights, values)
    result = femop.integrate(STYLES[name], values, PART, at=X)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-13 * np.abs(expected).max())
    np.testing.assert_allclose(Kernel(STYLES[name])(X, Y), matrix, rtol=1e-12, atol=1e-13)


def test_points_of_different_dimensions():
    def kernel(x, y):
        return np.exp(-np.sum((x - y[:2]) ** 2)) * (1 + y[2])

    expected = plain_sum(kernel_matrix(kernel, X[:, :2], Y), PART.weights, Y[:, 0])
    assert relative_error(femop.integrate(kernel, Y[:, 0], PART, at=X[:, :2]), expected) < 1e-14


def swallows_errors(x, y):
    try:
        return math.exp(x[0] - y[0])
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: math.exp(-norm(x - y)),
        lambda x, y: 1.0 if norm(x - y) < 0.3 else 0.0,
        lambda x, y: max(0, 1 - norm(x - y)),
        lambda x, y: np.interp(norm(x - y), [0, 1], [1, 0]),
        lambda x, y: x[0] if isinstance(y[0], float) else y[0],
        lambda x, y: np.random.default_rng().random() * x[0],
        swallows_errors,
    ],
)
def test_untraceable_function_is_told_the_block_form(function):
    with pytest.raises(KernelError, match=r"cannot be traced.*block=True"):
        femop.integrate(function, Y[:, 0], PART)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: x - y, r"shape \(3,\)"),
        (lambda x, y: x[5], "IndexError"),
        (lambda x: 1.0, "TypeError"),
        (lambda x, y: None, "None"),
    ],
)
def test_faulty_function_is_named(function, message):
    with pytest.raises(KernelError, match=message):
        femop.integrate(function, Y[:, 0], PART)


@pytest.mark.parametrize("factor", [1.0, 1 + 2j, A])
@pytest.mark.parametrize("radius", [None, 0.5])
def test_block_form(factor, radius):
    def block(x, y):
        return np.multiply.outer(np.interp(cdist(x, y), [0, 2], [1, 0]), factor)

    matrix = (block(X, Y).T * (cdist(Y, X) <= (radius or np.inf))).T
    result = femop.integrate(Kernel(block, radius, block=True), Y, PART, at=X)
    assert relative_error(result, plain_sum(matrix, PART.weights, Y)) < 1e-14


def test_block_form_of_the_wrong_shape():
    with pytest.raises(KernelError, match=r"must return \(m, n\)"):
        femop.integrate(Kernel(lambda x, y: cdist(y, x), block=True), Y, PART)


RATE = 1.0


def helper(r2):
    return np.exp(-RATE * r2)


class Callable:
    scale = 1.0

    def __call__(self, x, y):
        return self.scale * RATE * (x @ y)


def test_kernel_copies_what_it_captures_and_a_function_does_not(monkeypatch):
    weights, settings, number, instance = np.ones(3), types.SimpleNamespace(a=1.0), 1.0, Callable()

    def function(x, y, defaults={"b": 1.0}):  # noqa: B006
        scaled = helper(np.sum(weights * (x - y) ** 2)) * settings.a * number * defaults["b"]
        return scaled + instance(x, y)

    kernel, before = Kernel(function), kernel_matrix(function, X, Y)
    femop.integrate(function, Y, PART, at=X)
    weights[0], settings.a, number, instance.scale = 2.0, 3.0, 4.0, 5.0
    function.__defaults__[0]["b"] = 6.0
    monkeypatch.setitem(globals(), "RATE", 7.0)
    for used, matrix in [(kernel, before), (function, kernel_matrix(function, X, Y))]:
        expected = plain_sum(matrix, PART.weights, Y)
        assert relative_error(femop.integrate(used, Y, PART, at=X), expected) < 1e-14


@pytest.mark.parametrize(
    ("function", "symmetric", "stationary", "separable"),
    [
        (STYLES["sum"], True, True, False),
        (
            lambda x, y: np.exp(-np.abs(x / 2 - y / 2).sum()) * np.cos(y[0] - x[0]),
            True,
            True,
            False,
        ),
        (lambda x, y: np.sin(x @ y) / (1 + norm(x - y) ** 2), True, False, False),
        (lambda x, y: np.sin(x[0]) * np.exp(-norm(x - y)) * np.sin(y[0]), True, False, False),
        (lambda x, y: np.sin(x[0] - y[0]), False, True, False),
        (lambda x, y: np.exp(x[0] - y[1]), False, False, False),
        (lambda x, y: np.exp(x[0] - 2 * y[0]), False, False, False),
        (lambda x, y: np.exp(x[0] * y[0] + 1e-9 * x[0]), False, False, False),
        (lambda x, y: np.where(x[0] < y[0], 1.0, 0.0), False, False, False),
        (lambda x, y: (x[0] - y[0]) ** 3, False, True, False),
        (lambda x, y: (1 + x @ y) ** 2 / np.exp(y[0]), False, False, True),
    ],
)
def test_structure(function, symmetric, stationary, separable):
    (term,) = Kernel(function).expansion(3, 3).terms
    facts = term.core.symmetric, term.core.stationary, bool(term.core.products)
    assert facts == (symmetric, stationary, separable)


def test_a_new_length_needs_no_new_code():
    cores = (femop.kernels.matern(length).expansion(3, 3).terms[0].core for length in (0.3, 0.7))
    assert len({core.program.template for core in cores}) == 1


def test_algebra():
    g, w = femop.kernels.gaussian(0.4), femop.kernels.wendland(0.7)
    kernel = A.T @ (A * g + B * w * 2j - A * g / 4) @ np.diag([1.0, 2.0, 3.0])
    inner = np.multiply.outer(g(X, Y), 0.75 * A) + np.multiply.outer(w(X, Y), 2j * B)
    expected = plain_sum(A.T @ inner * [1, 2, 3], PART.weights, Y)
    assert relative_error(femop.integrate(kernel, Y, PART, at=X), expected) < 1e-14
    assert len(kernel.expansion(3, 3).terms) == 2
    assert relative_error(pickle.loads(pickle.dumps(kernel))(X, Y), kernel(X, Y)) == 0
    with pytest.raises(KernelError, match="cannot be added"):
        (A * g + w).shape(3)
    with pytest.raises(KernelError, match="channels do not match"):
        (A @ (B * g)).shape(3)
