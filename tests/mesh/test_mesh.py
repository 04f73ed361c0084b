import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from shapes import TYPES, box, lifted, mixed, moved

from femop.mesh import Mesh, MeshError, cell_type, drop_zero_axes

SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
HALVES = [[0, 1, 2], [0, 2, 3]]
CUBE = cell_type("hexahedron").reference


@pytest.mark.parametrize("name", TYPES)
def test_measure_survives_rigid_motion_renumbering_and_scaling(name):
    random = np.random.default_rng(1)
    mesh = box(name, 2, bend=0.1)
    assert mesh.volumes.sum() == pytest.approx(1, rel=1e-12)
    space = np.pad(mesh.points, [(0, 0), (0, 3 - mesh.dim)])
    turned = -Rotation.random(rng=random).apply(space)
    order, shuffle = random.permutation(len(space)), random.permutation(len(mesh.volumes))
    cells = {name: np.argsort(order)[mesh.cells[0].data[shuffle]]}
    for scale, shift, error in [(1, 3, 1e-11), (1e-9, 0, 1e-11), (10, [5e5, 5.4e6, 90], 1e-8)]:
        other = Mesh(turned[order] * scale + shift, cells)
        np.testing.assert_allclose(other.volumes, mesh.volumes[shuffle] * scale**mesh.dim, error)
        np.testing.assert_allclose(other.quality, mesh.quality[shuffle], 10 * error)


def test_bent_curves_and_surfaces_have_their_true_measure():
    parabola = Mesh([[0, 0], [1, 1], [0.5, 0.25]], {"line3": [[0, 1, 2]]})
    assert parabola.volumes[0] == pytest.approx(5**0.5 / 2 + np.arcsinh(2) / 4, rel=1e-12)
    saddle = Mesh([[0, 0, 0], [1, 0, 0], [1, 1, 1], [0, 1, 0]], {"quad": [[0, 1, 2, 3]]})
    area = 3**0.5 / 3 + 2 / 3 * np.log(2 + 3**0.5) - np.pi / 18
    assert saddle.volumes[0] == pytest.approx(area, rel=1e-12)


def test_warped_hexahedron_is_trilinear():
    points = CUBE.copy()
    points[6, 2] = 2
    assert Mesh(points, {"hexahedron": [range(8)]}).volumes[0] == pytest.approx(1.25)


@pytest.mark.parametrize(
    ("nodes", "family"),
    [
        ([0, 1, 2, 2, 3, 4, 5, 5], "wedge"),
        ([0, 1, 4, 3, 2, 2, 5, 5], "wedge"),
        ([0, 1, 2, 3, 4, 4, 4, 4], "pyramid"),
        ([0, 1, 2, 2, 3, 3, 3, 3], "tetra"),
        ([0, 1, 2, 3, 3, 3, 3, 3], "tetra"),
    ],
)
def test_collapsed_hexahedra_are_their_true_type(nodes, family):
    kind = cell_type(family)
    mesh = Mesh(kind.reference, {"hexahedron": [nodes]})
    plain = Mesh(kind.reference, {family: [range(kind.nodes)]})
    assert mesh.cells[0].type == "hexahedron"
    np.testing.assert_allclose(mesh.volumes, plain.volumes)
    np.testing.assert_allclose(mesh.centroids, plain.centroids)
    np.testing.assert_allclose(np.sort(mesh.refined().volumes), np.sort(plain.refined().volumes))


@pytest.mark.parametrize("turn", range(4))
@pytest.mark.parametrize("notch", [1.2, 1.9])
def test_dart_is_its_polygon(turn, notch):
    mesh = Mesh([[0, 0], [4, 0], [notch, notch], [0, 4]], {"quad": [np.roll(range(4), turn)]})
    assert mesh.volumes.tolist() == pytest.approx([4 * notch])
    assert mesh.refined(2).volumes.sum() == pytest.approx(4 * notch)
    np.testing.assert_allclose(mesh.centroids, [[(4 + 2 * notch) / 6] * 2])


def test_regular_cells_have_quality_one():
    tetrahedron = Mesh(CUBE[[0, 2, 5, 7]], {"tetra": [range(4)]})
    for mesh, h in [
        (tetrahedron, 2**0.5),
        (box("quad9", 1), 2**0.5),
        (box("hexahedron", 1), 3**0.5),
    ]:
        assert (mesh.quality[0], mesh.h) == pytest.approx((1, h))


def test_a_cell_listed_twice_counts_once_and_joins_both_regions():
    mesh = Mesh(
        SQUARE,
        [("triangle", HALVES[:1]), ("triangle", [[2, 1, 0], HALVES[1]])],
        cell_data={"rho": [1, 2, 3]},
        regions={"first": [0], "rest": [1, 2]},
    )
    assert mesh.volumes.tolist() == [0.5, 0.5]
    assert mesh.cell_data["rho"].tolist() == [1, 3]
    assert {k: v.tolist() for k, v in mesh.regions.items()} == {"first": [0], "rest": [0, 1]}


def test_interleaved_blocks_keep_their_order():
    points = [[0, 0], [1, 0], [3, 0], [3, 1], [1, 1], [7, 0]]
    blocks = [("triangle", [[0, 1, 4]]), ("quad", [[1, 2, 3, 4]]), ("triangle", [[2, 5, 3]])]
    mesh = Mesh(points, blocks)
    assert [block.type for block in mesh.cells] == ["triangle", "quad", "triangle"]
    assert mesh.volumes == pytest.approx([0.5, 2, 2])
    fine = mesh.refined()
    np.testing.assert_allclose(np.bincount(fine.parents, fine.volumes), mesh.volumes)


@pytest.mark.parametrize(
    ("points", "cells", "options", "cause"),
    [
        (SQUARE, {"quad": [[0, 1, 3, 2]]}, {}, "tangled"),
        ([[0, 0], [5, 0], [1, 1], [0, 1]], {"quad": [[0, 1, 3, 2]]}, {}, "tangled"),
        (CUBE, {"hexahedron": [[0, 1, 3, 2, 4, 5, 7, 6]]}, {}, "tangled"),
        ([[0], [1], [2]], {"line3": [[0, 1, 2]]}, {}, "tangled"),
        ([[0, 0], [0.1, 0.3], [0.3, 0.9]], {"triangle": [[0, 1, 2]]}, {}, "zero area"),
        (np.add([[0, 0], [0.1, 0.3], [0.3, 0.9]], 5e6), {"triangle": [[0, 1, 2]]}, {}, "zero area"),
        (SQUARE, {"triangle": [*HALVES, [0, 0, 1]]}, {}, "cell 2"),
        (CUBE[:4], {"tetra": [range(4)]}, {}, "zero volume"),
        (CUBE * 1e200, {"hexahedron": [range(8)]}, {}, "too large"),
        ([[0, 0], [1, 0], [np.nan, 1]], {"triangle": [[0, 1, 2]]}, {}, "finite"),
        (SQUARE, {"triangle": [[0, 1, 2]]}, {}, "unused"),
        (SQUARE, {"quad": [[0, 1, 2, 4]]}, {}, "point 4"),
        (SQUARE, {"quad": [[0, 1, 2, -1]]}, {}, "point -1"),
        (SQUARE, {"quad": [[0, 1, 2, 3.0]]}, {}, "integer"),
        (SQUARE, {"quad": HALVES}, {}, r"shape \(n, 4\)"),
        (SQUARE, {"quad": [[0, 1, 2, 3], [0]]}, {}, "different lengths"),
        (SQUARE, np.array(HALVES), {}, "name their type"),
        (SQUARE, {}, {}, "no cells"),
        (SQUARE, {"tetra": [range(4)]}, {}, "3 coordinates"),
        (SQUARE, {"triangle": HALVES, "line": [[0, 1]]}, {}, "one dimension"),
        (SQUARE, {"triangle": HALVES}, {"regions": {"a": [2]}}, "region 'a'"),
        (SQUARE, {"triangle": HALVES}, {"point_data": {"u": [1]}}, "4 rows"),
        (SQUARE, {"triangle": HALVES}, {"boundaries": {"b": {"triangle": HALVES}}}, "below 2"),
    ],
)
def test_faults_are_named(points, cells, options, cause):
    with pytest.raises(MeshError, match=cause):
        Mesh(points, cells, **options)


def test_mesh_is_immutable_also_after_pickling():
    points, values = np.array(SQUARE, float), np.arange(4.0)
    mesh = Mesh(points, {"triangle": HALVES}, point_data={"u": values})
    points[:], values[:] = 0, 0
    for each in (mesh, pickle.loads(pickle.dumps(mesh.refined()))):
        assert each.volumes.sum() == 1 and each.point_data["u"][3] == 3
        for array in (each.points, each.cells[0].data, each.volumes, each.point_data["u"]):
            assert not array.flags.writeable
        with pytest.raises(AttributeError):
            each.h = 1


def test_only_trailing_zero_axes_are_dropped():
    assert drop_zero_axes(CUBE * [1, 1, 1e-13]).shape[1] == 2
    assert drop_zero_axes(CUBE * [1, 0, 0]).shape[1] == 1
    assert drop_zero_axes(CUBE * [1, 0, 0], dim=2).shape[1] == 2
    for points in (CUBE * [1, 0, 1], CUBE * 1e-20, CUBE * [1, 1, 0] + 5, CUBE * [1, 1, np.nan]):
        assert drop_zero_axes(points).shape[1] == 3


def test_submesh_keeps_data_and_the_boundaries_that_lie_on_it():
    mesh = Mesh(
        SQUARE,
        {"triangle": HALVES},
        point_data={"u": [5, 6, 7, 8]},
        cell_data={"rho": [1, 2]},
        regions={"upper": [1]},
        boundaries={"sides": {"line": [[0, 1], [2, 3]]}, "pin": {"vertex": [[3]]}},
    )
    upper = mesh.submesh("upper")
    assert upper.point_ids.tolist() == [0, 2, 3] and upper.point_data["u"].tolist() == [5, 7, 8]
    assert upper.cell_data["rho"].tolist() == [2]
    assert upper.submesh("sides").centroids.tolist() == [[0.5, 1]]
    assert upper.boundaries["pin"][0].data.tolist() == [[2]]
    outline = mesh.boundary()
    assert outline.volumes.sum() == 4 and outline.submesh("sides").volumes.sum() == 2
    with pytest.raises(MeshError, match="upper"):
        mesh.submesh("lower")
    with pytest.raises(MeshError, match="no cells"):
        mesh.submesh("pin")


def test_boundaries_of_solids_and_surfaces():
    surface = mixed(3, order=2, bend=0.1).boundary()
    assert surface.dim == 2 and surface.volumes.sum() == pytest.approx(6)
    with pytest.raises(MeshError, match="closed"):
        surface.boundary()
    rim = lifted(box("quad"), 0).boundary()
    assert moved(rim, 2 * rim.points).volumes.sum() == pytest.approx(8)
