import numpy as np
import pytest
from oracles import PROBLEMS, function_of, kernel_of
from shapes import box

import femop


def cut_sum(kernel, function, part, at):
    return femop.integrate(kernel, function, part, at=at, cut_cells=True)


def ones(points):
    return np.ones(len(points))


def oracle_error(name, part):
    problem = PROBLEMS[name]
    kernel = femop.Kernel(kernel_of(problem["kernel"]), radius=problem["horizon"])
    u, at = function_of(problem["input"]), np.array(problem["query_points"], float)
    values = cut_sum(kernel, u, part, at) - u(at) * cut_sum(kernel, ones, part, at)
    return np.abs(values - problem["values"]).max()


@pytest.mark.parametrize("rule", ["centroid", "vertex"])
@pytest.mark.parametrize(
    ("name", "cell", "sizes"),
    [("nonlocal_square", "triangle", (16, 64)), ("nonlocal_cube", "tetra", (12, 24))],
)
def test_oracles_converge_at_order_two(name, cell, sizes, rule):
    coarse, fine = (oracle_error(name, femop.partition(box(cell, n), rule)) for n in sizes)
    assert np.log(coarse / fine) / np.log(sizes[1] / sizes[0]) > 1.7


@pytest.mark.parametrize(
    ("name", "cell"), [("nonlocal_square", "triangle"), ("nonlocal_cube", "tetra")]
)
@pytest.mark.parametrize("divisions", [1, 3, 7])
def test_gauss_tags_give_the_oracles_on_any_mesh(name, cell, divisions):
    assert oracle_error(name, femop.partition(box(cell, divisions, 0.07), degree=4)) < 1e-5


@pytest.mark.parametrize(("cell", "unit"), [("line", 2), ("triangle", np.pi), ("tetra", 4.18879)])
def test_random_balls_have_their_volume(cell, unit):
    mesh, random = box(cell, 4, 0.05), np.random.default_rng(0)
    for radius in (0.01, 0.125, 0.3):
        at = np.vstack([random.uniform(0.3, 0.7, (6, mesh.dim)), np.full(mesh.dim, 0.5)])
        kernel = femop.Kernel(lambda x, y: 1.0, radius=radius)
        volumes = cut_sum(kernel, ones, femop.partition(mesh), at)
        np.testing.assert_allclose(volumes, unit * radius**mesh.dim, rtol=2e-5)


def test_matrix_and_block_kernels_and_two_radii():
    matrix, part = np.array([[1, 2j, 0], [3, 0, 1]]), femop.partition(box("triangle", 5))
    block = femop.Kernel(lambda x, y: np.ones((len(x), len(y))), radius=0.1, block=True)
    kernel = matrix * (block + femop.Kernel(lambda x, y: 1.0, radius=0.3))
    sums = cut_sum(kernel, lambda p: np.outer(ones(p), [1, 2, 3]), part, [[0.4, 0.5]])
    np.testing.assert_allclose(sums[0], 0.1 * np.pi * matrix @ [1, 2, 3], rtol=1e-6)


def test_what_cannot_be_cut_is_refused():
    kernel, part = femop.kernels.wendland(0.3), femop.partition(box("triangle"))
    for given, tags, message in [
        (kernel, femop.partition(box("quad")), "triangles"),
        (kernel, femop.Partition(part.tags, part.weights), "need a mesh"),
        (femop.kernels.gaussian(), part, "radius"),
    ]:
        with pytest.raises(ValueError, match=message):
            cut_sum(given, ones, tags, [[0.5, 0.5]])
