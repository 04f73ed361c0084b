"""The layer recursion against a plain NumPy version of it."""

import numpy as np
import pytest
from scipy.special import erf

import femop
from femop import Layer, NeuralOperator, Partition
from femop.neural import Affine

RANDOM = np.random.default_rng(0)
PART = Partition(RANDOM.random((40, 2)), RANDOM.uniform(0.01, 0.04, 40))
QUERIES = RANDOM.random((9, 2))
LIFT, PROJECTION = RANDOM.normal(size=(3, 1)), RANDOM.normal(size=(2, 3))
MIXING, LOCAL = RANDOM.normal(size=(2, 3, 3, 3))
GAUSSIAN = femop.kernels.gaussian(0.5)


def wave(points):
    return np.sin(3 * points[:, 0] + points[:, 1])


def slope(points):
    return points @ [[0.1, 0.2, 0.3], [0.3, -0.2, 0.1]]


def gaussian_matrix(x, y):
    return np.exp(-2 * np.sum((x[:, None] - y) ** 2, axis=2))


def network(locals_=LOCAL):
    layers = [Layer(A * GAUSSIAN, W, slope, "tanh") for A, W in zip(MIXING, locals_, strict=True)]
    return NeuralOperator(layers, Affine(LIFT, [0.1, 0.2, 0.3]), lambda v: v @ PROJECTION.T)


def by_hand(a, part, queries, locals_=LOCAL):
    points, n = np.concatenate([part.tags, queries]), len(part.tags)
    v = a(points).reshape(-1, 1) @ LIFT.T + [0.1, 0.2, 0.3]
    for A, W in zip(MIXING, locals_, strict=True):
        integral = (gaussian_matrix(points, part.tags) * part.weights) @ v[:n] @ A.T
        v = np.tanh(integral + slope(points) + (0 if W is None else v @ W.T))
    return v[n:] @ PROJECTION.T


def assert_close(actual, expected, tolerance=1e-12):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("absent", [(), (0,), (1,), (2,), (0, 1, 2)])
@pytest.mark.parametrize("queries", [QUERIES, PART.tags], ids=["off-grid", "tags"])
def test_raw_rule_matches_numpy(absent, queries):
    locals_ = [None if t in absent else W for t, W in enumerate(LOCAL)]
    assert_close(network(locals_)(wave, PART)(queries), by_hand(wave, PART, queries, locals_))


def test_a_batch_equals_its_members():
    members = [wave, lambda p: p[:, :1] ** 2]
    expected = np.stack([by_hand(a, PART, QUERIES) for a in members])
    assert_close(network()(members, PART)(QUERIES), expected)
    stacked = network()(lambda p: np.stack([a(p).reshape(-1, 1) for a in members]), PART)
    assert_close(stacked(QUERIES), expected)


def test_no_query_points_give_no_rows():
    assert network()(wave, PART)(np.empty((0, 2))).shape == (0, 2)


@pytest.mark.parametrize(
    ("tags", "method"), [("centroid", None), ("centroid", "shepard"), ("vertex", None)]
)
def test_finite_sampling_runs_on_the_reconstruction_at_the_tags_too(tags, method):
    part = femop.partition(femop.sample_mesh("square"), tags)
    samples = np.stack([wave(part.tags), part.tags[:, 0]])[..., None]
    fields = [femop.reconstruct(each, part, method) for each in samples]
    expected = np.stack([by_hand(field, part, QUERIES) for field in fields])
    assert_close(network()(samples, part, reconstruction=method)(QUERIES), expected)
    assert_close(network()(samples[0, :, 0], part, reconstruction=method)(QUERIES), expected[0])


@pytest.mark.parametrize("first", [None, np.zeros((3, 3))])
def test_an_integral_only_first_layer_skips_the_reconstruction(first):
    locals_, far = [first, *LOCAL[1:]], QUERIES + 2
    u = network(locals_)(wave(PART.tags), PART)
    assert_close(u(far), by_hand(wave, PART, far, locals_))


def test_a_local_path_sees_more_than_samples():
    corners = [[0, 0], [1, 0], [0, 1], [1, 1]]
    part = femop.partition(femop.Mesh(corners, {"triangle": [[0, 1, 2], [1, 3, 2]]}))
    G, origin = NeuralOperator([Layer(GAUSSIAN, local=np.eye(1))]), [[0.0, 0.0]]

    def distance(points):
        return np.linalg.norm(points[:, None] - part.tags, axis=2).min(axis=1)

    assert not distance(part.tags).any()
    assert G(lambda p: np.zeros(len(p)), part)(origin) == 0
    assert G(distance, part)(origin) == pytest.approx(np.sqrt(2) / 3, abs=1e-15)
    assert G(distance(part.tags), part)(origin) == 0


@pytest.fixture
def sums(monkeypatch):
    """The number of targets of each sum that runs; None stands for the tags."""
    calls = []

    def recording(*arguments, at, **options):
        calls.append(None if at is None else len(at))
        return femop.integrate(*arguments, at=at, **options)

    monkeypatch.setattr("femop.neural.binding.integrate", recording)
    return calls


def test_a_query_reruns_only_the_layers_it_needs(sums):
    u = network([LOCAL[0], None, LOCAL[2]])(wave, PART)
    assert sums == [None, None]
    u(QUERIES)
    assert sums[2:] == [9, 9]
    u(PART.tags)
    assert sums[4:] == [None]


def test_pointwise_layers_after_the_last_kernel_need_no_sum_at_the_tags(sums):
    G = NeuralOperator([Layer(GAUSSIAN), Layer(None, [[2.0], [-1.0]], [1.0, 0.0], "relu")])
    integral = gaussian_matrix(QUERIES, PART.tags) @ (PART.weights * wave(PART.tags))
    expected = np.maximum(np.outer(integral, [2, -1]) + np.array([1, 0]), 0)
    assert_close(G(wave, PART)(QUERIES), expected)
    assert sums == [9]


def test_a_kernel_that_reads_the_input_gets_it_at_both_ends(monkeypatch):
    def weighted_by_input(kernel, values, part, at, tol, given):
        return given[0] * femop.integrate(GAUSSIAN, given[1] * values, part, at=at)

    monkeypatch.setattr("femop.neural.binding.integrate", weighted_by_input)
    kernel = femop.Kernel(GAUSSIAN)
    kernel.needs_input = True
    G = NeuralOperator([Layer(kernel), Layer(kernel)])
    hidden = a = wave(PART.tags)
    for points in (PART.tags, QUERIES):
        hidden = wave(points) * (gaussian_matrix(points, PART.tags) @ (PART.weights * a * hidden))
    assert_close(G(wave, PART)(QUERIES)[:, 0], hidden)
    assert G.reconstructs


@pytest.mark.parametrize("dim", [1, 3, 5])
def test_the_last_layer_maps_onto_a_domain_of_any_dimension(dim):
    direction = np.arange(1.0, dim + 1)
    last = Layer(lambda x, y: (x @ direction) * y[1], bias=lambda x: x @ direction)
    G = NeuralOperator([Layer(None, 2.0), last])
    points = np.random.default_rng(dim).random((4, dim))
    moment = 2 * np.sum(PART.weights * PART.tags[:, 1] * wave(PART.tags))
    assert_close(G(wave, PART)(points)[:, 0], points @ direction * (moment + 1))


def test_a_local_term_cannot_reach_another_domain():
    with pytest.raises(ValueError, match="no local term"):
        network()(wave, PART)(np.zeros((2, 3)))


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        (None, lambda v: v),
        ("tanh", np.tanh),
        ("sin", np.sin),
        ("relu", lambda v: v * (v > 0)),
        ("gelu", lambda v: v * (1 + erf(v / np.sqrt(2))) / 2),
        ("sigmoid", lambda v: 1 / (1 + np.exp(-v))),
        ("silu", lambda v: v / (1 + np.exp(-v))),
        ("softplus", lambda v: np.log1p(np.exp(v))),
        (np.arctan, np.arctan),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-14), (np.float32, 1e-6)])
def test_activations(name, formula, dtype, tolerance):
    u = NeuralOperator([Layer(None, 3, activation=name)])(wave, PART, dtype=dtype)(QUERIES)
    assert u.dtype == dtype
    assert_close(u[:, 0], formula(3 * wave(QUERIES)), tolerance)


def test_the_values_choose_the_precision_unless_dtype_does():
    def single(points):
        return wave(points).astype(np.float32)

    u = network()(single, PART)(QUERIES)
    assert u.dtype == np.float32
    assert_close(u, by_hand(wave, PART, QUERIES), 1e-5)
    assert_close(network()(single, PART, dtype=np.float64)(QUERIES), by_hand(single, PART, QUERIES))


def test_complex_parameters_keep_their_imaginary_part():
    u = NeuralOperator([Layer(GAUSSIAN, 1j, 2j)])(wave, PART)(QUERIES)[:, 0]
    integral = gaussian_matrix(QUERIES, PART.tags) @ (PART.weights * wave(PART.tags))
    assert_close(u, integral + 1j * wave(QUERIES) + 2j)
    with pytest.raises(ValueError, match="complex values"):
        NeuralOperator([Layer(GAUSSIAN, 1j, activation="relu")])(wave, PART)


def test_a_field_keeps_the_values_captured_when_it_was_made():
    c, W = np.ones(1), np.eye(1)
    layer = Layer(lambda x, y: c[0] * x[0] * y[1], W, lambda p: c * p[:, 0], lambda v: c * v)
    G = NeuralOperator([layer, layer], lambda v: c * v, lambda v: c * v)
    samples = wave(PART.tags)
    fields = G(lambda p: c * wave(p), PART), G(samples, PART)
    inside = PART.tags[:5] + 1e-3
    before = [u(inside) for u in fields]
    c[0], W[0, 0], samples[:] = 2, 5, 0
    for u, values in zip(fields, before, strict=True):
        np.testing.assert_array_equal(u(inside), values)
    assert np.abs(G(wave, PART)(inside) - before[0]).min() > 1e-3


def test_functions_that_work_in_place_spoil_nothing():
    def double(values):
        values *= 2
        return values

    u = NeuralOperator([Layer(None, 1, activation=double)], double, double)(wave, PART)
    for _ in range(2):
        assert_close(u(PART.tags)[:, 0], 8 * wave(PART.tags))


@pytest.mark.parametrize(
    ("last", "projection", "message"),
    [
        (Layer(np.ones((3, 2)) * GAUSSIAN), None, r"kernel of layers\[1\].*takes 2.*gets 3"),
        (Layer(GAUSSIAN, np.ones((3, 4))), None, r"local term of layers\[1\].*takes 4"),
        (Layer(GAUSSIAN, np.ones((1, 3))), None, "gives 3 channels and its local term 1"),
        (Layer(GAUSSIAN, bias=[1.0]), None, "has 1 channels, but the layer gives 3"),
        (Layer(GAUSSIAN, 1, lambda p: p), None, "has 2 channels, but the layer gives 3"),
        (Layer(GAUSSIAN, 1, lambda p: p.T), None, "must map 7 points"),
        (Layer(GAUSSIAN, activation=lambda v: v[:, :2]), None, "must keep its 3 channels"),
        (Layer(GAUSSIAN), np.ones((1, 2)), "the projection.*takes 2"),
        (Layer(GAUSSIAN), lambda v: v @ np.ones((2, 1)), "the projection failed.*3 channels"),
    ],
)
def test_mismatches_are_found_before_any_sum(last, projection, message, sums):
    with pytest.raises(ValueError, match=message):
        NeuralOperator([Layer(GAUSSIAN), last], LIFT, projection)(wave, PART)
    assert not sums


def test_a_faulty_last_layer_is_reported_before_any_sum(sums):
    G = NeuralOperator([Layer(GAUSSIAN), Layer(lambda x, y: x - y)])
    with pytest.raises(femop.KernelError):
        G(wave, PART)(QUERIES)
    assert not sums


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Layer(None), "kernel or a local term"),
        (lambda: Layer(np.eye(2)), "kernel must be"),
        (lambda: Layer(GAUSSIAN, [1.0, 2.0]), "local must have shape"),
        (lambda: Layer(GAUSSIAN, [[np.nan]]), "local must be finite"),
        (lambda: Layer(GAUSSIAN, activation="swoosh"), "unknown activation"),
        (lambda: Affine(np.eye(2), [1.0]), "offset 1"),
        (lambda: NeuralOperator([]), "at least one layer"),
        (lambda: NeuralOperator([GAUSSIAN]), "must be a Layer"),
        (lambda: network()(wave, PART.tags), "must be a Partition"),
        (lambda: network()(np.ones(39), PART), r"shape \(40,\)"),
        (lambda: network()(np.full(40, np.nan), PART), "finite"),
        (lambda: network()([wave, lambda p: p], PART), "same channels"),
        (lambda: network()(wave, PART, tol=-1), "tol"),
        (lambda: network()(wave, PART, reconstruction="shepard"), "applies to samples"),
        (lambda: network()(wave, PART)([0.5, 0.5]), "one row per point"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
