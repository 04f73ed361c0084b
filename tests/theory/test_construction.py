"""Modes, and the encode-map-decode operator."""

import numpy as np
import pytest

import femop
from femop.studies import smooth_inputs
from femop.theory import (
    Modes,
    construction_errors,
    encode_map_decode,
    fit_finite_map,
    karhunen_loeve_modes,
    laplace_modes,
)

SQUARE = femop.sample_mesh("square")
LINEAR = Modes(lambda p: np.column_stack([np.ones(len(p)), p]), SQUARE)


def identity(a, points):
    return a(points)


def eigenvalues(modes):
    return modes.rule.weights @ np.sum(modes.gradient(modes.rule.tags) ** 2, axis=2)


@pytest.mark.parametrize(
    ("mesh", "boundary", "expected", "slack"),
    [
        (SQUARE.refined(2), "neumann", [0, 1, 1, 2, 4, 4], 0.01),
        (SQUARE.refined(), "dirichlet", [2, 5, 5, 8], 0.04),
        (femop.sample_mesh("cube").refined(), "neumann", [0, 1, 1, 1, 2], 0.08),
        (SQUARE.boundary().refined(2), "neumann", [0, 0.25, 0.25, 1], 0.01),
    ],
)
def test_laplace_modes_have_the_known_eigenvalues(mesh, boundary, expected, slack):
    modes = laplace_modes(mesh, len(expected), boundary)
    assert eigenvalues(modes) / np.pi**2 == pytest.approx(expected, rel=slack, abs=1e-9)


def test_modes_are_orthonormal_under_another_rule():
    rule = femop.partition(SQUARE.refined(), degree=2)
    for modes in (LINEAR, karhunen_loeve_modes(femop.kernels.gaussian(0.3), SQUARE, 6)):
        table = modes(rule.tags)
        np.testing.assert_allclose(table.T * rule.weights @ table, np.eye(modes.count), atol=1e-12)


def test_the_operator_projects_on_any_mesh():
    G = encode_map_decode(LINEAR, np.eye(3), LINEAR)
    field = G(lambda p: p[:, 0] ** 2, femop.partition(SQUARE.graded([0, 0], 2), degree=3))
    assert field(SQUARE.points)[:, 0] == pytest.approx(SQUARE.points[:, 0] - 1 / 6)
    np.testing.assert_allclose(field.gradient(SQUARE.points)[:, 0] - [1, 0], 0, atol=1e-12)
    assert femop.refinement_study(G, None, SQUARE, 3).order == pytest.approx(2, abs=0.1)


def test_the_output_can_lie_on_another_domain():
    lshape, cube = femop.sample_mesh("lshape"), femop.sample_mesh("cube")
    G = encode_map_decode(Modes(lambda p: 1.0, lshape), [[1.0]], Modes(lambda p: 1.0, cube))
    assert G(lambda p: 2.0, femop.partition(lshape))(cube.points) == pytest.approx(2 * 3**0.5)


def test_the_terms_match_their_closed_forms():
    constant = Modes(lambda p: 1.0, SQUARE)
    G = encode_map_decode(LINEAR, [[0.5, 0, 0]], constant)
    errors = construction_errors(G, identity, lambda p: p[:, 0] ** 2, femop.partition(SQUARE))
    assert errors.input_truncation == pytest.approx(180**-0.5)
    assert errors.output_truncation == pytest.approx(12**-0.5)
    assert errors.finite_map == pytest.approx(1 / 6)
    mean = SQUARE.volumes @ SQUARE.centroids[:, 0] ** 2
    assert errors.discretization == pytest.approx((1 / 3 - mean) / 2)
    assert errors.actual == pytest.approx(np.sqrt(1 / 5 - mean / 3 + mean**2 / 4))
    assert errors.actual <= errors.bound
    assert "output truncation" in str(errors)


def test_a_fitted_map_learns_a_nonlinear_operator():
    def square(a, points):
        return a(points) ** 2

    inputs, decoder = smooth_inputs(SQUARE, 90), laplace_modes(SQUARE, 8)
    G = encode_map_decode(LINEAR, fit_finite_map(LINEAR, square, decoder, inputs[:80]), decoder)
    errors = construction_errors(G, square, inputs[80:])
    assert errors.finite_map.max() < 1e-3
    assert errors.discretization.max() < 1e-7
    assert (errors.actual <= errors.bound).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Modes(lambda p: p[:, [0, 0]], SQUARE), "not independent"),
        (lambda: laplace_modes(SQUARE, 500), "refine it"),
        (lambda: laplace_modes(SQUARE, 2, "robin"), "boundary must be"),
        (lambda: encode_map_decode(LINEAR, np.eye(2), LINEAR), "takes 2 channels"),
        (lambda: encode_map_decode(LINEAR, [femop.Layer(np.dot)], LINEAR), "no kernel"),
        (lambda: encode_map_decode(SQUARE, np.eye(3), LINEAR), "expected Modes"),
        (lambda: construction_errors(femop.random_operator(), identity, np.sin), "encode_map"),
        (lambda: LINEAR.coefficients([np.sin]), "scalar"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
