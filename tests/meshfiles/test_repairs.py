"""One test for each repair that the known files do not reach."""

import contextlib
import gzip
import struct

import meshio
import netCDF4
import numpy as np
import pytest

from femop import Mesh, MeshError, read_mesh, sample_mesh
from femop.mesh import cell_type

GMSH = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n"
NODES = "$Nodes\n4\n1 0 0 0\n2 2 0 0\n3 2 3 0\n900000000000 0 3 0\n$EndNodes\n"
ELEMENTS = "$Elements\n2\n7 2 2 1 1 1 2 3\n5 2 2 2 1 1 3 900000000000\n$EndElements\n"
VTK = "# vtk DataFile Version 3.0\nt\nASCII\nDATASET "
TET = (
    "*Node\n1, 0, 0, 0\n2, 2., 0, 0,\n3, , 3\n4, 0, 0, 4.D0\n*Element, type=C3D4H\n1, 1, 2, 3, 4\n"
)
PLY = (
    "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
)


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_mesh(tmp_path / name)

    return read


def measure(mesh, name=None):
    return pytest.approx((mesh.submesh(name) if name else mesh).volumes.sum())


def test_gmsh_data_follows_its_tags_and_keeps_the_last_step(read):
    view = '$ElementData\n1\n"ρ c"\n1\n0\n3\n{}\n1\n{}\n{}$EndElementData\n'
    data = view.format(0, 2, "7 9\n5 9\n") + view.format(1, 1, "5 2.5\n")
    mesh = read("a.msh", GMSH + NODES + ELEMENTS + data)
    np.testing.assert_equal(mesh.cell_data["ρ c"], [np.nan, 2.5])
    assert {k: list(v) for k, v in mesh.regions.items()} == {"region_1": [0], "region_2": [1]}


def test_abaqus_instances_are_placed_and_keep_their_sets_and_surfaces(read, tmp_path):
    (tmp_path / "tet é.inp").write_text(TET + "*Elset, elset=own, generate\n1, 1000000000000\n")
    mesh = read(
        "a.inp",
        "*Part, name=P\n*Include, input=tet é.inp\n*End Part\n*Part, name=Unused\n"
        f"{TET}*End Part\n*Assembly\n*Instance, name=A, part=P\n*End Instance\n"
        "*Instance, name=B, part=p\n10, 0, 0\n0, 0, 0, 0, 0, 1, 90\n*End Instance\n"
        '*Elset, elset="second one", instance=B\n1,\n*Elset, elset=both\nA.own, B.1\n'
        "*Surface, name=floor\nboth, S1\n*End Assembly\n",
    )
    np.testing.assert_allclose(mesh.points[5], [0, 12, 0], atol=1e-12)
    assert (measure(mesh, "both"), measure(mesh, "floor")) == (8, 6)
    assert list(mesh.regions["second one"]) == list(mesh.regions["B.own"]) == [1]


def test_abaqus_beams_have_a_middle_node_or_one_that_orients_them(read):
    deck = "*NODE\n1,0,0\n2,1,0\n*NODE\n3,2,0\n4,2,3\n*ELEMENT,TYPE=B22\n1,1,2,3\n"
    assert measure(read("a.inp", deck + "*ELEMENT,TYPE=B31\n2,3,4,1\n")) == 5


def test_abaqus_nodes_follow_the_system_before_them(read):
    mesh = read("a.inp", "*System\n1, 1, 1, 1, 2, 1\n" + TET)
    np.testing.assert_allclose(mesh.points, [[1, 1, 1], [1, 3, 1], [-2, 1, 1], [1, 1, 5]])


def test_gmsh_binary_4_0(tmp_path):
    mesh = sample_mesh("cube")
    plain = meshio.Mesh(mesh.points, {"tetra": mesh.cells[0].data.astype(np.int32)})
    meshio.gmsh.write(tmp_path / "a.msh", plain, "4.0", binary=True)
    assert measure(read_mesh(tmp_path / "a.msh")) == 1


def test_nastran_fields_formats_and_coordinate_systems(read):
    deck = (
        "SOL 101\nCEND\nbegin bulk\n"
        "CORD2C,5,,0.,0.,0.,0.,0.,1.,+\n+,1.,0.,0.\n"
        "grid\t1\n"
        f"GRID*   {2:<16}{'':16}{'2.0D0':16}{'0.':16}\n*       0.\n"
        "GRID,3,,.2+1,30.-1 $ a comment, with a comma\n"
        "GRID,4,5,3.,90.,0.\n"
        "CTRIA3  1       7       1       2       3       45.     0.1\n"
        "CTRIA3,2,8,1,3,4,12\nCONM2,9,1\nENDDATA\n"
    )
    mesh = read("a.bdf", deck)
    assert (measure(mesh, "region_7"), measure(mesh, "region_8")) == (3, 3)


def test_medit_skips_what_it_does_not_need(read):
    text = (
        "MeshVersionFormatted\n1\nDimension 2\n# c\nVertices 3\n0 0 0\n2 0 0\n0 3.000000001 0\n"
        "RequiredEdges\n1\n1\nTriangles 1 1 2 3 4\nEdges\n1\n1 2 6\nEnd\n"
    )
    mesh = read("a.mesh", text)
    assert mesh.points[2, 1] == 3.000000001
    assert (measure(mesh, "region_4"), measure(mesh, "boundary_6")) == (3, 2)


def test_su2_keeps_cell_order_marker_names_and_zones(read):
    zone = (
        "IZONE= 1\nNDIME= 2 % flat\nNELEM= 3\n5 1 4 2\n9 0 1 2 3 1\n5 3 2 5 2\n"
        "NPOIN= 6 6\n0 0\n1 0\n1 1\n0 1\n2 0\n0 2\n"
        "NMARK= 2\nMARKER_TAG= none\nMARKER_ELEMS= 0\nMARKER_TAG= wall\nMARKER_ELEMS= 1\n3 0 1\n"
    )
    mesh = read("a.su2", "NZONE= 2\n" + zone + zone)
    assert mesh.volumes.tolist() == pytest.approx([0.5, 1, 0.5] * 2)
    assert measure(mesh, "wall") == 2


def test_netgen_has_new_sections_and_repeated_names(read):
    text = (
        "# made\nmesh3d\ndimension\n3\n\n# surfnr bcnr\nsurfaceelementsuv\n2\n"
        "1 1 1 0 3 1 2 3 0 0 0 0 0 0\n2 2 1 0 3 1 2 4 0 0 0 0 0 0\n\n"
        "volumeelements\n1\n1\t4 1 2 3 4\npoints\n4\n0 0 0\n2 0 0\n0 3 0\n0 0 4\n"
        "materials\n1\n1 cast iron\nbcnames\n2\n1\twall\n2\twall\n"
        "face_transparencies\n1\n1 1\nendmesh\ncsgsurfaces 0\n"
    )
    mesh = read("a.VOL.GZ", gzip.compress(text.encode()))
    assert (measure(mesh, "cast iron"), measure(mesh, "wall")) == (4, 7)


def test_triangle_files_may_be_curved_and_commented(read, tmp_path):
    nodes = "6 2 0 0 # nodes\n0 0 0\n1 1 0\n2 0 1\n# middles\n3 .5 .5\n4 0 .5\n5 .5 -.25\n"
    (tmp_path / "a.1.node").write_text(nodes)
    assert measure(read("a.1.ele", "1 6 1\n0 0 1 2 3 4 5 2.0\n"), "region_2") == 0.5 + 1 / 6


def test_obj_groups_colours_and_polylines(read):
    points = "v 0 0 0 1 0 0\nv 2 0 0\n v 2 3 0\nv 0 3 0 # last\nvt 0 0\n"
    mesh = read("a.obj", points + "g lid\nf 1/1 2/1 \\\n3/1\ng\nf -4 -2 -1\nl 1 2\n")
    assert (measure(mesh), list(mesh.regions), measure(mesh, "lid")) == (6, ["lid"], 3)
    assert measure(read("b.obj", points + "l 1 2 3\n")) == 5


def test_off_with_colours_and_counts_on_the_first_line(read):
    points = "".join(f"{x} {y} 0 9 9 9 9\n" for x, y in [(0, 0), (2, 0), (2, 3), (0, 3), (4, 0)])
    assert measure(read("a.off", f"COFF 5 2 0\n{points}4 0 1 2 3 1 0 0\n3 1 4 2\n")) == 9


def test_ply_with_properties_round_the_faces_and_further_elements(read):
    header = PLY.format("binary_big_endian", 5) + (
        "element face 2\nproperty uchar red\nproperty list uchar short vertex_index\n"
        "property list uchar float uv\nelement camera 1\nproperty float z\nend_header\n"
    )
    body = struct.pack(">15f", 0, 0, 0, 2, 0, 0, 2, 3, 0, 0, 3, 0, 4, 0, 0)
    body += struct.pack(">BB4hBfBB3hBf", 200, 4, 0, 1, 2, 3, 1, 0.5, 7, 3, 1, 4, 2, 0, 1.0)
    mesh = read("a.ply", header.encode() + body)
    assert (mesh.volumes.tolist(), mesh.cell_data["red"].tolist()) == ([6, 3], [200, 7])


def test_stl_in_capitals_with_several_solids(read):
    solid = "SOLID é\nFACET NORMAL nan 0 0\nOUTER LOOP\n{}ENDLOOP\nENDFACET\nENDSOLID\n\n"
    corners = "VERTEX 0 0 {0}\nVERTEX 2 0 {0}\nVERTEX 0 3 {0}\n"
    assert measure(read("a.stl", "".join(solid.format(corners.format(z)) for z in "01"))) == 6


def test_xdmf_tags_and_time_series_as_dolfinx_writes_them(read):
    def item(shape, text, kind="Int"):
        return f'<DataItem Dimensions="{shape}" NumberType="{kind}">{text}</DataItem>'

    def field(name, centre, data):
        return f'<Attribute Name="{name}" Center="{centre}">{data}</Attribute>'

    def cells(kind, shape, text):
        return f'<Topology TopologyType="{kind}">{item(shape, text)}</Topology>'

    points = '<xi:include xpointer="xpointer(/Xdmf/Domain/Grid/Geometry)"/>'
    both = (
        "<xi:include xpointer=\"xpointer(/Xdmf/Domain/Grid[@GridType='Uniform'][1]"
        '/*[self::Topology or self::Geometry])"/>'
    )
    steps = [field("u", "Node", item("4 1", f"{t} " * 4, "Float")) for t in (0.5, 0.1)]
    mesh = read(
        "a.xdmf",
        '<Xdmf xmlns:xi="https://www.w3.org/2001/XInclude"><Domain><Grid GridType="Uniform">'
        f'{cells("Triangle", "2 3", "0 1 2 0 2 3")}<Geometry GeometryType="XY">'
        f"{item('4 2', '0 0 2 0 2 3 0 6', 'Float')}</Geometry></Grid>"
        f"<Grid>{points}{cells('PolyLine', '1 2', '0 1')}{field('f', 'Cell', item(1, 3))}</Grid>"
        f"<Grid>{points}{cells('Triangle', '2 3', '3 0 2 0 1 2')}"
        f"{field('c', 'Cell', item(2, '8 9'))}</Grid>"
        '<Grid GridType="Collection" CollectionType="Temporal">'
        + "".join(f"<Grid>{both}{step}</Grid>" for step in steps)
        + "</Grid></Domain></Xdmf>",
    )
    assert (measure(mesh, "f_3"), measure(mesh, "c_8"), measure(mesh)) == (2, 6, 9)
    assert {name: v.tolist() for name, v in mesh.cell_data.items()} == {"c": [9, 8]}
    assert mesh.point_data["u"].tolist() == [0.1] * 4


def test_exodus_names_side_sets_and_the_last_step(tmp_path):
    def names(*words):
        return np.array(words, "S8").view("S1").reshape(-1, 8)

    arrays = {
        "coord": np.array([[0.0, 2, 0, 0, 0], [0, 0, 3, 0, 0], [0, 0, 0, 4, -4]]),
        "connect1": np.int32([[1, 2, 3, 4]]),
        "connect2": np.int32([[1, 3, 2, 5]]),
        "eb_prop1": np.int32([10, 20]),
        "eb_names": names(b"top", b""),
        "ss_names": names(b"front"),
        "elem_ss1": np.int32([1]),
        "side_ss1": np.int32([1]),
        "name_elem_var": names(b"p"),
        "vals_elem_var1eb2": np.array([[1.0], [2.0]]),
    }
    with netCDF4.Dataset(tmp_path / "é.e", "w", format="NETCDF3_64BIT_OFFSET") as file:
        for name, size in {
            "num_nodes": 5,
            "num_dim": 3,
            **{f"n{i}": i for i in range(1, 9)},
        }.items():
            file.createDimension(name, size)
        for name, values in arrays.items():
            file.createVariable(name, values.dtype, [f"n{i}" for i in values.shape])[:] = values
        file["connect1"].elem_type = file["connect2"].elem_type = "tet"
    mesh = read_mesh(tmp_path / "é.e")
    assert (list(mesh.regions), measure(mesh, "front")) == (["top", "region_20"], 4)
    np.testing.assert_equal(mesh.cell_data["p"], [np.nan, 2])


@pytest.mark.parametrize("suffix", ["exo", "inp", "vol", "bdf", "xdmf", "med", "vtk"])
@pytest.mark.parametrize("name", ["tetra10", "hexahedron20"])
def test_curved_cells_that_meshio_wrote(name, suffix, tmp_path):
    x = cell_type(name).reference
    points, nodes = x + 0.1 * np.sin(2 * x[:, ::-1]), np.arange(len(x))[None]
    meshio.write_points_cells(tmp_path / f"a.{suffix}", points, {name: nodes})
    assert measure(read_mesh(tmp_path / f"a.{suffix}")) == Mesh(points, {name: nodes}).volumes[0]


@pytest.mark.parametrize("suffix", ["meshb", "mesh", "ply", "off", "obj", "stl", "su2", "vol"])
def test_plain_triangles_that_meshio_wrote(suffix, tmp_path):
    mesh = sample_mesh("lshape")
    points = mesh.points if suffix == "su2" else np.pad(mesh.points, ((0, 0), (0, 1)))
    meshio.write_points_cells(tmp_path / f"a.{suffix}", points, {"triangle": mesh.cells[0].data})
    assert read_mesh(tmp_path / f"a.{suffix}").volumes == pytest.approx(mesh.volumes)


@pytest.mark.parametrize("suffix", ["meshb", "mesh", "ply", "off", "stl", "su2", "vol", "exo"])
def test_a_larger_file_cut_anywhere_is_refused_or_read_right(suffix, tmp_path, read):
    mesh = sample_mesh("lshape")
    points = mesh.points if suffix == "su2" else np.pad(mesh.points, ((0, 0), (0, 1)))
    meshio.write_points_cells(tmp_path / f"a.{suffix}", points, {"triangle": mesh.cells[0].data})
    data = (tmp_path / f"a.{suffix}").read_bytes()
    anywhere = np.random.default_rng(0).integers(len(data), size=30)
    for size in {*anywhere, *range(len(data) - 30, len(data))}:
        with contextlib.suppress(MeshError):
            assert read(f"cut.{suffix}", data[:size]).volumes == pytest.approx(mesh.volumes)


def test_a_cut_inside_the_last_index_is_told_from_a_missing_line_end(read):
    points = "".join(f"{i // 2} {i % 2} 0\n" for i in range(14))
    text = "OFF\n14 12 0\n" + points + "\n".join(f"3 {i} {i + 1} {i + 2}" for i in range(12))
    assert measure(read("a.off", text)) == 6
    with pytest.raises(MeshError, match="cut inside its last number"):
        read("a.off", text[:-1])


HUGE = 10**14


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.mesh", "MFEM mesh v1.0\n", "MFEM"),
        ("a.msh", "4 2 4\n0 0 1\n", "FreeFEM"),
        ("a.msh", f"{GMSH}$Nodes\n{HUGE}\n1 0 0 0\n", "count"),
        ("a.msh", GMSH.replace("2.2", "4.1") + f"$Nodes\n1 {HUGE} 1 1\n", "count"),
        ("a.msh", GMSH + NODES + ELEMENTS.replace("\n2\n", "\n1\n"), "1 elements"),
        ("a.msh", GMSH + NODES.replace("\n2 2", "\n1 2") + ELEMENTS, "node 1 twice"),
        ("a.vtk", f"{VTK}UNSTRUCTURED_GRID\nPOINTS {HUGE} float\n0 0 0\n", "count"),
        ("a.vtk", f"{VTK}STRUCTURED_POINTS\nDIMENSIONS 99999 99999 99999\n", "memory"),
        ("a.ply", PLY.format("ascii", HUGE) + "end_header\n0 0 0\n", "count"),
        ("a.off", f"OFF\n{HUGE} {HUGE} 0\n0 0 0\n", "declares"),
        ("a.su2", f"NDIME= 2\nNELEM= {HUGE}\n5 0 1 2\n", "count"),
        ("a.mesh", f"MeshVersionFormatted 2\nDimension 2\nVertices\n{HUGE}\n0 0 0\n", "count"),
        ("a.vol", f"mesh3d\npoints\n{HUGE}\n0 0 0\nendmesh\n", "declares"),
        ("a.stl", " " * 80 + "\0\0\0\x7f", "count"),
        ("a.obj", "v 0 0 0\n" * 5 + "f 1 2 3 4 5\n", "zero area"),
        ("a.inp", "*Include, input=a.inp\n", "includes itself"),
        ("a.inp", TET + "*Elgen\n1, 5\n", "ELGEN"),
        ("a.inp", TET.replace("C3D4H", "U12"), "U12"),
        ("a.bdf", "GRID,1,3,0.,0.,0.\nENDDATA\n", "coordinate system 3"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_refusal_names_its_cause(read, name, text, cause):
    with pytest.raises(MeshError, match=cause):
        read(name, text)
