import weakref

import numpy as np
import pytest
from scipy.spatial import Delaunay
from shapes import SIMPLEX_TYPES, TYPES, box, lifted, mixed, moved

from femop.mesh import Mesh, MeshError, cell_type

LOCAL_TYPES = [name for name in SIMPLEX_TYPES if name != "triangle7"]


def linear(points):
    return 1 + points @ [2.0, -3.0, 0.5][: points.shape[1]]


def dressed(mesh):
    """Return `mesh` with data, a region and its whole boundary as a group."""
    boundaries = {"pin": {"vertex": [[0]]}}
    if mesh.dim > 1:
        skin = mesh.boundary()
        boundaries["skin"] = [(name, skin.point_ids[nodes]) for name, nodes in skin.cells]
    return Mesh(
        mesh.points,
        mesh.cells,
        point_data={"u": linear(mesh.points), "label": 10 * np.arange(len(mesh.points))},
        cell_data={"number": np.arange(len(mesh.volumes))},
        regions={"some": np.arange(0, len(mesh.volumes), 2)},
        boundaries=boundaries,
    )


def jiggled(mesh, seed=0):
    """Move every node, so that the boundary too is warped or curved."""
    size = 0.01 * mesh.diameters.min() / mesh.groups[0].kind.order
    return moved(
        mesh, mesh.points + np.random.default_rng(seed).uniform(-size, size, mesh.points.shape)
    )


def unstructured(dim, seed=0):
    corners = box(("triangle", "tetra")[dim - 2], 1).points
    points = np.vstack([corners, np.random.default_rng(seed).uniform(0.1, 0.9, (12, dim))])
    cells = Delaunay(points, qhull_options="QJ").simplices
    has_volume = np.abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]])) > 1e-12
    return Mesh(points, {("triangle", "tetra")[dim - 2]: cells[has_volume]})


def check_refinement(mesh, fine):
    Mesh(fine.points, fine.cells)  # no unused point and no tangled cell
    assert len(np.unique(np.round(fine.points, 9) + 0.0, axis=0)) == len(fine.points)
    np.testing.assert_array_equal(fine.points[: len(mesh.points)], mesh.points)
    np.testing.assert_allclose(np.bincount(fine.parents, fine.volumes), mesh.volumes, rtol=1e-9)
    np.testing.assert_array_equal(fine.cell_data["number"], fine.parents)
    np.testing.assert_array_equal(fine.regions["some"], np.flatnonzero(fine.parents % 2 == 0))
    np.testing.assert_allclose(fine.point_data["u"], linear(fine.points), atol=1e-11)
    assert set(fine.point_data["label"]) == set(mesh.point_data["label"])
    assert fine.boundaries["pin"][0].data.tolist() == [[0]]
    if mesh.dim > 1:  # a hanging node would add inner facets to the boundary
        skin = fine.boundary()
        assert skin.volumes.sum() == pytest.approx(mesh.boundary().volumes.sum(), rel=1e-9)
        assert len(skin.regions["skin"]) == len(skin.volumes) == len(fine.submesh("skin").volumes)


@pytest.mark.parametrize("name", TYPES)
def test_uniform_refinement_keeps_everything(name):
    mesh = dressed(jiggled(box(name, 1 if name.startswith("pyramid") else 2)))
    check_refinement(mesh, mesh.refined())


@pytest.mark.parametrize("name", [name for name in TYPES if cell_type(name).dim < 3])
def test_bent_curves_and_surfaces_keep_their_shape(name):
    mesh = dressed(jiggled(lifted(box(name, 2))))
    check_refinement(mesh, mesh.refined(2))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("order", [1, 2])
def test_mixed_meshes_stay_conforming(dim, order):
    mesh = dressed(jiggled(mixed(dim, order)))
    check_refinement(mesh, mesh.refined(2))


@pytest.mark.parametrize("family", ["triangle", "quad", "tetra", "hexahedron", "wedge", "pyramid"])
def test_children_keep_their_parents_orientation(family):
    kind = cell_type(family)
    fine = Mesh(kind.reference, {family: [range(kind.nodes)]}).refined(2)
    for child, nodes, _ in fine.groups:
        assert np.linalg.det(child.gradients(child.centre) @ fine.points[nodes]).min() > 0


def test_tetrahedra_keep_their_shape_and_halve():
    meshes = [unstructured(3)]
    for _ in range(3):
        meshes.append(meshes[-1].refined())
    assert meshes[3].quality.min() >= 0.999 * meshes[1].quality.min()
    assert meshes[1].quality.min() >= 0.35 * meshes[0].quality.min()
    assert meshes[3].h <= 0.51 * meshes[2].h and meshes[3].h <= 1.42 * meshes[0].h / 8


def test_a_missing_value_spreads_only_to_its_own_edges():
    square = box("triangle", 1)
    mesh = Mesh(square.points, square.cells, point_data={"u": [1, np.nan, 1, 1]})
    for fine in (mesh.refined(), mesh.refined_at([0, 1])):
        near = np.linalg.norm(fine.points - mesh.points[1], axis=1) < 0.6
        np.testing.assert_array_equal(fine.point_data["u"], np.where(near, np.nan, 1))


def test_a_boundary_cell_that_is_no_facet_stays_whole():
    square = box("triangle", 1)
    mesh = Mesh(square.points, square.cells, boundaries={"across": {"line": [[1, 2]]}})
    for fine in (mesh.refined(), mesh.refined_at([0])):
        assert fine.submesh("across").volumes.tolist() == pytest.approx([2**0.5])


def test_impossible_refinement_is_refused_at_once():
    for times in (20, 10**6):
        with pytest.raises(MemoryError, match="fewer"):
            box("tetra").refined(times)
    with pytest.raises(ValueError, match="times"):
        box("tetra").refined(-1)
    assert len(box("quad").refined(np.int64(2)).volumes) == 64


@pytest.mark.parametrize("name", LOCAL_TYPES)
def test_local_refinement_keeps_everything(name):
    mesh = dressed(jiggled(box(name, 2)))
    fine = mesh.refined_at([0])
    check_refinement(mesh, fine)
    assert np.count_nonzero(fine.parents == 0) >= mesh.dim + 1
    assert len(fine.volumes) < len(mesh.refined().volumes)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_repeated_random_marking_conforms_and_keeps_quality(dim, seed):
    random = np.random.default_rng(seed)
    start = mesh = unstructured(dim, seed) if seed else box(("triangle", "tetra")[dim - 2])
    for _ in range(4):
        mesh = dressed(mesh)
        fine = mesh.refined_at(random.integers(len(mesh.volumes), size=3))
        check_refinement(mesh, fine)
        mesh = moved(fine, fine.points)
    assert mesh.quality.min() > 0.2 * start.quality.min()


@pytest.mark.parametrize("name", ["line", "triangle", "tetra"])
def test_grading_halves_near_the_point_at_a_steady_cost(name):
    mesh = dressed(box(name, 2))
    corner = np.zeros(mesh.dim)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    coarse, fine = mesh.graded(corner, 4), mesh.graded(corner, 8)
    check_refinement(mesh, fine)
    nearest = np.linalg.norm(fine.centroids, axis=1).argmin()
    assert fine.diameters[nearest] <= 1.5 * mesh.h / 2**8
    assert len(fine.volumes) < 3 * len(coarse.volumes)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_local_refinement_names_what_it_cannot_do():
    with pytest.raises(MeshError, match="quad"):
        box("quad").refined_at([0])
    with pytest.raises(MeshError, match="cell 99"):
        box("triangle").refined_at([99])
    with pytest.raises(ValueError, match="not near"):
        box("triangle").graded([9, 9])
    with pytest.raises(MeshError, match="degenerate"):
        box("triangle").graded([1, 1], 10**6)
    assert len(box("triangle").refined_at([]).volumes) == 8


def test_an_adaptive_run_does_not_keep_its_earlier_meshes():
    mesh = box("triangle")
    earlier = weakref.ref(mesh)
    mesh = mesh.refined_at([0])
    assert earlier() is None
