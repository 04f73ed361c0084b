"""Locating points in every kind of cell, with answers known by construction."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapes
from scipy.spatial import Delaunay
from scipy.stats import ortho_group

from femop.mesh import Mesh, cell_type, map_reference

PLACEMENTS = {"plain": (1, 0), "nanometre": (1e-9, 0), "map": (30, [5e5, 5.4e6, 300])}
FLAT_TYPES = [name for name in shapes.TYPES if cell_type(name).dim < 3]


def placed(mesh, placement, seed=0):
    """Turn the mesh, mirroring it for some seeds, then scale and shift it."""
    scale, shift = PLACEMENTS[placement]
    space = mesh.points.shape[1]
    turn = ortho_group.rvs(space, random_state=seed) if space > 1 else [[-1.0]]
    return shapes.moved(mesh, scale * mesh.points @ turn + np.resize(shift, space))


def scatter(mesh, count, on_facets=False, seed=0):
    """Return points, and the cell of each. On facets, they include edges and corners."""
    rng = np.random.default_rng(seed)
    points, homes = [], []
    for kind, nodes, cells in mesh.pieces:
        rows = rng.integers(len(nodes), size=count)
        reference = rng.uniform(1e-3, 1 - 1e-3, (count, 1, kind.dim))
        if on_facets:
            near = rng.choice([0, 0, 1e-13, 1e-9, 1e-5], reference.shape)
            reference = np.choose(rng.integers(3, size=near.shape), [reference, near, 1 - near])
        slanted = reference[..., : kind.simplex_axes]
        slanted[...] = np.diff(np.sort(slanted), prepend=0)
        points.append(map_reference(mesh.points, kind, nodes[rows], reference)[0][:, 0])
        homes.append(cells[rows])
    return np.vstack(points), np.concatenate(homes)


def check_finds_everything(mesh, count=300):
    inner, homes = scatter(mesh, count)
    np.testing.assert_array_equal(mesh.locate(inner), homes)
    points = np.vstack([inner, scatter(mesh, count, on_facets=True)[0], mesh.points])
    location = mesh.locator.find(points)
    assert (location.cells >= 0).all()
    noise = 2e-11 * np.ptp(mesh.points, axis=0).max() + 4e-15 * np.abs(mesh.points).max()
    np.testing.assert_allclose(mesh.locator.interpolate(mesh.points, location), points, 0, noise)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("name", shapes.TYPES)
def test_every_cell_type(name, placement):
    check_finds_everything(placed(shapes.box(name, 2, bend=0.1), placement, seed=len(name)))


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("name", FLAT_TYPES)
def test_curves_and_surfaces(name, placement):
    mesh = shapes.lifted(shapes.box(name, 3, bend=0.1))
    check_finds_everything(placed(mesh, placement))
    above = scatter(mesh, 100)[0]
    above[:, -1] += 1e-8
    assert (mesh.locate(above) == -1).all()


@pytest.mark.parametrize("name", ["line", "line3", "line4"])
def test_curves_in_space(name):
    check_finds_everything(shapes.lifted(shapes.lifted(shapes.box(name, 5)), 0.1))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dim", [2, 3])
def test_mixed_meshes(dim, order):
    check_finds_everything(placed(shapes.mixed(dim, order, bend=0.03), "plain"))


@pytest.mark.parametrize(
    ("true_type", "name", "nodes"),
    [
        ("triangle", "quad", [0, 1, 2, 2]),
        ("wedge", "hexahedron", [0, 1, 2, 2, 3, 4, 5, 5]),
        ("pyramid", "hexahedron", [0, 1, 2, 3, 4, 4, 4, 4]),
        ("tetra", "hexahedron", [0, 1, 2, 2, 3, 3, 3, 3]),
        ("triangle6", "quad8", [0, 1, 2, 2, 3, 4, 2, 5]),
    ],
)
def test_collapsed_cells(true_type, name, nodes):
    true = placed(shapes.box(true_type, 2, bend=0.1), "plain")
    check_finds_everything(Mesh(true.points, {name: true.cells[0][1][:, nodes]}))


def test_a_quad_that_is_not_convex():
    dart = Mesh([[0, 0], [1, 0], [0.2, 0.2], [0, 1]], {"quad": [[0, 1, 2, 3]]})
    check_finds_everything(dart)
    assert dart.locate([[0.21, 0.21], [0.19, 0.19]]).tolist() == [-1, 0]


@pytest.mark.parametrize("name", ["triangle", "quad", "tetra", "hexahedron"])
def test_a_mesh_full_of_holes(name):
    full = shapes.box(name, 6)
    keep = np.random.default_rng(0).random(len(full.volumes)) < 0.6
    mesh = Mesh(full.points, full.cells, regions={"kept": np.flatnonzero(keep)}).submesh("kept")
    check_finds_everything(mesh, 5000)
    points, homes = scatter(full, 2000)
    np.testing.assert_array_equal(mesh.locate(points) >= 0, keep[homes])


@pytest.mark.parametrize("name", ["triangle", "quad", "tetra"])
def test_grading_over_nine_decades(name):
    uniform = shapes.box(name, 8 if name == "tetra" else 24)
    radius = uniform.points.max(axis=1, keepdims=True)
    check_finds_everything(shapes.moved(uniform, uniform.points * 1e-9 ** (1 - radius)), 2000)


@pytest.mark.parametrize("name", ["triangle", "quad", "wedge"])
def test_slanted_thin_cells_give_few_candidates(name):
    unit = shapes.box(name, 1)
    corners = unit.points[unit.cells[0][1]]
    step = np.eye(unit.dim)[-1]
    layers = (corners + np.arange(2000)[:, None, None, None] * step) / (1 + 1999 * step)
    mesh = placed(shapes.from_corners([(name, layers.reshape(-1, *corners.shape[1:]))]), "plain")
    check_finds_everything(mesh)
    points, _ = scatter(mesh, 500)
    pairs = mesh.locator._tree.near(points, np.zeros(len(points)))
    assert sum(len(batch.items) for batch in pairs) < 16 * len(points)


@pytest.mark.parametrize("name", [name for name in shapes.TYPES if cell_type(name).dim > 1])
def test_thin_warped_cells(name):
    mesh = shapes.box(name, 2, bend=0.1)
    for axis in np.eye(mesh.dim):
        check_finds_everything(placed(shapes.moved(mesh, mesh.points * 1e-5**axis), "plain"))


@pytest.mark.parametrize("name", ["quad9", "quad16", "hexahedron27"])
def test_a_boundary_layer_that_bends_by_far_more_than_its_thickness(name):
    flat = shapes.box(name, 3)
    angle, depth, *rest = flat.points.T
    radius = 1 + 1e-5 * depth
    bent = np.column_stack([radius * np.cos(2 * angle), radius * np.sin(2 * angle), *rest])
    check_finds_everything(shapes.moved(flat, bent))


def test_a_hexahedron_with_one_collapsed_edge():
    corners = cell_type("hexahedron").reference[:7]
    mesh = Mesh(corners, {"hexahedron": [[0, 1, 2, 3, 4, 5, 6, 6]]})
    check_finds_everything(placed(mesh, "plain"), 2000)


def test_a_fan_around_one_node():
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    rim = np.arange(len(angles))
    points = np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)])])
    cells = np.column_stack([0 * rim, 1 + rim, 1 + np.roll(rim, 1)])
    check_finds_everything(Mesh(points, {"triangle": cells}))


@pytest.mark.parametrize("name", shapes.TYPES)
def test_nearest_point_of_a_box_is_the_clipped_point(name):
    mesh = shapes.box(name, 2, bend=0.1)
    rng = np.random.default_rng(0)
    points = 0.5 + rng.normal(size=(200, mesh.dim)) * rng.choice([0.4, 3, 100], (200, 1))
    clipped = points.clip(0, 1)
    np.testing.assert_array_equal(mesh.locate(points) >= 0, (points == clipped).all(axis=1))
    np.testing.assert_allclose(mesh.locator.nearest(points), clipped, atol=1e-9)


@pytest.mark.parametrize("name", FLAT_TYPES)
def test_nearest_point_of_a_surface_beats_dense_samples(name):
    mesh = shapes.lifted(shapes.box(name, 3, bend=0.1))
    points = np.random.default_rng(0).uniform(-1, 2, (150, mesh.dim + 1))
    dense = np.vstack([scatter(mesh, 3000, on_facets)[0] for on_facets in (False, True)])
    nearest = mesh.locator.nearest(points)
    assert (mesh.locate(nearest) >= 0).all()
    sampled = np.linalg.norm(points[:, None] - dense, axis=2).min(axis=1)
    assert (np.linalg.norm(points - nearest, axis=1) <= sampled + 1e-10).all()


@pytest.mark.parametrize("name", shapes.LINEAR_TYPES)
def test_the_boundary_is_sharp(name):
    mesh = shapes.box(name, 2)
    points = np.random.default_rng(0).random((50, mesh.dim))
    for beyond, inside in [(1e-13, True), (1e-9, False), (1e300, False)]:
        points[:, 0] = 1 + beyond
        assert ((mesh.locate(points) >= 0) == inside).all()


def test_float32_points_on_the_boundary_are_found():
    mesh = placed(shapes.box("triangle", 4), "plain")
    points, _ = scatter(mesh.boundary(), 200)
    assert (mesh.locate(points.astype(np.float32)) >= 0).all()


def test_ties_do_not_depend_on_the_other_points_or_on_threads():
    nodes = np.random.default_rng(0).random((200, 3))
    mesh = Mesh(nodes, {"tetra": Delaunay(nodes).simplices})
    points, _ = scatter(mesh, 40_000, on_facets=True)
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(mesh.locate, np.array_split(points, 7)))
    assert np.concatenate(parts).min() >= 0
    np.testing.assert_array_equal(np.concatenate(parts), mesh.locate(points))


@pytest.mark.parametrize("name", ["triangle", "quad"])
def test_odd_input(name):
    mesh = shapes.box(name)
    assert mesh.locate(np.empty((0, 2))).shape == (0,)
    with pytest.raises(ValueError, match=r"shape \(n, 2\)"):
        mesh.locate([[0.5, 0.5, 0.5]])
    with pytest.raises(ValueError, match="finite"):
        mesh.locate([[0.5, np.nan]])
