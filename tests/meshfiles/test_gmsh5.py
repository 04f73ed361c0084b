"""Files that Gmsh 5.0 wrote, in MSH 4.2 and MED 6, of a 1 × 2 × 1 box."""

from pathlib import Path

import numpy as np
import pytest

from femop import Mesh, MeshError, read_mesh, write_mesh

FILES = Path(__file__).with_name("gmsh5")
BOXES = sorted(path.name for path in FILES.iterdir() if path.name != "polygon.msh")


@pytest.mark.parametrize("name", BOXES)
def test_measures_and_groups(name):
    mesh = read_mesh(FILES / name)
    assert mesh.submesh("solid").volumes.sum() == pytest.approx(2)
    top = mesh.submesh("top")
    assert top.volumes.sum() == pytest.approx(2)
    assert sum(len(nodes) for _, nodes in mesh.boundaries["top"]) == len(top.volumes)
    assert mesh.point_ids.max() == len(mesh.points) - 1


@pytest.mark.parametrize("name", ["views.msh", "views_binary.msh", "med6.med"])
def test_fields_stay_with_their_nodes_and_cells(name):
    mesh = read_mesh(FILES / name)
    np.testing.assert_allclose(mesh.point_data["position"], mesh.points, atol=1e-14)
    if name.endswith(".msh"):
        np.testing.assert_allclose(mesh.cell_data["centre"], mesh.centroids, atol=1e-14)


def test_polygons_are_not_dropped_in_silence():
    with pytest.raises(MeshError, match="polygons"):
        read_mesh(FILES / "polygon.msh")


def test_physical_tags_survive_refinement_and_writing(tmp_path):
    mesh = read_mesh(FILES / "embedded.msh").refined()
    regions = {"new": [0], **mesh.regions}
    named = {"regions": regions, "boundaries": mesh.boundaries, "group_numbers": mesh.group_numbers}
    write_mesh(tmp_path / "a.msh", Mesh(mesh.points, mesh.cells, **named))
    expected = {(3, "solid"): 7, (2, "top"): 3, (3, "new"): 8}
    assert read_mesh(tmp_path / "a.msh").group_numbers == expected
