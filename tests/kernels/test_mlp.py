"""MLP kernels against a plain NumPy sum over all pairs."""

import pickle
import tracemalloc

import numpy as np
import pytest
from reference import relative_error
from scipy.special import ndtr

import femop
from femop import Kernel, KernelError, Partition, integrate, kernels
from femop.kernels.mlp_activations import activated
from femop.neural import ACTIVATIONS

MOLLIFIERS = {
    None: np.ones_like,
    "bump": lambda t: np.e * np.exp(-1 / (1 - t**2 + 1e-7)),
    "half_cos": lambda t: (1 + np.cos(np.pi * t)) / 2,
    "quadr": lambda t: np.where(t < 0.5, 1 - 2 * t**2, 2 * (1 - t) ** 2),
    "quartic": lambda t: 1 - 2 * t**2 + t**4,
    "octic": lambda t: 1 - 6 * t**4 + 8 * t**6 - 3 * t**8,
}
EVERYTHING = ("y", "v(y)", "a(x)", "x", "a(y)")


def plain_sum(kernel, v, part, x, given=(None, None)):
    """The sum for (n, c) values, straight from the definition."""
    y, (ax, ay), ball = part.tags, given, kernel.ball

    def embed(p):
        if kernel.frequencies is None:
            return p
        waves = [f(c * w) for c in p.T for w in kernel.frequencies for f in (np.sin, np.cos)]
        return np.column_stack(waves)

    squares = np.sum((x[:, None] - y) ** 2, 2) if ball.radius else np.zeros((len(x), len(y)))
    i, j = np.nonzero(np.sqrt(squares) <= (ball.radius or 1))
    parts = {
        "x": (embed(x), i),
        "y": (embed(y), j),
        "a(x)": (ax, i),
        "a(y)": (ay, j),
        "v(y)": (v, j),
    }
    k = np.hstack([parts[name][0][parts[name][1]] for name in kernel.inputs])
    for t, (weight, bias) in enumerate(kernel.layers):
        k = (ACTIVATIONS[kernel.activation](k) if t else k) @ weight.T + bias
    if kernel.form == "matrix":
        k = np.einsum("poi,pi->po", k.reshape(len(k), -1, v.shape[1]), v[j])
    elif kernel.form != "value":
        k = k * v[j]
    w = part.weights[j] * MOLLIFIERS[ball.mollifier](squares[i, j] / (ball.radius or 1) ** 2)
    if ball.normalize:
        w = w / np.bincount(i, w)[i]
    out = np.zeros((len(x), k.shape[1]))
    np.add.at(out, i, w[:, None] * k)
    return out


def cloud(count, dim=2, seed=0):
    random = np.random.default_rng(seed)
    return Partition(random.random((count, dim)) ** 2, random.uniform(0.5, 2, count) / count)


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-13), (np.float32, 2e-6)])
@pytest.mark.parametrize(
    ("form", "channels"), [("diagonal", 19), ("matrix", (3, 17)), ("scalar", 2), ("value", (5, 2))]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"radius": 0.2, "frequencies": [1.0, 30.0, 500.0]},
        {"radius": 0.3, "inputs": EVERYTHING, "normalize": True, "mollifier": "quartic"},
        {"inputs": ("y",), "normalize": True, "hidden": ()},
        {"radius": 0.1, "inputs": ("a(x)", "y"), "hidden": (7,)},
    ],
)
def test_equals_the_plain_sum(options, form, channels, dtype, tol):
    options = {"hidden": (33, 16), **options}
    kernel = kernels.random_mlp(2, channels, form=form, input_channels=2, **options)
    part, x = cloud(150), 1.5 * cloud(101, seed=1).tags
    v, given = noise(3, 150, kernel.channels), (noise(3, 101, 2), noise(3, 150, 2))
    result = integrate(kernel, v.astype(dtype), part, x, given=given)
    expected = [plain_sum(kernel, v[b], part, x, [a[b] for a in given]) for b in range(3)]
    assert result.dtype == dtype
    assert relative_error(result, np.array(expected)) < tol


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_and_options(seed):
    random = np.random.default_rng(seed)
    dim, n = random.choice([1, 2, 3, 17]), random.choice([1, 40, 700])
    kernel = kernels.random_mlp(
        dim,
        random.integers(1, 9),
        random.integers(1, 20, random.integers(4)),
        seed=seed,
        form=["diagonal", "matrix", "scalar"][seed % 3],
        radius=random.uniform(0.05, 0.3) * dim**0.6,
        mollifier=list(MOLLIFIERS)[seed % 6],
    )
    part = cloud(n, dim, seed)
    v = noise(n, kernel.channels)
    assert relative_error(integrate(kernel, v, part), plain_sum(kernel, v, part, part.tags)) < 1e-13


@pytest.mark.parametrize("radius", [None, 1.2])
def test_a_target_with_very_many_sources(radius):
    kernel = kernels.random_mlp(2, 2, (8,), form="matrix", radius=radius, normalize=True)
    part, x, v = cloud(30_000), cloud(3).tags, noise(30_000, 2)
    assert relative_error(integrate(kernel, v, part, x), plain_sum(kernel, v, part, x)) < 1e-13


def test_a_batch_too_large_for_one_pass():
    kernel = kernels.random_mlp(2, 8, (300,), form="matrix", radius=0.3)
    part, v = cloud(20), noise(30, 20, 8)
    expected = [plain_sum(kernel, each, part, part.tags) for each in v]
    assert relative_error(integrate(kernel, v, part), np.array(expected)) < 1e-13


def test_ties_at_the_radius_fall_as_in_numpy():
    grid = Partition(np.indices((21, 21)).reshape(2, -1).T * 0.05, np.ones(441))
    kernel, v = kernels.random_mlp(2, 1, (4,), radius=0.25), noise(441, 1)
    assert relative_error(integrate(kernel, v, grid), plain_sum(kernel, v, grid, grid.tags)) < 1e-13


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    z = np.concatenate([np.linspace(-12, 12, 4001), [-1e4, -70, 70, 1e4]])
    assert np.allclose(activated(name, z), ACTIVATIONS[name](z), rtol=2e-15, atol=2e-15)
    assert np.isnan(activated(name, np.array([np.nan]))).all()


def test_gelu_in_single_precision():
    z = np.linspace(-10, 10, 20001, dtype=np.float32)
    assert np.allclose(activated("gelu", z), z * ndtr(z.astype(float)), rtol=3e-7, atol=1e-7)


@pytest.mark.parametrize(("form", "channels"), [("diagonal", 3), ("matrix", (2, 3)), ("scalar", 1)])
def test_matrix_and_transpose(form, channels):
    kernel = kernels.random_mlp(2, channels, (9, 20), form=form, radius=0.4, mollifier="half_cos")
    part, x = cloud(60), cloud(45, seed=1).tags
    operator = femop.IntegralOperator(kernel, part, x)
    blocks = kernel(x, part.tags).reshape(45, 60, -1, kernel.channels) * part.weights[:, None, None]
    matrix = blocks.swapaxes(1, 2).reshape(operator.shape)
    v, u = noise(operator.shape[1], 2), noise(operator.shape[0], 2) + 1j
    assert relative_error(operator @ v, matrix @ v) < 1e-13
    assert relative_error(operator.toarray(), matrix) < 1e-13
    assert relative_error(operator.T @ u, matrix.T @ u) < 1e-13


def test_sums_mixing_and_cutting():
    kernel, part, v = kernels.random_mlp(2, 3, (8,)), cloud(80), noise(80, 2)
    left, right, smooth = noise(4, 3), noise(3, 2), noise(4, 2) * kernels.gaussian(0.3)
    whole = pickle.loads(pickle.dumps(left @ Kernel(kernel, 0.3) @ right + smooth))
    cut = kernels.mlp(kernel.layers, radius=0.3)
    expected = plain_sum(cut, v @ right.T, part, part.tags) @ left.T + integrate(smooth, v, part)
    assert relative_error(integrate(whole, v, part), expected) < 1e-13


def test_single_precision_far_from_the_origin():
    (weight, bias), *later = kernels.random_mlp(2, 2).layers
    kernel = kernels.mlp([(np.hstack([weight[:, :2], -weight[:, :2]]), bias), *later])
    part, v = cloud(50), noise(50, 2)
    far = integrate(kernel, v.astype(np.float32), Partition(part.tags + 5e6, part.weights))
    assert relative_error(far, integrate(kernel, v, part)) < 2e-6


def test_a_graph_kernel_network():
    """The layer of graph-pde: a ReLU matrix kernel of both points and a, under a mean."""
    inputs = ("y", "x", "a(y)", "a(x)")
    kernel = kernels.random_mlp(
        2, 4, (8, 8), form="matrix", inputs=inputs, activation="relu", radius=0.3, normalize=True
    )
    lift, root, part = noise(4, 1), noise(4, 4), cloud(70)
    operator = femop.NeuralOperator([femop.Layer(kernel, root, activation="relu")] * 2, lift)
    a = np.sin(5 * part.tags[:, :1])
    v = a @ lift.T
    for _ in range(2):
        v = np.maximum(plain_sum(kernel, v, part, part.tags, (a, a)) + v @ root.T, 0)
    result = operator(lambda p: np.sin(5 * p[:, 0]), part)(part.tags[:20])
    assert relative_error(result, v[:20]) < 1e-13


def test_memory_does_not_grow_with_the_pairs():
    kernel, peaks = kernels.random_mlp(2, 1, (4,), form="scalar"), []
    for count in (10, 1500, 3000):
        tracemalloc.start()
        integrate(kernel, np.ones(count), cloud(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]  # four times the pairs


@pytest.mark.parametrize("options", [{"inputs": ("x", "y", "v(y)")}, {"form": "value"}])
def test_a_nonlinear_kernel_is_no_matrix(options):
    kernel, part = kernels.random_mlp(2, 2, (4,), **options), cloud(10)
    with pytest.raises(KernelError, match="no linear operator"):
        femop.IntegralOperator(np.eye(2) @ kernel, part)
    with pytest.raises(KernelError, match="must be real"):
        integrate(kernel, 1j * noise(10, 2), part)
    with pytest.raises(KernelError, match="not evaluated"):
        kernel(part.tags, part.tags)


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        ([], {}, "pairs"),
        ([(noise(3, 4), None), (noise(2, 5), None)], {}, r"layers\[1\] has shape"),
        ([(noise(3, 4) * np.nan, None)], {}, "finite"),
        ([(noise(3, 4) * 1j, None)], {}, "real matrix"),
        ([(noise(3, 4), None)], {"form": "matrix"}, "3 outputs"),
        ([(noise(3, 4), None)], {"activation": "swish"}, "activation"),
        ([(noise(3, 4), None)], {"inputs": ("x", "v(x)")}, "each input"),
        ([(noise(3, 4), None)], {"mollifier": "bump"}, "needs a radius"),
        ([(noise(3, 6), None)], {}, "6 inputs"),
        ([(noise(3, 4) * 1e200, None)] + [(noise(3, 3) * 1e200, None)] * 2, {}, "overflow"),
    ],
)
def test_bad_networks(layers, options, message):
    with pytest.raises(ValueError, match=message):
        integrate(kernels.mlp(layers, **options), noise(10, 3), cloud(10))


def test_bad_input_fields():
    kernel, part = kernels.random_mlp(2, 1, (4,), inputs=("x", "a(y)")), cloud(10)
    with pytest.raises(KernelError, match="1 real channels"):
        integrate(kernel, noise(10), part, given=(noise(10, 2),) * 2)
    with pytest.raises(ValueError, match="batch of 2"):
        integrate(kernel, noise(3, 10, 1), part, given=(noise(2, 10, 1),) * 2)
