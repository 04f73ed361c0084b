"""Every method, forced in turn, gives the product, its transpose and a cost."""

import numpy as np
import pytest
from reference import relative_error
from scipy.spatial.distance import cdist

from femop import Kernel, kernels
from femop.sums import Geometry, Request, assemble

A = np.random.default_rng(0).normal(size=(2, 3))


def skewed(x, y):
    return np.exp(-3 * np.sum((x - y - 0.1) ** 2))


def drifting(x, y):
    return np.exp(-(2 + x[0]) * np.sum((x - y) ** 2)) * (1 + y[-1])


def cusp(x, y):
    return np.exp(-(1 + x[0]) * np.linalg.norm(x - y))


def ridge(x, y):
    return (1 + (x - y)[0]) / (0.05 + np.linalg.norm(x - y))


def table(x, y):
    return np.multiply.outer(np.exp(-cdist(x, y) + 1j * x[:, :1]), A)


GAUSSIAN = kernels.gaussian(0.4)
CASES = [
    ("dense", GAUSSIAN, 0),
    ("dense", A * Kernel(drifting), 0),
    ("dense", kernels.matern(0.3, 1), 0),
    ("dense", Kernel(table, block=True), 0),
    ("sparse", kernels.wendland(0.15), 0),
    ("sparse", Kernel(drifting, radius=0.2), 0),
    ("sparse", Kernel(table, radius=0.1, block=True), 0),
    ("factored", Kernel(lambda x, y: A * (1 + x @ y) ** 2), 0),
    ("factored", kernels.low_rank(np.cos, lambda y: np.exp(1j * y)), 0),
    ("grid", GAUSSIAN, 1e-7),
    ("grid", Kernel(skewed), 1e-4),
    ("grid", A * Kernel(drifting), 1e-6),
    ("hierarchical", kernels.exponential(0.5), 1e-3),
    ("hierarchical", Kernel(ridge), 1e-3),
    ("hierarchical", Kernel(cusp), 1e-3),
]


@pytest.mark.parametrize("same_points", [True, False])
@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize(("method", "kernel", "tol"), CASES)
def test_product_and_transpose(method, kernel, tol, dim, same_points):
    random = np.random.default_rng(dim)
    count = 6000 * dim if method == "hierarchical" else 601
    y = random.random((count, dim)) ** 2
    x = y if same_points else random.random((count - 99, dim))
    weights = random.uniform(0.5, 2, count)
    expansion = kernel.expansion(dim, dim)
    request = Request(tol, methods=(method,), products=100)
    assembly = assemble(expansion, Geometry(x, y, weights), request)
    assert assembly.method == method
    assert assembly.exact == (tol == 0)
    assert all(0 < s.method.cost(1) <= s.method.cost(16) for s in assembly.stages)

    c_out, c_in = expansion.shape or (3, 3)
    rows = random.choice(len(x), 60)
    matrix = kernel(x[rows], y)
    pattern = "mnoi,n,nbi->mbo" if expansion.shape else "mn,n,nbi->mbi"
    for _ in range(3):  # later products may use what the first ones stored
        values = random.normal(size=(count, 2, c_in))
        sums = assembly.apply(values)
        expected = np.einsum(pattern, matrix, weights, values, optimize=True)
        assert relative_error(sums[rows], expected) < (tol or 1e-13)

    others = random.normal(size=sums.shape[:2] + (c_out,))
    back = assembly.transposed().apply(others)
    scale = np.linalg.norm(sums) * np.linalg.norm(others)
    assert abs(np.sum(sums * others) - np.sum(values * back)) < 1e-12 * scale
