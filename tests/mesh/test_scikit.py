import numpy as np
import pytest
import skfem
from shapes import box, lifted, mixed

from femop.mesh import Mesh, MeshError, reference_rule

HELD = [
    *("line", "triangle", "triangle6", "quad", "quad9"),
    *("tetra", "tetra10", "hexahedron", "hexahedron27", "wedge"),
]


@pytest.mark.parametrize("name", HELD)
def test_both_libraries_see_the_same_cells(name):
    plain = box(name, 2, bend=0.1)
    if plain.dim == 1:
        skin = [("vertex", [[0], [2]])]
    else:
        outline = plain.boundary()
        skin = [(kind, outline.point_ids[nodes]) for kind, nodes in outline.cells]
    mesh = Mesh(plain.points, plain.cells, regions={"a": [1]}, boundaries={"skin": skin})
    theirs = mesh.to_skfem()
    # scikit-fem's own wedge rule has weights that sum to half the reference cell's measure.
    points, weights = reference_rule(mesh.groups[0].kind.family, 6)
    basis = skfem.Basis(theirs, theirs.elem(), quadrature=(points.T, weights))
    np.testing.assert_allclose(basis.dx.sum(axis=1), mesh.volumes, rtol=1e-9)
    if name != "wedge":  # scikit-fem does not match up the triangles between wedges
        np.testing.assert_array_equal(theirs.boundaries["skin"], theirs.boundary_facets())

    back = Mesh.from_skfem(theirs)
    np.testing.assert_allclose(back.centroids, mesh.centroids, atol=1e-12)
    assert back.regions["a"].tolist() == [1]
    if mesh.dim > 1:
        assert back.submesh("skin").volumes.sum() == pytest.approx(2 * mesh.dim)


def test_meshes_made_by_scikit_fem():
    cube = Mesh.from_skfem(skfem.MeshHex().refined(1).with_defaults())
    assert cube.volumes == pytest.approx([1 / 8] * 8)
    assert cube.submesh("left").volumes.sum() == pytest.approx(1)
    disk = Mesh.from_skfem(skfem.MeshTri2.init_circle(3))
    assert disk.volumes.sum() == pytest.approx(np.pi, rel=1e-4)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: mixed(2), "mixed"),
        (lambda: box("pyramid"), "pyramid"),
        (lambda: box("quad8"), "quad8"),
        (lambda: lifted(box("triangle")), "embedded"),
    ],
)
def test_what_scikit_fem_cannot_hold_is_refused(make, cause):
    with pytest.raises(MeshError, match=cause):
        make().to_skfem()


def test_other_objects_are_refused():
    with pytest.raises(MeshError, match="str"):
        Mesh.from_skfem("square.msh")
