"""The two search structures, on bare arrays, against brute force."""

import numpy as np
import pytest
from scipy.spatial import Delaunay

from femop.mesh.location import BoxTree
from femop.mesh.location.walk import Walk


def gaps(boxes, points):
    beyond = np.maximum(boxes[:, 0] - points[:, None], points[:, None] - boxes[:, 1])
    return np.linalg.norm(np.maximum(beyond, 0), axis=2)


@pytest.mark.parametrize("dim", [1, 2, 3, 5])
@pytest.mark.parametrize("count", [1, 5, 900])
def test_tree_lists_exactly_the_boxes_in_reach(dim, count):
    rng = np.random.default_rng(dim)
    scales = 10.0 ** rng.choice([0, -12, -24], (count, 1))
    centres, halves = scales * rng.random((2, count, dim))
    boxes = np.stack([centres - halves, centres + halves], axis=1)
    points = np.vstack([centres[:200], rng.uniform(-2, 3, (50, dim))])
    radii = rng.choice([0, 0.3], len(points))
    tree, exact = BoxTree(boxes), gaps(boxes, points)

    listed = np.zeros(exact.shape, int)
    for pairs in tree.near(points, radii):
        np.add.at(listed, (pairs.points, pairs.items), 1)
    np.testing.assert_array_equal(listed, exact <= radii[:, None])

    least = np.full(len(points), np.inf)
    for pairs in tree.near(points, least.copy(), closing_in=True):
        np.minimum.at(least, pairs.points, pairs.gaps)
    np.testing.assert_allclose(least, exact.min(axis=1), rtol=1e-8)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("grading", [0, 3])
def test_walk_alone_finds_every_point_of_a_convex_mesh(dim, grading):
    rng = np.random.default_rng(0)
    nodes = rng.normal(size=(3000, dim))
    nodes *= np.linalg.norm(nodes, axis=1, keepdims=True) ** grading
    cells = Delaunay(nodes).simplices.astype(np.int64)
    homes = rng.integers(len(cells), size=5000)
    weights = rng.dirichlet(np.ones(dim + 1), len(homes))
    points = np.einsum("ik,ikd->id", weights, nodes[cells[homes]])
    found, reference = np.empty(len(homes), np.int64), np.empty(points.shape)
    Walk(nodes, cells).find(points, found, reference)
    np.testing.assert_array_equal(found, homes)
    np.testing.assert_allclose(reference, weights[:, 1:], atol=1e-9)
