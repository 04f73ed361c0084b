"""What the figures show."""

import sys

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.image import imread

import femop
from femop.plots import plot_mesh, plot_study
from femop.plots.shapes import outlines, visible_cells

SQUARE = femop.sample_mesh("square")
MIXED = femop.Mesh(
    [[0, 0], [1, 0], [1, 1], [0, 1], [2, 0]], [("triangle", [[1, 4, 2]]), ("quad", [[0, 1, 2, 3]])]
)


def colour_at(figure, path, point):
    """Return the saved picture's colour at a point of the mesh."""
    column, row = figure.axes[0].transData.transform(point)
    return imread(path)[::-1][int(row), int(column), :3]


def test_a_study_is_drawn_with_its_slopes(tmp_path):
    study = femop.refinement_study(femop.kernels.gaussian(0.5), None, SQUARE, 3)
    axes = plot_study(study, tmp_path / "study.png", title="$\\not{maths}$").axes[0]
    lines = {line.get_label(): line.get_xydata() for line in axes.lines}
    np.testing.assert_array_equal(lines["centroid tags, raw sampling"].T, [study.h, study.errors])
    for order in (1, 2):
        assert np.polyfit(*np.log(lines[f"order {order}"]).T, 1)[0] == pytest.approx(order)
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")


@pytest.mark.filterwarnings("error")
def test_a_study_without_any_error_can_be_drawn(tmp_path):
    study = femop.refinement_study(femop.kernels.gaussian(), lambda p: 0 * p[:, 0], SQUARE, 2)
    assert "rounding" in plot_study(study, tmp_path / "zero.png").axes[0].get_title()


def test_cells_get_their_own_colours(tmp_path):
    figure = plot_mesh(MIXED, [3.0, -1.0], path := tmp_path / "mixed.png")
    for point, share in (([1.3, 0.3], 1.0), ([0.5, 0.5], 0.0)):
        expected = colormaps["viridis"](share)[:3]
        np.testing.assert_allclose(colour_at(figure, path, point), expected, atol=0.01)


@pytest.mark.parametrize("values", [MIXED.points[:, 0], lambda p: p[:, 0], MIXED.points * [1j, 0]])
def test_continuous_fields_vary_within_a_cell(values, tmp_path):
    figure = plot_mesh(MIXED, values, path := tmp_path / "smooth.png")
    for x in (0.2, 0.8, 1.4):
        expected = colormaps["viridis"](x / 2)[:3]
        np.testing.assert_allclose(colour_at(figure, path, [x, 0.3]), expected, atol=0.03)


def test_a_solid_shows_its_surface_with_the_values_there():
    cube = femop.sample_mesh("cube")
    shown = visible_cells(cube, cube.points[:, 2], None)
    assert shown.mesh.volumes.sum() == pytest.approx(6)
    np.testing.assert_allclose(shown.values, shown.mesh.centroids[:, 2], atol=1e-12)
    shown = visible_cells(cube, np.arange(len(cube.volumes)), None)
    np.testing.assert_array_equal(shown.values, cube.locate(shown.mesh.centroids))


def test_curved_edges_are_followed():
    points = [[0, 0], [1, 0], [0, 1], [0.5, -0.25], [0.5, 0.5], [0, 0.5]]
    x, y = outlines(femop.Mesh(points, {"triangle6": [range(6)]}))[0, :6].T
    np.testing.assert_allclose(y, x * (x - 1), atol=1e-15)


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("values", [None, [1.0, np.nan]])
def test_curves_in_any_space(dim, values, tmp_path):
    curve = femop.Mesh(np.arange(3.0)[:, None] ** np.arange(1, dim + 1), {"line": [[0, 1], [1, 2]]})
    (collection,) = plot_mesh(curve, values, tmp_path / "curve.svg").axes[0].collections
    assert len(collection.get_segments()) == 2


def test_regions_are_named_as_they_are(tmp_path):
    mesh = femop.Mesh(MIXED.points, MIXED.cells, regions={"_$a^$": [0], "b": [1]})
    figure = plot_mesh(mesh, path=tmp_path / "regions.pdf")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_$a^$", "b"]
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        assert not pyplot.get_fignums()


def test_values_that_fit_nothing_or_both_are_refused():
    ring = femop.Mesh([[0, 0], [1, 0], [0, 1]], {"line": [[0, 1], [1, 2], [2, 0]]})
    with pytest.raises(ValueError, match="both the points and the cells"):
        plot_mesh(ring, [1, 2, 3])
    with pytest.raises(ValueError, match="each of 3 points"):
        plot_mesh(ring, [1, 2])
    assert list(visible_cells(ring, [1, 2, 3], "cells").values) == [1, 2, 3]
