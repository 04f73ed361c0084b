import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import plain_sum, relative_error
from scipy.spatial.distance import cdist

import femop
from femop import KernelError, Partition, integrate, kernels

RANDOM = np.random.default_rng(0)
MAP = np.array([5e5, 5.4e6])


def gauss(x, y):
    return np.exp(-2 * np.sum((x - y) ** 2))


def cloud(count, dim=2, origin=0.0, size=1.0):
    return Partition(origin + size * RANDOM.random((count, dim)), RANDOM.uniform(0.5, 2, count))


def gauss_matrix(x, y):
    return np.exp(-2 * cdist(x, y, "sqeuclidean"))


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_numpy_at_any_size(seed):
    random = np.random.default_rng(seed)
    m, n = random.choice([1, 3, 17, 255, 257, 1030], 2)
    part = cloud(n, origin=MAP * (seed % 2))
    at = part.tags if seed % 3 == 0 else cloud(m, origin=MAP * (seed % 2)).tags
    values = random.normal(size=(2, n, random.choice([1, 2, 5, 40])))
    expected = (gauss_matrix(at, part.tags) * part.weights) @ values
    assert relative_error(integrate(gauss, values, part, at=at), expected) < 1e-13


def test_shapes_and_types():
    part, at, matrix = cloud(30), cloud(7).tags, np.ones((4, 1))
    assert integrate(gauss, np.ones(30, int), part, at=at).shape == (7,)
    assert integrate(gauss, np.ones((30, 1)), part).shape == (30, 1)
    assert integrate(matrix * kernels.gaussian(), np.ones(30), part).shape == (30, 4)
    assert integrate(gauss, np.ones(30), part, at=np.empty((0, 2))).shape == (0,)
    for given, dtype, expected in [
        ("f", None, "f"),
        ("f", "d", "d"),
        ("d", "f", "f"),
        ("F", None, "F"),
    ]:
        assert integrate(gauss, np.ones(30, given), part, dtype=dtype).dtype.char == expected
    values = np.exp(1j * part.tags[:, 0])
    expected = plain_sum(gauss_matrix(at, part.tags), part.weights, values)
    result = integrate(gauss, lambda p: np.exp(1j * p[:, 0]), part, at=at)
    assert relative_error(result, expected) < 1e-14


@pytest.mark.parametrize(
    ("kernel", "origin", "size", "single"),
    [
        (gauss, 0.0, 1.0, True),
        (gauss, MAP, 1.0, True),
        (lambda x, y: gauss(x * 1e9, y * 1e9), 0.0, 1e-9, True),
        (gauss, 0.0, 2e3, None),  # narrow beside the domain
        (lambda x, y: np.cos(x[0] * y[0] / 1e5), MAP, 1.0, False),  # a phase of 2.5e6
    ],
)
def test_float32_is_right_to_float32(kernel, origin, size, single):
    part = cloud(2500, origin=origin, size=size)
    at = part.tags + 0.3 * min(size, 1)
    values = RANDOM.random(2500).astype(np.float32)
    operator = femop.IntegralOperator(kernel, part, at=at, dtype=np.float32)
    expected = plain_sum(femop.Kernel(kernel)(at[:99], part.tags), part.weights, values)
    assert relative_error((operator @ values)[:99], expected) < 2e-6
    if single is not None:
        assert (operator._assembly.stages[0].method.bound.precision == np.float32) == single


def test_ties_at_the_radius_fall_as_in_numpy():
    grid = np.indices((50, 50)).reshape(2, -1).T * 0.1
    counts = (np.linalg.norm(grid[:, None] - grid, axis=2) <= 0.5).sum(axis=1)
    part = Partition(grid, np.ones(len(grid)))
    for kernel in (
        femop.Kernel(lambda x, y: 1.0, radius=0.5),
        lambda x, y: np.where(np.linalg.norm(x - y) / 0.5 <= 1, 1.0, 0.0),
    ):
        np.testing.assert_array_equal(integrate(kernel, np.ones(len(grid)), part), counts)


def test_radius_on_strongly_graded_and_repeated_points():
    tags = np.vstack([RANDOM.random((4000, 3)) ** 12, np.full((700, 3), 0.5)])
    part, values = Partition(tags, np.ones(len(tags))), RANDOM.random(len(tags))
    operator = femop.IntegralOperator(femop.Kernel(gauss, radius=0.01), part)
    expected = (gauss_matrix(tags[::20], tags) * (cdist(tags[::20], tags) <= 0.01)) @ values
    assert operator.method == "sparse"
    for _ in range(3):
        assert relative_error((operator @ values)[::20], expected) < 1e-13


def stokeslet(x, y):
    r = np.linalg.norm(x - y)
    return np.eye(3) / r + np.outer(x - y, x - y) / r**3


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.laplace(2),
        kernels.helmholtz(3),
        femop.Kernel(stokeslet),
        femop.Kernel(lambda x, y: (x - y)[0] / np.linalg.norm(x - y) ** 3),
        femop.Kernel(lambda x, y: 1 / cdist(x, y), block=True),
    ],
)
def test_infinite_self_term_is_dropped_on_bare_points(kernel):
    part, values = cloud(300, 3), RANDOM.normal(size=(300, 3))
    matrix = kernel(part.tags, part.tags)
    matrix[np.arange(300), np.arange(300)] = 0
    expected = plain_sum(matrix, part.weights, values)
    assert relative_error(integrate(kernel, values, part), expected) < 1e-13
    assert relative_error(integrate(kernel, values, part, at=part.tags[:9]), expected[:9]) < 1e-13


@pytest.mark.parametrize("rows", [None, slice(3)])
@pytest.mark.parametrize("profile", [lambda r: np.sin(9 * r) / r, lambda r: r**2 * np.log(r)])
def test_removable_singularity_is_not_dropped(profile, rows):
    part = cloud(40)
    at = rows and part.tags[rows]
    with pytest.raises(KernelError, match="give its limit"):
        integrate(lambda x, y: profile(np.linalg.norm(x - y)), np.ones(40), part, at=at)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": np.ones(11)}, r"shape \(10,\)"),
        ({"values": np.ones((1, 1, 10, 1))}, "shape"),
        ({"values": np.r_[np.ones(9), np.nan]}, r"finite.*\[9\]"),
        ({"values": np.ma.masked_equal(np.arange(10), 3)}, "masked"),
        ({"values": ["a"] * 10}, "numbers"),
        ({"at": np.ones(2)}, r"\(n, d\)"),
        ({"at": [[0, np.inf]]}, "finite"),
        ({"at": np.ones((4, 3))}, "dimensions 3 and 2"),
        ({"kernel": np.ones((2, 3)) * kernels.gaussian()}, "takes 3 channels"),
        ({"kernel": lambda x, y: np.sqrt(x[0] - y[0])}, "kernel is nan at x"),
        ({"kernel": lambda x, y: np.exp(9e3 * np.sum((x - y) ** 2))}, "kernel is inf at x"),
        ({"tol": -1e-3}, "tol"),
        ({"tol": np.nan}, "tol"),
        ({"dtype": int}, "dtype"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        integrate(**{"kernel": gauss, "values": np.ones(10), "part": cloud(10)} | change)


def test_memory_is_linear():
    part, values = cloud(20_000), np.ones(20_000)
    integrate(gauss, values[:10], cloud(10))
    tracemalloc.start()
    integrate(gauss, values, part)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(values)


SHARED = cloud(3000)


def shared_sum(length):
    return integrate(kernels.gaussian(length), SHARED.tags, SHARED, tol=1e-6 * (length > 0.25))


def test_threads_and_forks_give_the_same_bits(monkeypatch):
    lengths = [0.1, 0.2, 0.3, 0.4]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(shared_sum, lengths))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forked = pool.map_async(shared_sum, lengths).get(timeout=120)
    monkeypatch.setenv("FEMOP_NUM_THREADS", "1")
    np.testing.assert_array_equal(together, list(map(shared_sum, lengths)))
    np.testing.assert_array_equal(together, forked)


def test_import_loads_no_large_library():
    code = "import sys, femop; print(*{'numba', 'scipy', 'meshio', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
