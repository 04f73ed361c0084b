"""Gradients of outputs, derivative channels and cell averages."""

from typing import NamedTuple

import numpy as np
import pytest

import femop
from femop.neural import ACTIVATIONS, Differentiable, cell_averages, with_derivatives

SQUARE = femop.sample_mesh("square")
PART = femop.partition(SQUARE)
POINTS = femop.partition(SQUARE, "random").tags[::10]
GAUSSIAN = femop.kernels.gaussian(0.5)


def wave(p):
    return np.sin(2 * p[:, 0] + p[:, 1])


def differences(field, points, step=1e-6):
    steps = step * np.eye(points.shape[1])
    return np.stack([(field(points + e) - field(points - e)) / (2 * step) for e in steps], -1)


def check(field, points=POINTS):
    np.testing.assert_allclose(field.gradient(points), differences(field, points), atol=2e-8)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation(activation):
    check(femop.random_operator(SQUARE, channels=3, activation=activation)(wave, PART))


def test_a_batch_in_three_dimensions():
    mesh = femop.sample_mesh("cube")
    part, inputs = femop.partition(mesh), femop.studies.smooth_inputs(mesh, channels=2)
    field = femop.random_operator(mesh, input_channels=2, output_channels=4)(inputs, part)
    assert field.gradient(part.tags).shape == (3, len(part.tags), 4, 3)
    check(field, part.tags[::30])


@pytest.mark.parametrize("bias", [lambda x: x**2, lambda x: np.exp(x[:, 1])])
@pytest.mark.parametrize("a", [wave, lambda p: 2.0, lambda p: np.ones(len(p))])
def test_plain_functions_everywhere(a, bias):
    layer = femop.Layer(GAUSSIAN, 0.5, bias, lambda v: v / np.sqrt(1 + v**2))
    G = femop.NeuralOperator(
        [layer, femop.Layer(None, np.ones((3, 2))), femop.Layer(GAUSSIAN, 1, activation=np.tanh)],
        lift=lambda v: np.column_stack([v[:, 0], np.cos(v[:, 0])]),
        projection=lambda v: np.linalg.norm(v, axis=1),
    )
    check(G(a, PART))


def test_samples_pass_on_the_gradient_of_their_reconstruction():
    part = femop.partition(SQUARE, "vertex")
    check(femop.random_operator(SQUARE, channels=2)(np.stack([part.tags[:, :1] ** 2] * 2), part))


def test_another_domain_and_complex_values():
    onto_line = femop.Layer(lambda x, y: np.exp(1j * x[0] * y[1]), activation="sin")
    check(femop.NeuralOperator([femop.Layer(GAUSSIAN, 1), onto_line])(wave, PART), POINTS[:, :1])


def test_precision_and_no_points():
    field = femop.random_operator(SQUARE, channels=2)(wave, PART, dtype=np.float32)
    assert field.gradient(POINTS).dtype == np.float32
    assert field.gradient(np.empty((0, 2))).shape == (0, 1, 2)


def table(p):
    return np.interp(p[:, 0], [-5, 5], [0, 30])


@pytest.mark.parametrize("a", [table, lambda p: p[:, 0] - p[:, 0].mean()])
def test_a_function_that_cannot_be_differentiated_is_refused(a):
    with pytest.raises(ValueError, match=r"the input has no gradient.*Differentiable"):
        femop.NeuralOperator([femop.Layer(GAUSSIAN, 1)])(a, PART).gradient(POINTS)


def test_a_given_gradient_serves_inputs_and_lifts():
    given = Differentiable(table, lambda p: 3 * np.eye(p.shape[1])[np.zeros(len(p), int)])
    check(femop.NeuralOperator([femop.Layer(GAUSSIAN, 1)], lift=given)(wave, PART))
    check(femop.NeuralOperator([femop.Layer(GAUSSIAN, 1)])(given, PART))


def test_an_input_that_only_integrals_read_needs_no_gradient():
    check(femop.NeuralOperator([femop.Layer(GAUSSIAN), femop.Layer(GAUSSIAN, 1)])(table, PART))


def test_derivative_channels_are_exact():
    s, c = wave(POINTS), np.cos(2 * POINTS[:, 0] + POINTS[:, 1])
    expected = np.column_stack([s, 2 * c, c, -4 * s, -2 * s, -s])
    np.testing.assert_allclose(with_derivatives(wave, 2)(POINTS), expected, atol=1e-14)
    assert with_derivatives(lambda p: p[:, :2] ** 3, 3)(np.ones((5, 3))).shape == (5, 2 * 20)
    check(with_derivatives(wave, 2))


def test_an_operator_of_order_two_is_the_laplacian():
    G = femop.NeuralOperator([femop.Layer(None, 1)], lift=[[0, 0, 0, 1, 0, 1]])
    assert G(with_derivatives(wave, 2), PART)(POINTS)[:, 0] == pytest.approx(-5 * wave(POINTS))


def test_reconstructions_give_first_derivatives_only_and_only_if_they_converge():
    plane = PART.tags @ [2.0, -3.0]
    linear = femop.reconstruct(plane, PART, "linear")
    np.testing.assert_allclose(with_derivatives(linear, 1)(POINTS)[:, 1:] - [2, -3], 0, atol=1e-9)
    with pytest.raises(ValueError, match="first derivatives only"):
        with_derivatives(linear, 2)(POINTS)
    with pytest.raises(ValueError, match='"linear"'):
        with_derivatives(femop.reconstruct(plane, PART), 1)


def test_cell_averages_keep_the_integral():
    means = cell_averages(lambda p: p[:, 0] ** 4, SQUARE)
    assert means @ SQUARE.volumes == pytest.approx(1 / 5, rel=1e-13)
    np.testing.assert_allclose(cell_averages([lambda p: p] * 2, SQUARE), [SQUARE.centroids] * 2)


def test_a_callable_tuple_is_one_function():
    class Plane(NamedTuple):
        slope: float

        def __call__(self, points):
            return self.slope * points[:, 0]

    field = femop.NeuralOperator([femop.Layer(None, 1)])(Plane(2.0), PART)
    assert field.gradient([[0.3, 0.4]]).tolist() == [[[2.0, 0.0]]]
