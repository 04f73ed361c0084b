"""The ledger, on models whose every term has a closed form."""

import numpy as np
import pytest

import femop
from femop.theory import Entry, Inequality, ledger

SQUARE = femop.sample_mesh("square")
RULE = femop.partition(SQUARE, degree=4)
MEAN = SQUARE.volumes @ SQUARE.centroids[:, 0] ** 2
SIZES = np.array([1.0, 2.0, 3.0])
INPUTS = [lambda p, size=size: 3 * size * p[:, 0] ** 2 for size in SIZES]


def integral(a, points):
    return np.full(len(points), RULE.weights @ a(RULE.tags))


def scaled(factor):
    return femop.Layer(lambda x, y: factor + 0 * x[0])


def risk(factor, sizes):
    return np.mean((sizes * (3 * MEAN * factor - 1)) ** 2)


def test_one_model():
    book = ledger(scaled(1.5), integral, INPUTS, SQUARE, training=INPUTS[:1])
    assert book.encoding.worst == Entry("measured", 0.0)
    assert book.representation.worst == Entry("bounded", pytest.approx(1.5))
    assert book.representation.mean_square.value == pytest.approx(np.mean(SIZES**2) / 4)
    assert book.estimation[:2] == (Entry("unknown"),) * 2
    assert book.optimization.mean_square == Entry("bounded", pytest.approx(risk(1.5, 1)))
    assert book.discretization.worst.value == pytest.approx(4.5 * (1 - 3 * MEAN))
    assert book.inequality.actual == pytest.approx(SIZES * (4.5 * MEAN - 1))
    assert book.inequality.holds
    assert "must not be added" in str(book)


def test_a_finite_class():
    rivals = [scaled(0.9), scaled(2.0)]
    book = ledger(scaled(1.5), integral, INPUTS, SQUARE, training=INPUTS[:1], rivals=rivals)
    assert book.representation.worst == Entry("measured", pytest.approx(0.3))
    assert book.estimation.mean_square.value == pytest.approx(2 * (risk(2, SIZES) - risk(2, 1)))
    shortfall = risk(1.5, 1) - risk(0.9, 1)
    assert book.optimization.mean_square == Entry("measured", pytest.approx(shortfall))


def test_a_local_term_passes_on_what_the_samples_miss():
    book = ledger(femop.Layer(None, 1), lambda a, p: a(p), INPUTS, SQUARE, norm="sup", at=RULE)
    rebuilt = femop.transfer(INPUTS[2](SQUARE.centroids), femop.partition(SQUARE), RULE)
    assert book.encoding.worst.value == pytest.approx(np.abs(rebuilt - INPUTS[2](RULE.tags)).max())
    assert book.representation.worst.value == 0
    assert book.optimization.mean_square.status == "unknown"


def test_the_check_can_fail():
    assert not Inequality(*np.array([[3.0], [1.0], [1.0]])).holds


def test_a_truth_of_another_shape_is_refused():
    with pytest.raises(ValueError, match="truth gives 2 channels"):
        ledger(scaled(1.0), lambda a, p: p, INPUTS, SQUARE)
