import numpy as np
import pytest
import shapes
from estimates.error_cases import distance, queries, random_case, reference
from scipy.special import erf

import femop
from femop.estimates import ToleranceError, evaluate_to_tolerance


def one(x, y):
    return 1.0


def ones(points):
    return np.ones(len(points))


def wave(points):
    return np.sin(points @ [2, 1])


def blurred_box(points, length):
    """The Gaussian kernel's integral over the unit box."""
    scale = length * np.sqrt(2)
    sides = length * np.sqrt(np.pi / 2) * (erf((1 - points) / scale) + erf(points / scale))
    return sides.prod(axis=1, keepdims=True)


def assert_honest(u, points, exact, request):
    assert u.error <= request
    assert distance(u(points), exact) <= min(request, 2 * u.error)


@pytest.mark.parametrize("seed", [0, 1, 2, 7, 16])
def test_random_operators_meet_the_request(seed):
    case = random_case(seed)
    u = evaluate_to_tolerance(case.G, case.a, case.mesh, case.request)
    points = queries(case.mesh, seed)
    assert_honest(u, points, reference(case, u, points)[0], case.request)


@pytest.mark.parametrize("name", [*shapes.LINEAR_TYPES, "triangle6", "quad9", "mixed"])
def test_smooth_data_raise_the_degree_on_every_cell_type(name):
    mesh = shapes.mixed(3) if name == "mixed" else shapes.box(name, 2, bend=0.05)
    u = evaluate_to_tolerance(femop.kernels.gaussian(0.8), ones, mesh, 1e-7)
    points = queries(mesh, 0)
    assert_honest(u, points, blurred_box(points, 0.8), 1e-7)
    assert u.partition.degree > 4
    assert len(u.partition.mesh.volumes) <= len(mesh.refined().volumes)


def test_a_cusp_is_refined_locally():
    u = evaluate_to_tolerance(
        one, lambda p: np.sum(p, 1) ** -0.5, shapes.box("triangle", 4), 1e-7, at=[[1, 1]]
    )
    assert_honest(u, [[1, 1]], 8 / 3 * (2**0.5 - 1), 1e-7)
    mesh = u.partition.mesh
    assert mesh.diameters.min() < mesh.h / 50
    assert len(mesh.volumes) < 2000


@pytest.mark.parametrize("name", ["triangle", "quad"])
def test_a_jump_is_resolved(name):
    def disc(points):
        return 1.0 * (np.linalg.norm(points - 0.47, axis=1) < 0.3)

    u = evaluate_to_tolerance(one, disc, shapes.box(name, 3), 1e-3)
    assert_honest(u, [[0.1, 0.2]], np.pi * 0.09, 1e-3)


@pytest.mark.parametrize("place", ["input", "bias", "kernel", "activation"])
def test_a_feature_that_coarse_rules_miss_is_found(place):
    mesh, width, centre = shapes.box("triangle", 2), 0.003, np.array([0.613, 0.291])

    def bump(points):
        return np.exp(-np.sum((points - centre) ** 2, axis=-1) / width**2) / (np.pi * width**2)

    def cap(points):
        return 2 * (1 - np.sum((points - centre) ** 2, axis=1) / 0.01**2) / (np.pi * 0.01**2)

    def raised(points):
        return 1 + bump(points)

    layers, a = {
        "input": ([femop.Layer(one)], raised),
        "bias": ([femop.Layer(one, bias=bump), femop.Layer(one)], ones),
        "kernel": ([femop.Layer(lambda x, y: raised(y))], ones),
        "activation": ([femop.Layer(None, 1, None, "relu"), femop.Layer(one, bias=1)], cap),
    }[place]
    G = femop.NeuralOperator(layers)
    for degree in (0, 2, 4):
        assert G(a, femop.partition(mesh, degree=degree))([[0, 0]]) == pytest.approx(1, abs=1e-6)
    assert_honest(evaluate_to_tolerance(G, a, mesh, 1e-3), [[0, 0]], 2, 1e-3)


@pytest.mark.parametrize("name", ["line", "triangle", "quad"])
@pytest.mark.parametrize("place", [0.5004, 0.507, 0.4871])
def test_a_kink_between_a_facet_and_the_gauss_points_is_found(name, place):
    mesh = shapes.box(name, 2)
    u = evaluate_to_tolerance(one, lambda p: abs(p[:, 0] - place), mesh, 1e-4, at=mesh.points[:1])
    assert_honest(u, mesh.points[:1], (place**2 + (1 - place) ** 2) / 2, 1e-4)


def test_jumps_along_facets_cost_nothing():
    mesh = shapes.box("triangle", 2)
    u = evaluate_to_tolerance(one, lambda p: 1.0 * (p[:, 0] < 0.5), mesh, 1e-10)
    assert_honest(u, mesh.points, 0.5, 1e-10)
    assert len(u.history) == 1


@pytest.mark.parametrize("inputs", [("x", "y"), ("x", "y", "a(y)"), ("x", "y", "v(y)")])
def test_mlp_kernels(inputs):
    mesh, kernel = shapes.box("triangle", 3), femop.kernels.random_mlp(2, 1, (8,), inputs=inputs)
    G = femop.NeuralOperator([femop.Layer(kernel, 1.0, None, "tanh")] * 2)
    exact = G(wave, femop.partition(mesh, degree=15))
    assert_honest(evaluate_to_tolerance(G, wave, mesh, 1e-6), mesh.points, exact(mesh.points), 1e-6)


def test_a_kernel_narrower_than_the_gaps_between_tags_is_found():
    at, kernel = np.array([[0.613, 0.291]]), 1e5 * femop.kernels.gaussian(1e-3)
    u = evaluate_to_tolerance(kernel, ones, shapes.box("triangle", 2), 1e-4, at=at)
    assert_honest(u, at, 1e5 * blurred_box(at, 1e-3), 1e-4)
    assert len(u.partition.mesh.volumes) < 2000


def test_an_amplified_small_difference_tightens_the_sums():
    mesh, kernel = shapes.box("triangle", 24), femop.kernels.gaussian(0.4)
    layer = femop.Layer(kernel, bias=lambda p: -blurred_box(p, 0.4))
    u = evaluate_to_tolerance(femop.NeuralOperator([layer], projection=[[1e4]]), ones, mesh, 1e-4)
    assert_honest(u, mesh.points, 0, 1e-4)
    assert 0 < u.tol < 1e-9


def test_a_batch_onto_another_domain():
    line = shapes.box("line", 3)
    inputs = [ones, lambda p: p[:, 1]]
    u = evaluate_to_tolerance(
        lambda x, y: np.exp(1j * x[0] * y[0]), inputs, shapes.box("quad"), 1e-9, at=line
    )
    x = line.points[1:]
    assert_honest(u, x, np.multiply.outer([1, 0.5], (np.exp(1j * x) - 1) / (1j * x)), 1e-9)


def test_an_operator_without_integrals_is_exact():
    u = evaluate_to_tolerance(femop.Layer(None, 2.0), ones, shapes.box("quad"), 1e-12)
    assert_honest(u, [[0.5, 0.5]], 2, 1e-12)


def test_running_out_of_cells_reports_the_error_reached():
    def kink(points):
        return np.abs(points[:, 0] - 0.37)

    with pytest.raises(ToleranceError, match=r"max_cells=50 ran out.*reached is \d") as caught:
        evaluate_to_tolerance(one, kink, shapes.box("triangle"), 1e-11, max_cells=50)
    field = caught.value.field
    assert len(field.partition.mesh.volumes) <= 50
    assert distance(field([[0, 0]]), (0.37**2 + 0.63**2) / 2) <= 2 * caught.value.error < 1e-2


def test_a_request_below_rounding_is_refused_at_once():
    with pytest.raises(ToleranceError, match="rounding") as caught:
        evaluate_to_tolerance(one, ones, shapes.box("triangle"), 1e-20)
    assert len(caught.value.field.history) == 1


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"error": 0}, ValueError, "error must be a positive"),
        ({"a": np.ones(8)}, TypeError, "reconstruct"),
        ({"mesh": np.zeros((3, 2))}, TypeError, "must be a Mesh"),
        ({"max_cells": 3}, ValueError, "already has 8"),
        ({"at": np.empty((0, 2))}, ValueError, "empty"),
    ],
)
def test_bad_arguments(change, kind, message):
    with pytest.raises(kind, match=message):
        evaluate_to_tolerance(**{"G": one, "a": ones, "mesh": shapes.box("triangle")} | change)
