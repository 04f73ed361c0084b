import time

import pytest

from femop.runtime.files import written_whole
from femop.runtime.memory import require_memory
from femop.runtime.threads import reporting, run_blocks, run_in_order


def test_a_failed_write_keeps_the_old_file(tmp_path):
    target = tmp_path / "result.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), written_whole(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.csv", "old")]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_error_stops_the_other_threads(error, monkeypatch):
    monkeypatch.setenv("FEMOP_NUM_THREADS", "3")
    done = []

    def task(block, worker):
        if block == 5:
            raise error
        time.sleep(0.002)
        done.append(block)

    with pytest.raises(error):
        run_blocks(task, range(5000))
    assert len(done) < 2500


def test_results_are_collected_in_order_and_progress_rises(monkeypatch):
    monkeypatch.setenv("FEMOP_NUM_THREADS", "3")
    results, shares = [], []
    with reporting(shares.append):
        run_in_order(lambda k: time.sleep(k % 3 / 500) or k, range(30), results.append)
    assert results == list(range(30))
    assert shares == sorted(shares)
    assert 0 < shares[-1] <= 1


def test_too_large_a_job_is_refused_with_its_estimate():
    with pytest.raises(MemoryError, match=r"the job needs about 1,000,000\.0 GB.*use less"):
        require_memory(1e15, "the job", "use less")
