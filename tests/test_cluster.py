"""Sums and audits on a real cluster of separate processes, one of which dies."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from reference import relative_error
from scipy.spatial.distance import cdist

import femop

RANDOM = np.random.default_rng(0)
PART = femop.Partition(RANDOM.random((5000, 2)), RANDOM.uniform(0.5, 2, 5000))
VALUES = RANDOM.normal(size=5000)


@pytest.mark.parametrize("tol", [0, 1e-6])
def test_workers_compile_a_new_kernel_and_give_the_same_sums(client, tol):
    def kernel(x, y):
        return np.exp(-np.sum((x - y) ** 2)) * np.tanh(1 + x[0] * y[1])

    there = femop.IntegralOperator(kernel, PART, tol=tol, executor=client)
    product, transposed = there @ VALUES, there.T @ VALUES
    here = femop.IntegralOperator(kernel, PART)
    assert relative_error(product, here @ VALUES) < (tol or 1e-13)
    assert abs(VALUES @ product - transposed @ VALUES) < 1e-12 * abs(product) @ abs(VALUES)
    assert there.method == ("grid" if tol else "dense")


def test_an_audit_gives_the_same_figures(client):
    def mean(tags, weights, values, queries):
        near = cdist(queries, tags) <= 0.3
        return near @ values / near.sum(axis=1).clip(1)

    mesh = femop.sample_mesh("square")
    here, there = (femop.audit(mean, mesh, max_cells=2048, executor=e) for e in (None, client))
    assert there.verdict == here.verdict == "mesh-dependent"
    np.testing.assert_allclose(there.gaps, here.gaps, rtol=1e-10)


def test_a_worker_killed_in_mid_sum_changes_nothing(client, tmp_path):
    workers, flag = set(client.run(os.getpid).values()), str(tmp_path / "kill")

    def block(x, y):
        if os.getpid() in workers and x[0, 0] > 0.5:
            try:
                Path(flag).unlink()  # only one worker can succeed
            except FileNotFoundError:
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        return np.exp(-cdist(x, y))

    operator = femop.IntegralOperator(femop.Kernel(block, block=True), PART, executor=client)
    before = operator @ VALUES
    Path(flag).touch()
    np.testing.assert_array_equal(operator @ VALUES, before)
    assert not Path(flag).exists()
    expected = femop.integrate(femop.kernels.exponential(), VALUES, PART)
    assert relative_error(before, expected) < 1e-13

    # With every worker gone, the sources are sent again.
    client.wait_for_workers(2, timeout=60)
    doomed = set(client.run(os.getpid).values())
    for pid in doomed:
        os.kill(pid, signal.SIGKILL)
    time.sleep(1)
    client.wait_for_workers(2, timeout=60)
    assert not doomed & set(client.run(os.getpid).values())
    np.testing.assert_array_equal(operator @ VALUES, before)
