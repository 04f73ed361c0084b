"""The commands, run as a user would run them."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import femop
from femop.cli import main
from femop.cli.study import affordable_levels

SQUARE = femop.sample_mesh("square")
ODD_NAME = "[bold]$\\frac$ é"
MODEL = """
import numpy as np
import femop

SCALE = 2

def product(x, y):
    return SCALE * x[0] * y[0]

def abscissa(points):
    return points[:, 0]

def exact(a, points):
    return SCALE * points[:, 0] / 3

def undefined(points):
    return np.log(-points[:, 0])

difference = femop.NeuralOperator([femop.Layer(None, [[1.0, -1.0]])])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model.py").write_text(MODEL)
    Path("broken.py").write_text("import numpy\n1 / 0\n")
    femop.write_mesh(
        "data.vtu",
        SQUARE,
        point_data={"x": SQUARE.points[:, 0], ODD_NAME: SQUARE.points},
        cell_data={"y": SQUARE.centroids[:, 1], "gaps": np.full(len(SQUARE.volumes), np.nan)},
    )


@pytest.fixture
def run(capsys):
    def run(line, *more):
        status = main([*line.split(), *more])
        printed = capsys.readouterr()
        assert (status, printed.err) == (0, "")
        return printed.out

    return run


def results():
    return json.loads(Path("out.json").read_text())


def test_the_main_job(run):
    printed = run("study lshape --plot out.png --json out.json --csv out.csv").splitlines()
    assert printed[1].split() == ["level", "cells", "h", "error", "order", "seconds"]
    assert printed[-1] == results()["conclusion"]
    assert results()["order"] == pytest.approx(2, abs=0.1)
    assert len(results()["cells"]) >= 4
    assert len(Path("out.csv").read_text().splitlines()) == len(results()["cells"]) + 1
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", femop.meshfiles.SAMPLE_NAMES)
def test_every_sample_gets_at_least_three_levels(name):
    mesh = femop.sample_mesh(name)
    assert affordable_levels(mesh, len(mesh.volumes)) >= 3


def test_study_of_a_model_file(run):
    run(
        "study square --model model.py:product --inputs model.py:abscissa --tags vertex "
        "--reference model.py:exact --levels 3 --json out.json"
    )
    part = femop.partition(SQUARE, "vertex")
    defect = 2 * abs(part.weights @ part.tags[:, 0] ** 2 - 1 / 3)
    assert results()["errors"][0] == pytest.approx(defect, rel=1e-3)


def test_study_of_a_catalogue_kernel(run):
    run("study square --kernel gaussian:length=0.4 --degree 3 --levels 3 --norm l2 --json out.json")
    same = femop.refinement_study(femop.kernels.gaussian(0.4), None, SQUARE, 3, degree=3, norm="l2")
    assert results()["errors"] == pytest.approx(same.errors, rel=1e-6)


def test_study_of_several_files_in_any_order(run):
    run("refine square -o fine.vtu --times 2")
    run("study fine.vtu data.vtu --sampling finite --tags vertex --json out.json")
    assert results()["cells"] == [len(SQUARE.volumes), 16 * len(SQUARE.volumes)]
    assert results()["order"] == pytest.approx(2, abs=0.3)


def test_names_stay_text(run):
    name = "[red]$x^$.vtu"
    Path("data.vtu").rename(name)
    assert name in run("study --kernel gaussian --levels 2 --plot a.svg", name)
    assert repr(ODD_NAME) in run("info", name)
    run("plot -o b.svg --field", ODD_NAME, name)
    assert name in Path("b.svg").read_text()


def test_info(run):
    facts = json.loads(run("info data.vtu --json"))
    assert facts["cells"] == {"triangle": len(SQUARE.volumes)}
    assert facts["measure"] == pytest.approx(1)
    assert facts["point_data"]["x"]["range"] == [0, 1]
    assert facts["suspect"] == [
        f"NaN or infinite values in cell data 'gaps': {len(SQUARE.volumes)}"
    ]
    assert all(name in run("info bracket") for name in femop.sample_mesh("bracket").regions)


def test_info_finds_cracks_and_slivers(run):
    points = [[0, 0], [1, 0], [0, 1], [1, 0], [0, 1], [0.501, 0.501]]
    femop.write_mesh("odd.vtu", femop.Mesh(points, {"triangle": [[0, 1, 2], [3, 5, 4]]}))
    printed = run("info odd.vtu")
    for finding in ("the worst is 1", "coincide with another: 2", "share no point: 2"):
        assert finding in printed


def test_refine_keeps_the_data(run):
    run("refine data.vtu -o fine.xdmf")
    fine = femop.read_mesh("fine.xdmf")
    assert fine.h == pytest.approx(SQUARE.h / 2)
    np.testing.assert_allclose(fine.point_data["x"], fine.points[:, 0], atol=1e-15)


def test_local_refinement(run):
    run("refine square -o graded.vtu --toward 0,0 --times 3")
    graded = femop.read_mesh("graded.vtu")
    assert graded.diameters[graded.locate([[0, 0]])[0]] <= SQUARE.h / 8
    assert graded.h > SQUARE.h / 2
    left = np.flatnonzero(SQUARE.centroids[:, 0] < 0.3)
    femop.write_mesh("two.vtu", femop.Mesh(SQUARE.points, SQUARE.cells, regions={"left": left}))
    run("refine two.vtu -o left.vtu --within left")
    fine = femop.read_mesh("left.vtu")
    assert len(fine.regions["left"]) >= 4 * len(left)
    assert len(fine.volumes) < 3 * len(SQUARE.volumes)


@pytest.mark.parametrize(("field", "tags"), [("x", "vertex"), ("y", "centroid")])
def test_apply_a_kernel(run, field, tags):
    run(f"apply data.vtu --input {field} --kernel gaussian:length=0.5 -o out.vtu --plot out.png")
    out, part = femop.read_mesh("out.vtu"), femop.partition(SQUARE, tags)
    data = out.point_data if tags == "vertex" else out.cell_data
    matrix = np.exp(-2 * np.sum((part.tags[:, None] - part.tags) ** 2, axis=2))
    np.testing.assert_allclose(data["output"], matrix @ (part.weights * data[field]), rtol=1e-12)


def test_apply_a_model_to_point_and_cell_data(run):
    run(
        "apply data.vtu --input x --input y --model model.py:difference --name d -o out.vtu "
        "--reconstruction linear"
    )
    expected = SQUARE.centroids @ [1, -1]
    np.testing.assert_allclose(femop.read_mesh("out.vtu").cell_data["d"], expected, atol=1e-10)


def test_apply_onto_another_mesh(run):
    run("apply data.vtu --input x --model model.py:product --at cube -o out.vtu")
    out, part = femop.read_mesh("out.vtu"), femop.partition(SQUARE, "vertex")
    expected = 2 * out.points[:, 0] * (part.weights @ part.tags[:, 0] ** 2)
    np.testing.assert_allclose(out.point_data["output"], expected, atol=1e-14)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frobnicate", "frobnicate"),
        ("study", "MESH"),
        ("study missing.msh", "missing.msh"),
        ("study lshap", "lshape"),
        ("study model.py", "model.py"),
        ("study square --levels 1", "--levels"),
        ("study square --levels 30", "memory"),
        ("study square --tags middle", "middle"),
        ("study square --tags vertex --degree 3", "degree"),
        ("study square --region nowhere", "nowhere"),
        ("study square lshape", "one domain"),
        ("study square --kernel gauss", "gaussian"),
        ("study square --kernel gaussian:width=1", "width"),
        ("study square --kernel gaussian:length=wide", "must be a number"),
        ("study square --kernel gaussian:length=-1", "positive"),
        ("study square --kernel gaussian --model model.py:product", "not both"),
        ("study square --model model.py", "FILE.py:NAME"),
        ("study square --model none.py:G", "none.py"),
        ("study square --model model.py:G", "product"),
        ("study square --model model.py:SCALE", "must be a NeuralOperator"),
        ("study square --model broken.py:G", "broken.py, line 2: ZeroDivisionError"),
        ("study square --inputs model.py:undefined", "must be finite"),
        ("study square --plot out.txt", ".png"),
        ("study square --json nowhere/out.json", "does not exist"),
        ("study square --json out.txt --csv out.txt", "two outputs"),
        ("study data.vtu --json data.vtu", "also an input"),
        ("study square --model model.py:product --csv model.py", "also an input"),
        ("info .", "."),
        ("refine square -o out.png", ".vtu"),
        ("refine square -o out.vtu --times 40", "memory"),
        ("refine square -o out.vtu --toward 1", "2 numbers"),
        ("refine square -o out.vtu --within nowhere", "nowhere"),
        ("apply data.vtu --input x -o out.vtu", "--kernel"),
        ("apply data.vtu --input z --kernel gaussian -o out.vtu", "'x'"),
        ("apply data.vtu --input gaps --kernel gaussian -o out.vtu", "'gaps' must be finite"),
        ("apply data.vtu --input x --kernel gaussian --name y -o out.vtu", "already has"),
        ("apply data.vtu --input x --model model.py:difference -o out.vtu", "takes 2 channels"),
        ("plot data.vtu --field z -o out.png", "no field 'z'"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(line, cause, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(line.split()) != 0
    printed = capsys.readouterr()
    assert printed.out == ""
    assert len(printed.err.splitlines()) == 1
    assert cause in printed.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_lists_the_commands(run):
    assert all(command in run("") for command in ("study", "info", "refine", "apply", "plot"))


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_stops_at_once():
    screen, terminal = os.openpty()
    command = "-m femop study square --levels 5 --tol 0 --json out.json"
    with subprocess.Popen(
        [sys.executable, *command.split()],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while b"level 4" not in shown:
            shown += os.read(screen, 4096)
        started = time.monotonic()
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
        assert time.monotonic() - started < 1
    os.close(screen)
    assert not Path("out.json").exists()


def test_the_version_needs_no_install(capsys):
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert main(["--version"]) == 0
    assert f'version = "{capsys.readouterr().out.split()[1]}"' in project


def test_apply_gives_weighted_means_and_tells_of_a_narrow_kernel(capsys):
    heights = SQUARE.centroids[:, 1]
    femop.write_mesh("in.vtu", SQUARE, cell_data={"t": heights})
    command = ["apply", "in.vtu", "--input", "t", "-o", "out.vtu", "--kernel"]
    assert main([*command, "gaussian:length=0.2", "--normalize"]) == 0
    squares = np.sum((SQUARE.centroids[:, None] - SQUARE.centroids) ** 2, axis=2)
    weights = np.exp(-squares / 0.08) * SQUARE.volumes
    means = femop.read_mesh("out.vtu").cell_data["output"]
    np.testing.assert_allclose(means, weights @ heights / weights.sum(axis=1))
    for length, narrow in ((0.2, False), (0.01, True)):
        assert main([*command, f"gaussian:length={length}"]) == 0
        assert ("narrower than the cells" in capsys.readouterr().out) == narrow
