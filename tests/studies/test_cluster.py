"""Studies on a real cluster of separate processes."""

import json
import os
import signal
import socket

import numpy as np
import pytest

import femop
from femop.cli import main

SQUARE = femop.sample_mesh("square")


@pytest.mark.parametrize(
    "options", [{}, {"tol": 0, "tags": "nested"}, {"tags": "vertex", "sampling": "finite"}]
)
def test_a_cluster_gives_the_same_study(client, options):
    G = femop.random_operator(SQUARE, layers=2, channels=2)
    here, there = (
        femop.refinement_study(G, None, SQUARE, 3, executor=executor, **options)
        for executor in (None, client)
    )
    np.testing.assert_allclose(there.outputs, here.outputs, atol=1e-13)
    assert there.errors == pytest.approx(here.errors, rel=1e-7)
    assert (there.reference, there.conclusion) == (here.reference, here.conclusion)


def test_a_worker_killed_in_mid_study_changes_nothing(client, tmp_path):
    workers, flag = set(client.run(os.getpid).values()), tmp_path / "kill"

    def wave(points):
        if os.getpid() in workers and len(points) > 2 * len(SQUARE.volumes):
            try:
                flag.unlink()  # only one worker can succeed
            except FileNotFoundError:
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        return np.cos(points[:, 0])

    kernel = femop.kernels.gaussian(0.3)
    flag.touch()
    there = femop.refinement_study(kernel, wave, SQUARE, 3, executor=client)
    assert not flag.exists()
    here = femop.refinement_study(kernel, wave, SQUARE, 3)
    np.testing.assert_allclose(there.outputs, here.outputs, atol=1e-13)
    client.wait_for_workers(2, timeout=60)


def test_both_workers_get_inputs(client):
    inputs = [lambda points: float(os.getpid())] * 8
    study = femop.refinement_study(femop.Layer(None, 1), inputs, SQUARE, tol=0, executor=client)
    assert set(study.outputs.flat) == set(client.run(os.getpid).values())


def test_the_command_sends_a_users_file(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text("def k(x, y):\n    return x[0] * y[0] ** 2\n")
    command = ["study", "square", "--model", "model.py:k", "--levels", "2", "--json"]
    assert main([*command, "here.json"]) == 0
    assert main([*command, "there.json", "--scheduler", client.scheduler.address]) == 0
    here, there = (json.loads((tmp_path / f"{n}.json").read_text()) for n in ("here", "there"))
    assert there["errors"] == pytest.approx(here["errors"], rel=1e-9)


def test_a_scheduler_that_does_not_answer(monkeypatch, capsys):
    pytest.importorskip("distributed")
    monkeypatch.setattr("femop.cli.cluster._PATIENCE", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert main(["study", "square", "--scheduler", address]) == 1
    assert "no Dask scheduler answers" in capsys.readouterr().err


def test_anything_but_a_client_is_refused():
    with pytest.raises(TypeError, match="Client"):
        femop.refinement_study(femop.Layer(None, 1), None, SQUARE, executor="cluster")
