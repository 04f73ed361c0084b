"""Polygons, slivers, names and cuts, as modelling programs and meshers leave them."""

import meshio
import numpy as np
import pytest

from femop import MeshError, read_mesh, sample_mesh
from femop.cli.suspects import suspects

SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
ELL = [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (0, 1)]


def obj(points, faces):
    rows = [["v", *point, 0][:4] for point in np.asarray(points).tolist()]
    rows += [["f", *np.add(face, 1)] for face in faces]
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.obj"):
        (tmp_path / name).write_text(text)
        return read_mesh(tmp_path / name)

    return read


@pytest.mark.parametrize("suffix", ["obj", "ply", "vtk", "vtu"])
def test_a_concave_polygon_becomes_triangles_with_its_data(suffix, tmp_path):
    points = np.pad(np.array([*ELL, (4, 0)], float), ((0, 0), (0, 1)))
    cells = [("polygon", np.int32([range(8)])), ("triangle", np.int32([[2, 8, 3]]))]
    data = {"c": [[5.0], [7.0]]} if "vt" in suffix else {}
    meshio.write_points_cells(tmp_path / f"a.{suffix}", points, cells, cell_data=data)
    mesh = read_mesh(tmp_path / f"a.{suffix}")
    assert (len(mesh.volumes), mesh.volumes.sum()) == (7, pytest.approx(4))
    assert not data or mesh.volumes @ mesh.cell_data["c"] == pytest.approx(22)
    assert mesh.remarks == ("polygons that were split into triangles: 1",)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (100, 5e6)])
def test_polygons_keep_their_area_in_any_plane(read, scale, shift):
    rng = np.random.default_rng(0)
    for corners in [*range(5, 40), *[0] * 20]:
        angles = 2 * np.pi * (np.arange(corners) + rng.random(corners)) / max(corners, 1)
        z = rng.uniform(0.1, 1, corners) * np.exp(1j * angles) if corners else np.dot(ELL, [1, 1j])
        points = np.c_[z.real, z.imag] @ np.linalg.qr(rng.normal(size=(3, 3)))[0][:2]
        mesh = read(obj(scale * points + shift, [range(len(z))]))
        area = (z.conj() * np.roll(z, -1)).imag.sum() / 2
        assert mesh.volumes.sum() / scale**2 == pytest.approx(area)
        assert len(mesh.volumes) == len(z) - 2
        assert corners or mesh.quality.min() > 0.1


def test_a_polygon_may_have_a_bridged_hole_or_a_repeated_corner_but_not_cross_itself(read):
    ring = np.r_[3 * np.array(SQUARE), np.add(SQUARE, 1)]
    assert read(obj(ring, [[0, 1, 2, 3, 0, 4, 7, 6, 5, 4]])).volumes.sum() == pytest.approx(8)
    assert read(obj(SQUARE, [[0, 1, 2, 3, 0]])).volumes.sum() == pytest.approx(1)
    star = np.exp(0.8j * np.pi * np.arange(5))
    with pytest.raises(MeshError, match="crosses itself"):
        read(obj(np.c_[star.real, star.imag], [range(5)]))


def test_slivers_are_left_out_and_reported_and_solids_are_regions(read):
    def solid(name, *facets):
        loops = ("".join(f"vertex {x} {y} 0\n" for x, y in facet) for facet in facets)
        body = "".join(f"facet normal 0 0 0\nouter loop\n{v}endloop\nendfacet\n" for v in loops)
        return f"solid {name}\n{body}endsolid {name}\n"

    text = solid("Inlet", ELL[:3], SQUARE[:3]) + solid("Wall", [(0, 0), (1, 1), (0, 4)])
    mesh = read(text, "a.stl")
    assert {k: mesh.volumes[v].sum() for k, v in mesh.regions.items()} == {"Inlet": 0.5, "Wall": 2}
    assert "faces of zero area that were left out: 1" in suspects(mesh)
    with pytest.raises(MeshError, match="zero area"):
        read(solid("", ELL[:3]), "a.stl")
    with pytest.raises(MeshError, match="tangled"):
        read(obj(SQUARE, [[0, 1, 2], [0, 2, 3], [0, 1, 3, 2]]))


def test_obj_objects_groups_materials_and_colours(read):
    points = "".join(f"v {x} {y} 0 {x} 0 1\n" for x, y in SQUARE)
    mesh = read(points + "o My lid\ng a b\nusemtl red\nf 1 2 3\ng b\nf 1 3 4\n")
    regions = {name: cells.tolist() for name, cells in mesh.regions.items()}
    assert regions == {"My lid": [0, 1], "a": [0], "b": [0, 1], "material_red": [0, 1]}
    assert mesh.point_data["color"][:, 0].tolist() == [0, 1, 1, 0]


def test_triangle_edge_markers_are_boundary_groups(read, tmp_path):
    (tmp_path / "a.node").write_text("3 2 0 0\n1 0 0\n2 4 0\n3 0 3\n")
    (tmp_path / "a.edge").write_text("3 1\n1 1 2 0\n2 2 3 7\n3 3 1 7\n")
    assert read("1 3 0\n1 1 2 3\n", "a.ele").submesh("boundary_7").volumes.sum() == 8


@pytest.mark.parametrize(
    "end",
    ["f", "f 1", "f 1 3", "f 1//1 3//1 4", "f 1/1 3/1 4/", "v 1", "v 1 1 1\nv 2 1 1\nv 3 1 1"],
)
def test_an_obj_file_cut_inside_a_row_is_refused(read, end):
    with pytest.raises(MeshError, match="cut short"):
        read(obj(SQUARE, [[0, 1, 2]]) + end)


def test_a_quad_cut_to_a_triangle_is_told_from_a_last_triangle(read):
    cube = [(x, y, z) for z in (0, 1) for x, y in SQUARE]
    faces = [list(map(int, face)) for face in ("0321", "0154", "1265", "2376", "3047", "4567")]
    with pytest.raises(MeshError, match="last face"):
        read(obj(cube, faces)[:-3])
    assert len(read(obj([*cube, (0, 0, 2)], [*faces, [4, 5, 8]])[:-1]).volumes) == 7


@pytest.mark.parametrize("end", ["*", "*Elem", "*Element, type=S3\n", "*Node\n5, 1, 2, 0\n6, 1"])
def test_an_abaqus_file_cut_inside_a_row_is_refused(read, end):
    deck = "*Node\n1, 0, 0\n2, 1, 0\n3, 0, 1\n*Element, type=S3\n1, 1, 2, 3\n"
    assert read(deck + "*Elset, elset=_a_S1, internal\n1\n*Node Output", "a.inp").regions == {}
    with pytest.raises(MeshError, match="cut short"):
        read(deck + end, "a.inp")


def test_a_whole_file_of_thin_cells_needs_no_last_line_end(read):
    mesh = sample_mesh("square")
    cells = mesh.cells[0].data
    for row, column in np.argwhere(cells < 7):
        faces = [*np.delete(cells, row, axis=0), np.roll(cells[row], 2 - column)]
        assert read(obj(mesh.points * [30, 1], faces)[:-1]).volumes.sum() == pytest.approx(30)


def test_abaqus_surfaces_without_a_face_and_on_shells(read):
    deck = (
        "*Node\n1, 0, 0\n2, 2, 0\n3, 2, 3\n4, 0, 3\n*Element, type=CPS3\n1, 1, 2, 3\n2, 1, 3, 4\n"
        "*Elset, elset=one\n1\n*Surface, name=skin\none,\n*Surface, name=n, type=NODE\nnodes\n"
    )
    assert read(deck, "a.inp").submesh("skin").volumes.sum() == 5
    shells = read(deck.replace("CPS3", "S3R") + "*Surface, name=top\n2, SPOS\n", "a.inp")
    assert (shells.regions["skin"].tolist(), shells.regions["top"].tolist()) == ([0], [1])
