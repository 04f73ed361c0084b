"""Files whose answers come from Gmsh, VTK or closed forms."""

import codecs
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import meshio
import numpy as np
import pytest

from femop import MeshError, read_mesh, sample_mesh
from femop.meshfiles import SAMPLE_NAMES

FILES = Path(__file__).with_name("files")
CASES = json.loads((FILES / "answers.json").read_text())
GOOD = [case for case in CASES if case["expect"] != "refuse"]
TEXT = [c for c in GOOD if b"\0" not in (FILES / c["file"]).read_bytes()]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["file"])


def check(mesh, case):
    assert (mesh.dim, len(mesh.volumes)) == (case["dim"], case["cells"])
    assert mesh.volumes.sum() == pytest.approx(case["measure"], rel=case["rtol"], abs=0)


def copied(case, folder):
    """Copy a file with its companions, and return its new path."""
    for file in FILES.glob(Path(case["file"]).stem + ".*"):
        shutil.copy(file, folder)
    return folder / case["file"]


@each(GOOD)
@pytest.mark.filterwarnings("error")
def test_a_good_file_is_read_right_and_quietly(case, capfd):
    mesh = read_mesh(FILES / case["file"])
    check(mesh, case)
    for name, measure in case.get("regions", {}).items():
        assert mesh.volumes[mesh.regions[name]].sum() == pytest.approx(measure)
    for name, integral in case.get("integrals", {}).items():
        if name in mesh.cell_data:
            means = mesh.cell_data[name]
        else:
            means = mesh.point_data[name][mesh.cells[0].data].mean(axis=1)
        assert mesh.volumes @ means == pytest.approx(integral)
    assert capfd.readouterr() == ("", "")


@each([case for case in CASES if case["expect"] == "refuse"])
@pytest.mark.filterwarnings("error")
def test_a_bad_file_is_refused_by_name_and_quietly(case, capfd):
    with pytest.raises(MeshError, match=case["file"]):
        read_mesh(FILES / case["file"])
    assert capfd.readouterr() == ("", "")


@each(TEXT)
def test_a_file_saved_on_windows_reads_the_same(case, tmp_path):
    (folder := tmp_path / "données d'été").mkdir()
    path = copied(case, folder)
    text = path.read_bytes().replace(b"\r\n", b"\n").rstrip().replace(b"\n", b"\r\n")
    path.unlink()
    path = path.with_suffix(path.suffix.upper())
    path.write_bytes(codecs.BOM_UTF8 + text)
    check(read_mesh(path), case)


@each(TEXT)
def test_a_file_with_carriage_returns_alone_reads_the_same(case, tmp_path):
    path = copied(case, tmp_path)
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r"))
    check(read_mesh(path), case)


# A prefix of an OBJ or Abaqus file can be a whole, smaller file.
@each([case for case in GOOD if not case["file"].endswith((".obj", ".inp"))])
def test_a_cut_file_is_refused_or_read_right(case, tmp_path, capfd):
    path = copied(case, tmp_path)
    data = path.read_bytes()
    anywhere = np.random.default_rng(0).integers(len(data), size=25)
    for size in {*anywhere, *range(len(data) - 12, len(data))}:
        path.write_bytes(data[:size])
        try:
            mesh = read_mesh(path)
        except MeshError:
            continue
        check(mesh, case)
    assert capfd.readouterr() == ("", "")


def test_reading_leaves_meshio_as_it_was(capfd):
    def tables():
        return repr(
            [
                meshio.extension_to_filetypes,
                meshio._mesh.topological_dimension,
                meshio.abaqus._abaqus.abaqus_to_meshio_type,
                meshio.vtk._vtk_51.vtk_dataset_types,
            ]
        )

    before = tables()
    with ThreadPoolExecutor(4) as pool:
        meshes = pool.map(read_mesh, [FILES / case["file"] for case in GOOD])
        for mesh, case in zip(meshes, GOOD, strict=True):
            check(mesh, case)
    assert tables() == before
    assert meshio.vtk._vtk_51.np is np
    with pytest.raises(meshio.ReadError):
        meshio.abaqus.read(FILES / "plane_strain.inp")


def test_unused_nodes_go_and_the_others_remember_their_rows():
    mesh = read_mesh(FILES / "unused_node.msh")
    assert mesh.point_ids.tolist() == [1, 2, 3, 4]
    assert mesh.points.shape == (4, 2)


@pytest.mark.parametrize("name", ["40", "41_binary", "41_saveall", "41_partitioned"])
def test_gmsh_groups_are_regions_and_boundaries(name):
    mesh = read_mesh(FILES / f"gmsh{name}.msh")
    assert list(mesh.regions) == ["plate"]
    assert mesh.submesh("bottom").volumes.sum() == pytest.approx(2)


def test_med_families_become_groups():
    mesh = read_mesh(FILES / "gmsh_hex27.med")
    assert len(mesh.regions["body"]) == len(mesh.regions["again"]) == len(mesh.volumes)
    assert mesh.submesh("edge").dim == 2


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(MeshError, match=r"absent\.msh: there is no such file"):
        read_mesh(tmp_path / "absent.msh")
    with pytest.raises(MeshError, match="not a file"):
        read_mesh(tmp_path)


def test_the_samples_have_their_domains():
    measures = {name: sample_mesh(name).volumes.sum() for name in SAMPLE_NAMES}
    exact = {"lshape": 3, "lshape_graded": 3, "fichera": 7, "square": 1, "cube": 1}
    assert {name: measures[name] for name in exact} == pytest.approx(exact)
    assert measures["plate"] == pytest.approx(2 - np.pi * (0.25**2 + 0.2**2), rel=0.02)
    assert sample_mesh("bracket").submesh("wall").volumes.sum() == pytest.approx(0.36)
    with pytest.raises(MeshError, match="choose from lshape"):
        sample_mesh("donut")
