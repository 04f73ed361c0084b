"""Studies in stronger and weaker norms, and what a study predicts."""

import numpy as np
import pytest

import femop
from femop import Layer, refinement_study

SQUARE = femop.sample_mesh("square")
GAUSSIAN = femop.kernels.gaussian(0.5)
G = femop.random_operator(SQUARE, layers=2, channels=2)
DEFECT = abs(SQUARE.volumes @ SQUARE.centroids[:, 0] ** 2 - 1 / 3)


def third(a, points):
    return points[:, 0] / 3


def product_study(levels=3, **options):
    """The error is DEFECT · x₀ on the first level, and a quarter as much on each next."""
    options = {"reference": third, "tol": 0} | options
    return refinement_study(lambda x, y: x[0] * y[0], lambda p: p[:, 0], SQUARE, levels, **options)


@pytest.mark.parametrize(
    ("norm", "size"),
    [("l1", 1 / 2), ("l4", 5**-0.25), ("h1", (4 / 3) ** 0.5), ("w1,4", (28 / 15) ** 0.25)],
)
def test_norms_match_their_closed_forms(norm, size):
    study = product_study(2, norm=norm, at=femop.partition(SQUARE, degree=4))
    assert study.errors[0] == pytest.approx(DEFECT * size, rel=1e-9)


def test_a_reference_can_bring_its_gradient():
    pair = third, lambda a, points: np.tile([1 / 3, 0], (len(points), 1))
    study = product_study(2, norm="w1,inf", at=[[1.0, 0.5]], reference=pair)
    assert study.errors[0] == pytest.approx(DEFECT * 2**0.5)


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({}, 2),
        ({"sampling": "finite", "tags": "vertex"}, 1),
        ({"sampling": "finite", "reconstruction": "linear"}, 1),
    ],
)
def test_sobolev_orders(options, order):
    study = refinement_study(G, None, SQUARE, 3, norm="w1,4", **options)
    assert study.order == pytest.approx(order, abs=0.25)


@pytest.mark.parametrize("method", [None, "shepard", lambda s, p: femop.reconstruct(s, p)])
def test_a_reconstruction_that_does_not_converge_is_refused(method):
    with pytest.raises(ValueError, match=r'does not converge: use the "linear".*vertex tags'):
        refinement_study(G, None, SQUARE, sampling="finite", reconstruction=method, norm="h1")


def test_any_reconstruction_serves_if_an_integral_smooths_it():
    smoothed = femop.NeuralOperator([Layer(GAUSSIAN, 1), Layer(GAUSSIAN)])
    assert refinement_study(smoothed, None, SQUARE, 3, sampling="finite", norm="h1").order > 1


def test_sobolev_norms_refuse_jumps_and_surfaces():
    with pytest.raises(ValueError, match="jumps at its radius"):
        refinement_study(GAUSSIAN + femop.Kernel(GAUSSIAN, 0.3), None, SQUARE, norm="h1")
    with pytest.raises(ValueError, match="1D in 2D"):
        refinement_study(GAUSSIAN, None, SQUARE.boundary(), norm="h1")
    assert refinement_study(femop.kernels.wendland(0.5), None, SQUARE, 3, norm="h1").order > 1.5


def test_cell_averages_take_an_input_that_is_infinite_at_a_tag():
    centre = SQUARE.centroids[7]

    def spike(points):
        with np.errstate(divide="ignore"):
            return np.linalg.norm(points - centre, axis=1) ** -0.5

    options = {"norm": "l1", "reference": lambda a, points: a(points)}
    study = refinement_study(Layer(None, 1), spike, SQUARE, sampling="averages", **options)
    assert study.order > 1
    with pytest.raises(ValueError, match="must be finite"):
        refinement_study(Layer(None, 1), spike, SQUARE, sampling="finite", **options)
    with pytest.raises(ValueError, match="one tag to a cell"):
        refinement_study(Layer(None, 1), spike, SQUARE, tags="vertex", sampling="averages")


def test_the_extrapolated_limit_beats_the_finest_level():
    study = product_study()
    np.testing.assert_allclose(study.limit[0, :, 0], study.points[:, 0] / 3, atol=1e-11)
    network = refinement_study(G, None, SQUARE, 3)
    assert network.limit_error < network.errors[-1] / 30


def test_errors_that_follow_no_power_give_no_limit():
    assert product_study(reference=lambda a, p: p[:, 0] / 3.01).limit is None


def test_the_cells_for_an_error():
    study, cells = product_study(at=[[1.0, 0.0]]), len(SQUARE.volumes)
    assert study.cells_for(1.0) == cells
    for factor in (2, 10, 4**6):
        assert study.cells_for(DEFECT / factor) == pytest.approx(cells * factor, rel=0.01)
    with pytest.raises(ValueError, match="unknown"):
        product_study(reference=lambda a, p: p[:, 0] / 3.01).cells_for(1e-9)
