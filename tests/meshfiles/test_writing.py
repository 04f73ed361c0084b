import meshio
import numpy as np
import pytest

from femop import Mesh, from_meshio, read_mesh, sample_mesh, to_meshio, write_mesh
from femop.mesh import CELL_TYPES, cell_type

SUFFIXES = ["vtu", "xdmf", "msh"]
LACKING = {
    "vtu": {"pyramid14"},
    "xdmf": {"pyramid14", "triangle7", *(t for t in CELL_TYPES if cell_type(t).order == 3)},
    "msh": {"triangle7"},
}


def through(path, mesh, **fields):
    write_mesh(path, mesh, **fields)
    return read_mesh(path)


def assert_same(back, mesh):
    np.testing.assert_array_equal(back.points, mesh.points)
    np.testing.assert_equal(back.cells, mesh.cells)
    for part in ("regions", "boundaries", "point_data", "cell_data"):
        np.testing.assert_equal(dict(getattr(back, part)), dict(getattr(mesh, part)))


def mixed():
    points = [[0, 0], [1, 0], [1, 1], [0, 1], [2, 0], [0, 2]]
    return Mesh(
        points,
        [("triangle", [[1, 4, 2]]), ("quad", [[0, 1, 2, 3]]), ("triangle", [[3, 2, 5]])],
        point_data={"u": np.arange(6) / 7},
        cell_data={"flux é": np.arange(9.0).reshape(3, 3)},
        regions={"a b": [0, 1], "<&>": [1, 2]},
        boundaries={"floor:1": {"line": [[0, 1], [1, 4]]}, "tip": {"vertex": [[5]]}},
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", CELL_TYPES[1:])
def test_every_cell_type_survives_or_is_refused(name, suffix, tmp_path):
    kind, rng = cell_type(name), np.random.default_rng(1)
    points = kind.to_solid(kind.reference) + rng.uniform(-0.005, 0.005, kind.reference.shape)
    order = rng.permutation(kind.nodes)
    mesh = Mesh(points[order] + 5e5, {name: [np.argsort(order)]})
    if name in LACKING[suffix]:
        with pytest.raises(ValueError, match=name):
            write_mesh(tmp_path / f"a.{suffix}", mesh)
        assert not list(tmp_path.iterdir())
    else:
        assert_same(through(tmp_path / f"a.{suffix}", mesh), mesh)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_groups_and_data_survive_quietly(suffix, tmp_path, capfd):
    for mesh in (mixed(), sample_mesh("bracket")):
        assert_same(through(tmp_path / f"é &.{suffix.upper()}", mesh), mesh)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", ["vtu", "xdmf"])
def test_any_field_and_name_survives(suffix, tmp_path):
    x = np.random.default_rng(0).normal(size=(6, 2, 3))
    fields = {
        'a "b" <c> & ü\n\t': x,
        "complex": x[:, 0] + 1j * x[:, 1],
        "single": (1j * x[:, 0, 0]).astype(np.complex64),
        "column": x[:, 0, :1].astype(np.float32),
        "wide": x.reshape(6, 6),
        "mask": x[:, 0, 0] > 0,
        "large": 2**62 + np.arange(6),
        "gaps": np.array([np.nan, np.inf, 0, 1, 2, 3]),
    }
    back = through(tmp_path / f"a.{suffix}", mixed(), point_data=fields)
    for name, values in fields.items():
        np.testing.assert_array_equal(back.point_data[name], values, strict=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_meshio_reads_what_is_written(suffix, tmp_path):
    mesh = sample_mesh("plate")
    write_mesh(tmp_path / f"a.{suffix}", mesh, point_data={"x": mesh.points[:, 0]})
    other = meshio.read(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(other.point_data["x"], other.points[:, 0])
    np.testing.assert_array_equal(other.cells[0].data, mesh.cells[0].data)


@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        ("a.stl", {}, "extension"),
        ("a.vtu", {"v": np.ones(5)}, "6 points"),
        ("a.vtu", {"v": ["x"] * 6}, "numbers"),
        ("a.vtu", {"\0": np.ones(6)}, "control"),
        ("a.xdmf", {"v": np.ones(6, complex), "v:real": np.ones(6)}, "two fields"),
        ("a.msh", {"v": np.ones(6, complex)}, "real fields"),
        ("a.msh", {'"': np.ones(6)}, "name"),
    ],
)
def test_a_refused_write_leaves_the_old_file(name, fields, cause, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=cause):
        write_mesh(tmp_path / name, mixed(), point_data=fields)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_conversion_to_meshio_and_back():
    wedge = Mesh(cell_type("wedge15").reference, {"wedge15": [np.arange(15)]})
    for mesh in (mixed(), sample_mesh("bracket"), wedge):
        assert_same(from_meshio(to_meshio(mesh)), mesh)


def test_physical_groups_come_from_meshio(tmp_path):
    mesh = sample_mesh("bracket")
    write_mesh(tmp_path / "a.msh", mesh)
    assert_same(from_meshio(meshio.gmsh.read(tmp_path / "a.msh")), mesh)
