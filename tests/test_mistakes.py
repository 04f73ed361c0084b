"""A newcomer's mistakes are refused, with the way out."""

import numpy as np
import pytest
import skfem

import femop

THEIRS = skfem.MeshTri().refined(2)
MESH = femop.Mesh.from_skfem(THEIRS)
PART, GAUSSIAN = femop.partition(MESH), femop.kernels.gaussian(0.3)
ONES = np.ones(len(PART.tags))


def by_axes(x, y):
    return np.exp(-((x[0] - y[0]) ** 2) - (x[1] - y[1]) ** 2)


@pytest.mark.parametrize(
    ("kernel", "at", "advice"),
    [
        (by_axes, THEIRS.p, "at.T"),
        (GAUSSIAN, THEIRS.p, "one row per point"),
        (GAUSSIAN, [[0.5], [0.1]], "one row per point"),
        (GAUSSIAN, [[0, 0, 0]], "z = 0"),
    ],
)
def test_points_of_the_wrong_shape(kernel, at, advice):
    with pytest.raises(ValueError, match=advice):
        femop.integrate(kernel, ONES, PART, at)


def test_two_queries_in_a_larger_space_are_no_mistake():
    at = np.arange(10.0).reshape(2, 5)
    sums = femop.integrate(lambda x, y: np.sum(x) + y[0], ONES, PART, at)
    np.testing.assert_allclose(sums, at.sum(axis=1) + 0.5)


@pytest.mark.parametrize(
    "call",
    [
        femop.partition,
        femop.plots.plot_mesh,
        femop.random_operator,
        lambda mesh: femop.audit(GAUSSIAN, mesh),
        lambda mesh: femop.reconstruct(ONES, mesh),
        lambda mesh: femop.refinement_study(GAUSSIAN, None, mesh),
        lambda mesh: femop.write_mesh("unwritten.vtu", mesh),
    ],
)
@pytest.mark.parametrize(
    ("given", "advice"),
    [(THEIRS, "from_skfem"), (femop.to_meshio(MESH), "from_meshio"), ("lshape", "sample_mesh")],
)
def test_something_else_for_a_mesh(call, given, advice):
    with pytest.raises(TypeError, match=advice):
        call(given)


def test_a_model_that_answers_at_the_tags():
    with pytest.raises(ValueError, match="at the queries"):
        femop.audit(lambda tags, weights, values, queries: values, MESH)
