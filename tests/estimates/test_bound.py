import numpy as np
import pytest
import shapes
from estimates.error_cases import distance, queries, random_case
from scipy.spatial.distance import cdist
from scipy.special import j0

import femop
from femop import kernels
from femop.estimates import BoundError, error_bound
from femop.estimates.constants import ACTIVATION_CONSTANTS
from femop.estimates.regions import region_of_mesh, transport
from femop.mesh import cell_type, map_reference
from femop.neural import ACTIVATIONS

SQUARE = femop.partition(shapes.box("triangle", 4))
KERNEL = "layers[0].kernel"


def one(x, y):
    return 1.0


def wave(points):
    return np.sin(3 * points[:, 0]) + points[:, 1]


def r(x, y):
    return np.linalg.norm(x - y)


def constants_of(kernel, channels=1):
    return error_bound(kernel, lambda p: p[:, [0] * channels], SQUARE).constants[KERNEL]


def assert_bounds(found, kernel):
    """Compare with the kernel's values and difference quotients, and return their largest."""
    random, kernel = np.random.default_rng(0), kernels.as_kernel(kernel)
    x, y = random.uniform(0.001, 0.999, (2, 120, 2))
    step = 1e-6 * np.exp(2j * np.pi * random.random((120, 1))).view(float)
    values = kernel(x, y)
    blocks = values, (kernel(x + step, y) - values) / 1e-6, (kernel(x, y + step) - values) / 1e-6
    seen = [np.max(np.linalg.norm(b, 2, axis=(2, 3)) if b.ndim > 2 else abs(b)) for b in blocks]
    assert (np.array(found[:3]) * (1 + 1e-5) >= seen).all()
    return np.array(seen)


@pytest.mark.parametrize("seed", [0, 1, 2, 7, 16])
def test_random_operators_stay_within_the_bound(seed):
    _, _, G, a, mesh = random_case(seed)
    points = queries(mesh, seed)[::5]
    exact = G(a, femop.partition(mesh, degree=5))(points)
    for tags, sampling in [("corner", "raw"), ("centroid", "finite"), ("vertex", "finite")]:
        part = femop.partition(mesh, tags)
        bound = error_bound(G, a, part, sampling=sampling)
        u = G(a if sampling == "raw" else a(part.tags), part)
        assert bound.rigorous
        assert distance(u(points), exact) <= bound.value < np.inf


def test_the_bound_is_nearly_attained():
    def gap(points):
        return cdist(points, SQUARE.tags).min(axis=1)

    fine = femop.partition(SQUARE.mesh.refined(3), degree=2)
    error = fine.weights @ gap(fine.tags)  # the sum over the tags is 0
    bound = error_bound(one, gap, SQUARE, constants={"input": (1, 1)})
    assert bound.rigorous
    assert 1 <= bound.value / error < 1.2


def test_two_layers_follow_the_recursion():
    layer = femop.Layer(one, 0.5, 0.25, "relu")
    given = {"input": (2, 3), KERNEL: (1, 5, 7), "layers[1].kernel": (2, 0, 1)}
    G = femop.NeuralOperator([layer, layer], projection=[[-4.0]])
    bound, mu = error_bound(G, wave, SQUARE, constants=given), transport(SQUARE, SQUARE.mesh)
    assert mu == pytest.approx(1 / 12)
    assert bound.stages[1][1:] == pytest.approx((17 * mu, 3.25, 11.5))
    assert bound.value == pytest.approx(4 * (2.5 * 17 * mu + mu * (3.25 + 2 * 11.5)))


@pytest.mark.parametrize("method", ["mean", "shepard"])
def test_finite_sampling_covers_what_a_local_path_misses(method):
    def gap(points):
        return cdist(points, SQUARE.tags).min(axis=1)

    options = {"constants": {"input": (1, 1)}, "sampling": "finite", "reconstruction": method}
    layer = femop.Layer(None, 1.0)
    assert error_bound(layer, gap, SQUARE, constants={"input": (1, 1)}).value == 0
    assert error_bound(layer, gap, SQUARE, **options).value >= gap(SQUARE.mesh.points).max()


@pytest.mark.parametrize(
    ("kernel", "source", "slack"),
    [
        (kernels.gaussian(0.3), "known", 1.05),
        (kernels.gaussian([[0.3, 0.1], [0, 0.5]]), "known", 1.05),
        (kernels.exponential(0.5), "known", 1.1),
        (kernels.matern(0.5, 1.2), "known", 2.5),
        (kernels.fourier([[1, 0], [2, -1]], [1 + 1j, 0.5]), "known", 1.5),
        (kernels.matern(0.5, 2.5), "traced", 1.05),
        (kernels.wendland(0.4) - 2 * kernels.wendland(0.7, 0), "traced", 12),
        (kernels.wendland(0.4), "traced", 1.05),
        (kernels.low_rank(lambda x: np.sin(x), lambda y: y**2), "traced", 2),
        (lambda x, y: np.exp(3j * r(x, y)) / (1 + x[0] * y[1]), "traced", 2.5),
        (lambda x, y: np.where(r(x, y) < 0.5, 1 - r(x, y) / 0.5, 0), "traced", 1.05),
        (femop.Kernel(lambda x, y: np.cos(np.pi * r(x, y)) * y[0], 0.5), "traced", 1.6),
        (
            femop.Kernel(lambda x, y: np.array([[1 - 2 * r(x, y)], [r(x, y) - 0.5]]), 0.5),
            "traced",
            2,
        ),
    ],
)
def test_kernel_constants_hold_and_are_close(kernel, source, slack):
    found = constants_of(kernel)
    assert found.source == source
    assert (found[:3] <= slack * assert_bounds(found, kernel)).all()


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "gelu"},
        {"activation": "sin", "form": "matrix", "frequencies": [1.0, 4.0]},
        {"activation": "relu", "radius": 0.5, "mollifier": "half_cos"},
        {"activation": "silu", "radius": 0.5, "mollifier": "quadr"},
        {"activation": "tanh", "radius": 0.5, "mollifier": "bump"},
    ],
)
def test_mlp_constants_hold(options):
    kernel = kernels.random_mlp(2, 2, (8, 8), **options)
    found = constants_of(kernel, 2)
    assert found.source != "sampled"
    assert_bounds(found, kernel)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_constants(name):
    z = np.linspace(-20, 20, 400_001)
    values, (slope, ceiling) = ACTIVATIONS[name](z), ACTIVATION_CONSTANTS[name]
    assert slope * (1 - 1e-4) < np.abs(np.diff(values) / np.diff(z)).max() <= slope + 1e-9
    assert np.abs(values).max() <= ceiling


def test_functions_of_points_and_of_values_are_traced():
    layer = femop.Layer(one, np.eye(2), lambda p: 2 * p[:, 0], lambda v: np.tanh(3 * v))
    G = femop.NeuralOperator([layer], lambda v: v @ [[3.0, 4.0]], lambda v: v[:, :1] ** 2)
    bound = error_bound(G, wave, SQUARE)
    assert {each.source for each in bound.constants.values()} == {"traced"}
    slopes = {"input": 10**0.5, "lift": 5, "layers[0].bias": 2, "layers[0].activation": 3}
    for name, slope in slopes.items():
        assert slope <= bound.constants[name].lipschitz <= 1.05 * slope


@pytest.mark.parametrize(
    ("kernel", "a", "name"),
    [
        (femop.Kernel(lambda x, y: np.exp(-cdist(x, y)), block=True), wave, KERNEL),
        (lambda x, y: j0(r(x, y)), wave, KERNEL),
        (one, femop.reconstruct(wave(SQUARE.tags), SQUARE), "input"),
    ],
)
def test_a_sampled_constant_makes_an_estimate(kernel, a, name):
    bound = error_bound(kernel, a, SQUARE)
    assert not bound.rigorous
    assert "estimate, not a bound" in str(bound)
    assert name in repr(bound)
    assert 0.3 < bound.constants[name].lipschitz < 4
    assert error_bound(kernel, a, SQUARE, constants={name: (4,) * (2 + (name == KERNEL))}).rigorous


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (femop.Kernel(kernels.gaussian(0.3), radius=0.4), "jumps at its radius"),
        (femop.Kernel(lambda x, y: np.exp(-cdist(x, y)), 0.4, block=True), "jumps at its radius"),
        (kernels.random_mlp(2, radius=0.3), "jumps at its radius"),
        (femop.Kernel(kernels.gaussian(0.1), radius=0.5), "no finite"),
        (kernels.laplace(), "singular"),
        (kernels.matern(1.0, 0.3), "infinitely steep"),
        (lambda x, y: np.sqrt(r(x, y)), "no finite"),
        (lambda x, y: 1.0 * (y[0] < 0.3), "no finite"),
        (lambda x, y: 1 / (y[0] - 0.3), "no finite"),
        (kernels.random_mlp(2, normalize=True), "no linear integral"),
    ],
)
def test_kernels_without_a_bound_are_refused(kernel, message):
    with pytest.raises(BoundError, match=message):
        error_bound(kernel, wave, SQUARE)


def test_a_singular_kernel_has_a_bound_away_from_the_domain():
    at, bare = np.array([[3.0, 0.5], [2.0, 2.0]]), femop.Partition(SQUARE.tags, SQUARE.weights)
    fine = femop.partition(SQUARE.mesh, degree=9)
    coarse, exact = (
        femop.integrate(kernels.laplace(), wave, femop.Partition(p.tags, p.weights), at)
        for p in (bare, fine)
    )
    assert abs(coarse - exact).max() < error_bound(kernels.laplace(), wave, SQUARE, at=at).value < 1


def test_complex_values_refuse_a_real_activation_constant():
    with pytest.raises(BoundError, match="complex"):
        error_bound(femop.Layer(1j * kernels.gaussian(), activation="tanh"), wave, SQUARE)


def test_a_curved_cell_reaches_beyond_its_nodes():
    points = np.array([[0, 0], [1, -0.3], [0, 1], [0.5, -0.35], [0.5, 0.35], [0, 0.5]])
    mesh = femop.Mesh(points, {"triangle6": [list(range(6))]})
    edge = np.outer(np.linspace(0, 1, 99), [1, 0])
    lowest = map_reference(points, cell_type("triangle6"), np.arange(6)[None], edge)[0].min()
    assert region_of_mesh(mesh).box[0, 1] <= lowest < points.min()


@pytest.mark.parametrize("name", ["tetra", "triangle10", "quad8", "pyramid", "wedge15"])
@pytest.mark.parametrize("tags", ["centroid", "corner", "random"])
def test_transport_bounds_the_distance_to_the_tags(name, tags):
    mesh = shapes.box(name, 2, bend=0.1)
    part, fine = femop.partition(mesh, tags), femop.partition(mesh, degree=8)
    distances = np.linalg.norm(fine.tags - part.tags[fine.cells], axis=1)
    assert 1 <= transport(part, mesh) / (fine.weights @ distances) < 4


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"part": femop.Partition([[0, 0]], [1])}, TypeError, "partition"),
        ({"a": [wave]}, TypeError, "one function"),
        ({"sampling": "both"}, ValueError, "sampling"),
        ({"sampling": "finite", "reconstruction": "linear"}, BoundError, "reconstruction"),
        ({"constants": {"lift": (1, 1)}}, ValueError, "the parts are input, layers"),
        ({"constants": {KERNEL: (1, 1)}}, ValueError, "lipschitz in y"),
        ({"constants": {"input": (1, -1)}}, ValueError, "none negative"),
    ],
)
def test_bad_arguments(change, kind, message):
    with pytest.raises(kind, match=message):
        error_bound(**{"G": femop.Layer(one, 1.0), "a": wave, "part": SQUARE} | change)
