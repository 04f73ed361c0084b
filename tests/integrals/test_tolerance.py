"""The promise of `tol`, on kernels and point sets that are hard in different ways."""

import logging

import numpy as np
import pytest
from reference import relative_error
from scipy.spatial.distance import cdist

import femop
from femop import Kernel, Partition, integrate, kernels
from femop.sums import checking

RANDOM = np.random.default_rng(0)


def points(kind, count):
    if kind == "sphere":
        tags = RANDOM.normal(size=(count, 3))
        return tags / np.linalg.norm(tags, axis=1, keepdims=True)
    return {
        "square": lambda: RANDOM.random((count, 2)),
        "graded": lambda: RANDOM.random((count, 2)) ** 5,
        "map": lambda: RANDOM.random((count, 2)) + [5e5, 5.4e6],
        "cube": lambda: RANDOM.random((count, 3)),
        "flat": lambda: RANDOM.random((count, 3)) * [1, 1, 0],
    }[kind]()


def gibbs(x, y):
    spread = (0.2 + 0.1 * x[0]) ** 2 + (0.2 + 0.1 * y[0]) ** 2
    return np.exp(-np.sum((x - y) ** 2) / spread) / spread


def dipole(x, y):
    return np.outer([1, x[0]], x - y) / np.sum((x - y) ** 2)


def true_error(result, kernel, values, part, at):
    rows = RANDOM.choice(len(at), 1500, replace=False)
    return relative_error(result[rows], integrate(kernel, values, part, at=at[rows]))


@pytest.mark.parametrize(
    ("kernel", "kind", "tol", "method"),
    [
        (kernels.gaussian(0.1), "square", 1e-12, "grid"),
        (kernels.gaussian(0.005), "square", 1e-6, None),
        (kernels.gaussian(0.1), "map", 1e-6, "grid"),
        (kernels.gaussian(0.2), "cube", 1e-8, "grid"),
        (kernels.gaussian(0.2), "flat", 1e-8, "grid"),
        (gibbs, "square", 1e-9, "grid"),
        (gibbs, "sphere", 1e-3, None),
        (kernels.laplace(), "square", 1e-12, "hierarchical"),
        (kernels.laplace(), "graded", 1e-8, "hierarchical"),
        (kernels.laplace(), "map", 1e-10, "hierarchical"),
        (kernels.laplace(), "sphere", 1e-5, "hierarchical"),
        (kernels.matern(0.2), "cube", 1e-4, "hierarchical"),
        (kernels.helmholtz(4), "sphere", 1e-3, "hierarchical"),
        (dipole, "square", 1e-5, "hierarchical"),
        (
            Kernel(lambda x, y: np.exp((1j - 1) * cdist(x, y)), block=True),
            "square",
            1e-3,
            "hierarchical",
        ),
    ],
)
def test_fast_method_keeps_the_promise(kernel, kind, tol, method):
    count = 6000 if getattr(kernel, "_block", False) else 30_000
    part = Partition(points(kind, count), RANDOM.uniform(0.1, 1, count))
    values = RANDOM.normal(size=(count, 2) if kernel is dipole else count)
    operator = femop.IntegralOperator(kernel, part, tol=tol)
    assert operator.method == method or (method is None and operator.method != "dense")
    result = (operator @ values.ravel()).reshape(values.shape)
    assert true_error(result, kernel, values, part, part.tags) < tol


@pytest.mark.parametrize("kernel", [kernels.gaussian(0.1), kernels.laplace()])
@pytest.mark.parametrize("shift", [0.0, 0.9, 1.3])
def test_separate_targets_and_local_or_cancelling_inputs(kernel, shift):
    part, at = (
        Partition(points("square", 20_000), np.ones(20_000)),
        points("graded", 15_000) + shift,
    )
    spike = np.arange(20_000) == 7
    wave = np.cos(40 * part.tags[:, 0])
    for values in (spike, wave):
        result = integrate(kernel, values, part, at=at, tol=1e-6)
        assert true_error(result, kernel, values, part, at) < 1e-6


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x, y: np.exp(-np.abs(x - y).sum()),
        lambda x, y: np.cos(3000 * np.linalg.norm(x - y)),
    ],
)
def test_kernel_that_will_not_compress_is_summed_exactly_and_says_so(kernel, caplog):
    part, values = Partition(points("square", 9000), np.ones(9000)), RANDOM.normal(size=9000)
    with caplog.at_level(logging.INFO, "femop"):
        result = integrate(kernel, values, part, tol=1e-6)
    assert "exact" in caplog.text
    assert true_error(result, kernel, values, part, part.tags) < 1e-13


def test_a_method_that_falls_short_is_tightened(monkeypatch):
    asked = []

    def careless(kernel, geometry, request):
        asked.extend([request.tol] if request.tol else [])
        return real(kernel, geometry, request._replace(tol=1000 * request.tol))

    real = checking.assemble
    monkeypatch.setattr(checking, "assemble", careless)
    part, values = Partition(points("square", 20_000), np.ones(20_000)), RANDOM.normal(size=20_000)
    result = integrate(kernels.laplace(), values, part, tol=1e-7)
    assert len(asked) > 1
    assert asked[-1] < 1e-8
    assert true_error(result, kernels.laplace(), values, part, part.tags) < 1e-7


def test_operator_is_linear_to_rounding():
    part = Partition(points("square", 20_000), np.ones(20_000))
    operator = femop.IntegralOperator(kernels.exponential(0.3), part, tol=1e-3)
    u, v = RANDOM.normal(size=(2, 20_000))
    assert operator.method == "hierarchical"
    assert relative_error(operator @ (u + 2 * v), operator @ u + 2 * (operator @ v)) < 1e-12


def test_a_narrow_feature_between_the_sampled_rows_is_found():
    def kernel(x, y):
        bump = np.exp(-np.sum((x - 0.4) ** 2 + (y - 0.6) ** 2) / 0.02**2)
        return np.exp(-np.sum((x - y) ** 2)) * (1 + bump)

    for seed in range(6):
        random = np.random.default_rng(seed)
        part = Partition(np.round(32 * random.random((6000, 2))) / 32, np.ones(6000))
        values = random.normal(size=6000)
        result = integrate(kernel, values, part, tol=1e-7)
        assert relative_error(result, integrate(kernel, values, part)) < 1e-7
