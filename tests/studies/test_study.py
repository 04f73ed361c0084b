"""What a study measures, concludes, refuses and writes."""

import csv
import json

import numpy as np
import pytest

import femop
from femop import refinement_study
from femop.studies.verdict import conclude

SQUARE = femop.sample_mesh("square")
GAUSSIAN = femop.kernels.gaussian(0.5)
POINTS = np.array([[0.25, 0.5], [1.0, 1.0]])


def product(x, y):
    return x[0] * y[0]


def abscissa(points):
    return points[:, 0]


def third(a, points):
    """The exact integral of `product` against `abscissa` over the unit square."""
    return points[:, 0] / 3


def midpoint_defect(mesh):
    return abs(mesh.volumes @ mesh.centroids[:, 0] ** 2 - 1 / 3)


def test_errors_and_orders_are_those_of_the_riemann_sums():
    study = refinement_study(product, abscissa, SQUARE, at=POINTS, reference=third)
    meshes = [SQUARE.refined(times) for times in range(4)]
    assert list(study.cells) == [len(mesh.volumes) for mesh in meshes]
    assert list(study.h) == [mesh.h for mesh in meshes]
    assert study.errors == pytest.approx([midpoint_defect(mesh) for mesh in meshes], rel=1e-3)
    assert study.orders == pytest.approx([2, 2, 2], abs=1e-2)
    assert study.reference_error == 0


@pytest.mark.parametrize("at", [None, femop.partition(SQUARE, degree=2), SQUARE.refined(3)])
def test_the_l2_norm_is_weighted(at):
    study = refinement_study(product, abscissa, SQUARE, 2, at=at, reference=third, norm="l2")
    assert study.errors[0] == pytest.approx(midpoint_defect(SQUARE) / np.sqrt(3), rel=0.02)


def test_the_worst_input_counts():
    inputs = [abscissa, lambda p: -5 * p[:, 0], lambda p: 2 * p[:, 0]]
    study = refinement_study(product, inputs, SQUARE, 2, reference=lambda a, p: a(p) / 3, tol=0)
    assert study.errors[0] == pytest.approx(5 * midpoint_defect(SQUARE), rel=1e-9)


def test_inputs_run_one_by_one_when_memory_is_short(monkeypatch):
    together = refinement_study(GAUSSIAN, None, SQUARE, 2, reference=third, tol=0)
    monkeypatch.setattr("femop.studies.runner.available_bytes", lambda: 1)
    apart = refinement_study(GAUSSIAN, None, SQUARE, 2, reference=third, tol=0)
    assert apart.errors == pytest.approx(together.errors, rel=1e-12)


def test_own_meshes_need_not_halve():
    meshes = [SQUARE, SQUARE.refined(2), SQUARE.refined(3)]
    study = refinement_study(GAUSSIAN, None, meshes)
    assert list(study.cells) == [len(mesh.volumes) for mesh in meshes]
    assert study.orders == pytest.approx([2, 2], abs=0.1)


def disc(sides):
    angles = 2 * np.pi * np.arange(sides) / sides
    points = np.vstack([[0, 0], np.c_[np.cos(angles), np.sin(angles)]])
    fan = [[0, 1 + i, 1 + (i + 1) % sides] for i in range(sides)]
    return femop.Mesh(points, {"triangle": fan})


def test_own_meshes_of_a_curved_domain_can_be_sampled():
    meshes = [disc(11).refined(), disc(23).refined(2), disc(47).refined(3)]
    layer = femop.Layer(GAUSSIAN, local=1)
    study = refinement_study(layer, None, meshes, tags="vertex", sampling="finite")
    assert study.verdict == "converges"
    assert "differ in measure" in study.notes[0]


def test_built_in_inputs_have_the_channels_that_the_operator_takes():
    study = refinement_study(np.ones((2, 3)) * GAUSSIAN, None, SQUARE, 2)
    assert study.order == pytest.approx(2, abs=0.1)


def test_a_chosen_tol_leaves_the_errors_as_they_are():
    G = femop.random_operator(SQUARE, channels=2)
    chosen, exact = (refinement_study(G, None, SQUARE, 3, tol=tol) for tol in (None, 0))
    assert chosen.tols.all()
    assert not exact.tols.any()
    assert chosen.errors == pytest.approx(exact.errors, rel=0.01)


def test_a_chosen_tol_tightens_when_the_error_is_small():
    study = refinement_study(product, lambda p: 1 + 1e-4 * p[:, 0], SQUARE, 2)
    assert (study.tols < study.errors / 10).all()


def test_a_wrong_reference_shows_no_convergence():
    study = refinement_study(product, abscissa, SQUARE, reference=lambda a, p: p[:, 0] / 3.01)
    assert study.verdict == "no convergence"
    assert "No convergence" in str(study)


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 2},
        {"degree": 2, "reference": third},
        {"degree": 2, "dtype": np.float32},
        {"degree": 2, "tol": 0},
    ],
)
def test_an_exact_rule_reaches_rounding(options):
    study = refinement_study(product, abscissa, SQUARE, 3, **options)
    assert study.verdict == "rounding"
    assert np.isnan(study.order)


@pytest.mark.parametrize("a", [lambda p: p[:, 1] - 0.5, lambda p: np.zeros(len(p))])
def test_an_output_that_is_zero_reaches_rounding(a):
    assert refinement_study(product, a, SQUARE, 3, degree=2).verdict == "rounding"


def test_a_reference_is_not_trusted_for_missing_a_narrow_feature():
    gauss_points = np.concatenate([femop.partition(SQUARE, degree=d).tags for d in (3, 5)])
    fine = SQUARE.refined(2).centroids
    gaps = np.linalg.norm(fine[:, None] - gauss_points, axis=2).min(axis=1)
    centre, radius = fine[gaps.argmax()], gaps.max()

    def bump(points):
        return np.maximum(1 - np.sum((points - centre) ** 2, axis=1) / radius**2, 0) ** 3

    def exact(a, points):
        return points[:, 0] * centre[0] * np.pi * radius**2 / 4

    estimated, true = (
        refinement_study(product, bump, SQUARE, 5, at=POINTS, reference=r) for r in (None, exact)
    )
    assert np.abs(estimated.errors - true.errors).max() <= estimated.reference_error


@pytest.mark.parametrize(
    ("errors", "change", "floors", "verdict", "order"),
    [
        ([64, 16, 4, 1], 3, (0, 0, 0), "converges", 2),
        ([2.5, 1.84, 1.36, 1], 0.36, (0, 0, 0), "converges", 0.44),
        ([64, 5, 9, 1], 10, (0, 0, 0), "converges", 1.16),
        ([11, 3.5, 1.6, 1.15], 0.45, (0, 0, 0), "no convergence", 0.8),
        ([1, 2, 4, 8], 4, (0, 0, 0), "no convergence", -1),
        ([64, 16, 4, 3], 3, (0, 0, 1.1), "reference", 2),
        ([64, 16, 4, 3], 3, (0, 3.5, 0), "tolerance", 2),
        ([64, 16, 0, 3], 3, (5, 0, 0), "rounding", 2),
    ],
)
def test_verdicts(errors, change, floors, verdict, order):
    finding = conclude(0.5 ** np.arange(4), np.array(errors, float), change, *floors)
    assert finding.verdict == verdict
    assert finding.order == pytest.approx(order, abs=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"levels": 20}, "GB of memory"),
        ({"levels": 10**9}, "GB of memory"),
        ({"levels": 1}, "at least 2"),
        ({"G": 3}, "must be a NeuralOperator"),
        ({"G": np.ones((1, 2)) * GAUSSIAN}, "takes 2 channels"),
        ({"inputs": np.ones(5)}, "must be a function"),
        ({"inputs": []}, "must be a function"),
        ({"mesh": "square"}, "must be a Mesh"),
        ({"mesh": [SQUARE.refined(), SQUARE]}, "coarse to fine"),
        ({"mesh": [femop.sample_mesh("lshape"), SQUARE]}, "one domain"),
        ({"mesh": [SQUARE, SQUARE.refined()], "levels": 3}, "2 meshes were given"),
        ({"tags": "middle"}, "middle"),
        ({"sampling": "some"}, "sampling must be"),
        ({"norm": "l0.5"}, "norm must be"),
        ({"norm": "l2", "at": POINTS}, "needs weights"),
        ({"at": np.empty((0, 2))}, "at least one query"),
        ({"reference": lambda a, p: p}, "reference gives 2 channels"),
        ({"reference": lambda a, p: [1.0]}, "the reference must have shape"),
        ({"reconstruction": "linear"}, "applies only"),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_input_is_refused_before_any_level_runs(changes, message):
    stages = []
    arguments = {"G": GAUSSIAN, "inputs": abscissa, "mesh": SQUARE, "progress": stages.append}
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        refinement_study(**arguments | changes)
    assert not stages


def test_files_hold_the_numbers_in_full(tmp_path):
    study = refinement_study(GAUSSIAN, abscissa, SQUARE, 3)
    study.to_json(tmp_path / "study.json")
    study.to_csv(tmp_path / "study.csv")
    content = json.loads((tmp_path / "study.json").read_text())
    assert content["errors"] == list(study.errors)
    assert content["conclusion"] == study.conclusion
    rows = list(csv.DictReader((tmp_path / "study.csv").read_text().splitlines()))
    assert [int(row["cells"]) for row in rows] == list(study.cells)
    assert [float(row["order"]) for row in rows[1:]] == list(study.orders)
    assert rows[0]["order"] == ""


def test_json_has_null_for_an_undefined_order(tmp_path):
    refinement_study(GAUSSIAN, lambda p: 0 * p[:, 0], SQUARE, 2).to_json(tmp_path / "zero.json")
    content = json.loads((tmp_path / "zero.json").read_text())
    assert (content["orders"], content["order"]) == ([None], None)
