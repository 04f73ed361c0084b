import numpy as np
import pytest
from scipy import special

from femop.kernels.expression import Evaluator
from femop.kernels.intervals import UnknownFunction, extent
from femop.kernels.tracing import trace

UNARY = [
    *(np.sin, np.cos, np.tanh, np.arctan, np.arcsinh, np.abs, np.square),
    *(special.erf, special.expit, special.ndtr),
    *(lambda u, f=f: f(np.sin(u)) for f in (np.exp, np.expm1, np.sinh, np.cosh)),
    *(lambda u, f=f: f(1 + u * u) for f in (np.log, np.log1p, np.sqrt, lambda v: v**-0.3)),
    lambda u: np.where(u < 0.2, 0.2, u),
]
BINARY = [
    *(np.add, np.subtract, np.multiply, np.maximum, np.minimum, np.hypot, np.logaddexp),
    lambda u, v: u / (2 + np.cos(v)),
    lambda u, v: np.sqrt(3 * u**2 + v**2 / 5),
]


def roots_of(function):
    return trace(function, 1, 1)[0].ravel().tolist()


@pytest.mark.parametrize("seed", range(3 * len(UNARY)))
def test_random_expressions_are_enclosed(seed):
    random = np.random.default_rng(seed)
    f, g = UNARY[seed % len(UNARY)], UNARY[random.integers(len(UNARY))]
    join, (p, q, s) = BINARY[seed % len(BINARY)], random.normal(0, 2, 3)
    roots = roots_of(lambda x, y: join(f(p * x[0] + q * y[0]), g(s * x[0] * y[0])))
    x_box, y_box = np.sort(random.normal(0, 1, (2, 2, 1)), axis=1)
    x, y = np.linspace(*x_box, 150), np.linspace(*y_box, 150)
    values = Evaluator(roots)(x[:, None], y[None])[0]
    found = extent(roots, x_box, y_box)
    assert found.ranges[0] <= values.min() <= values.max() <= found.ranges[1]
    assert abs(values).max() <= found.sup <= 1.2 * abs(values).max()
    for bound, grid, axis in ((found.lipschitz_x, x, 0), (found.lipschitz_y, y, 1)):
        steepest = abs(np.diff(values, axis=axis)).max() / (grid[1, 0] - grid[0, 0])
        assert steepest - 1e-9 <= bound < np.inf


def test_a_spike_that_sampling_would_miss_is_enclosed():
    roots = roots_of(lambda x, y: np.exp(-1e12 * (x[0] - 0.3137) ** 2))
    found = extent(roots, np.array([[0.0], [1.0]]), np.zeros((2, 1)))
    assert 1 <= found.sup < 1.001
    assert 1 <= found.lipschitz_x / (1e6 * np.sqrt(2 / np.e)) < 1.05


@pytest.mark.parametrize(
    "function", [np.floor, np.sign, np.log, np.sqrt, np.reciprocal, lambda u: np.where(u < 0, 1, u)]
)
def test_jumps_and_singularities_have_no_slope(function):
    box = np.array([[-0.3], [0.7]])
    assert extent(roots_of(lambda x, y: function(x[0])), box, box).lipschitz_x == np.inf


def test_a_function_without_a_rule_is_named():
    with pytest.raises(UnknownFunction, match="j0"):
        extent(roots_of(lambda x, y: special.j0(x[0])), np.eye(2, 1)[::-1], np.zeros((2, 1)))
