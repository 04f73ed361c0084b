"""Measured orders on the reference problems."""

import functools

import numpy as np
import pytest
from oracles import PROBLEMS, function_of, kernel_of

import femop
from femop.neural import Affine

SMOOTH = [
    "gauss_lshape_const",
    "gauss_lshape_wave",
    "fourier_lshape",
    "gauss_fichera_const",
    "gauss_fichera_wave",
    "network_lshape",
    "network_fichera_to_square",
]


def layer_of(layer):
    terms = [np.array(t["matrix"]) * femop.Kernel(kernel_of(t["formula"])) for t in layer["kernel"]]
    biases = [function_of(formula) for formula in layer["bias"]]
    return femop.Layer(
        sum(terms[1:], terms[0]),
        layer["W"],
        lambda points: np.stack([bias(points) for bias in biases], axis=1),
        layer["activation"],
    )


@functools.cache
def model_of(name):
    if not (network := PROBLEMS[name].get("network")):
        return femop.Kernel(kernel_of(PROBLEMS[name]["kernel"]))
    layers = [layer_of(layer) for layer in network["layers"]]
    return femop.NeuralOperator(layers, Affine(**network["lift"]), Affine(**network["projection"]))


def study_of(name, exact=True, **options):
    problem = PROBLEMS[name]
    domain = next(each for each in ("lshape", "fichera", "square") if each in name)
    return femop.refinement_study(
        model_of(name),
        function_of(problem["input"]),
        femop.sample_mesh(domain),
        at=problem["query_points"],
        reference=(lambda a, points: problem["values"]) if exact else None,
        **{"levels": 3} | options,
    )


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("tags", ["centroid", "vertex"])
def test_centroids_and_vertices_give_order_two(name, tags):
    study = study_of(name, tags=tags)
    assert study.verdict == "converges"
    assert study.order == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("tags", ["centroid", "vertex"])
def test_a_kink_keeps_order_two_on_average(tags):
    # Single steps wander, since the kink cuts each level's cells differently.
    study = study_of("relu_square", tags=tags, levels=6)
    assert study.orders.mean() == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("name", [*SMOOTH, "relu_square"])
def test_corner_tags_give_at_least_order_one(name):
    study = study_of(name, tags="corner", levels=4)
    assert study.verdict == "converges"
    assert study.orders[-1] > 0.9


@pytest.mark.parametrize("name", SMOOTH)
def test_degree_three_gives_order_four(name):
    assert study_of(name, degree=3).order == pytest.approx(4, abs=0.6)


@pytest.mark.parametrize("name", ["gauss_lshape_wave", "network_lshape", "gauss_fichera_wave"])
def test_degree_two_gains_an_order_by_cancellation(name):
    assert study_of(name, degree=2).order == pytest.approx(4, abs=0.6)


@pytest.mark.parametrize("name", ["gauss_fichera_wave", "network_lshape", "relu_square"])
def test_the_estimated_reference_agrees_with_the_exact_one(name):
    estimated, exact = study_of(name, exact=False), study_of(name)
    assert np.abs(estimated.errors - exact.errors).max() <= estimated.reference_error
    assert 0 < estimated.reference_error < exact.errors[-1] / 3


@pytest.mark.parametrize(
    ("options", "order", "noted"),
    [
        ({"tags": "vertex"}, 2, False),
        ({"reconstruction": "linear"}, 2, False),
        ({"reconstruction": "shepard"}, 1, False),
        ({}, 1, True),
        ({"degree": 3}, 1, True),
    ],
)
def test_finite_sampling_has_the_order_of_its_reconstruction(options, order, noted):
    mesh = femop.sample_mesh("square")
    G = femop.random_operator(mesh, layers=1, channels=2)
    study = femop.refinement_study(G, None, mesh, 3, sampling="finite", **options)
    assert study.order == pytest.approx(order, abs=0.3)
    assert ("order 1" in str(study.notes)) == noted
