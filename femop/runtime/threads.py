"""Spreads blocks of work over the cores, with progress reports and prompt interruption.

The threads live for one call only, so concurrent callers and forked children are safe.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import threadpoolctl

Block = TypeVar("Block")
Result = TypeVar("Result")

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)
_alone: ContextVar[bool] = ContextVar("alone", default=False)


def on_one_thread(function: Callable[..., Result], *args: Any) -> Result:
    """Call `function` without threads of femop's own, for callers that already fill the cores."""
    token = _alone.set(True)
    try:
        return function(*args)
    finally:
        _alone.reset(token)


def thread_count() -> int:
    """Return FEMOP_NUM_THREADS, or else the number of cores that this process may use."""
    if _alone.get():
        return 1
    if requested := os.environ.get("FEMOP_NUM_THREADS"):
        if not requested.isdecimal() or int(requested) < 1:
            raise ValueError(f"FEMOP_NUM_THREADS must be a positive integer, not {requested!r}")
        return int(requested)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextlib.contextmanager
def reporting(listener: Callable[[float], None]) -> Iterator[None]:
    """Tell `listener` the finished share, from 0 to 1, of each threaded job in this context."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def run_blocks(task: Callable[[Block, int], object], blocks: Sequence[Block]) -> None:
    """Call `task(block, worker)` for every block, with `worker` below `thread_count()`.

    The caller is worker 0, so Ctrl-C arrives between two blocks: keep each under 0.2 s.
    """
    workers = min(thread_count(), len(blocks)) if len(blocks) > 1 else 1
    listener = _listener.get()
    queue = iter(range(len(blocks)))
    taking = threading.Lock()
    stopped = threading.Event()

    def work(worker: int) -> None:
        try:
            while not stopped.is_set():
                with taking:
                    index = next(queue, None)
                if index is None:
                    return
                task(blocks[index], worker)
                if listener and worker == 0:
                    listener((index + 1) / len(blocks))
        finally:
            stopped.set()

    if workers == 1:
        return work(0)
    with ThreadPoolExecutor(workers - 1) as pool:
        others = [pool.submit(work, worker) for worker in range(1, workers)]
        work(0)
        for other in others:
            other.result()


def run_in_order(
    task: Callable[[Block], Result], blocks: Sequence[Block], collect: Callable[[Result], object]
) -> None:
    """Run tasks on all cores, and `collect` their results one at a time in the blocks' order.

    A fixed order makes the rounding of accumulated sums repeatable.
    """
    finished: dict[int, Result] = {}
    collecting = threading.Lock()
    turn = 0

    def work(index: int, _: int) -> None:
        nonlocal turn
        result = task(blocks[index])
        with collecting:
            finished[index] = result
            while turn in finished:
                collect(finished.pop(turn))
                turn += 1

    run_blocks(work, range(len(blocks)))


def run_ranges(task: Callable[[int, int], object], count: int, step: int) -> None:
    """Call `task(start, stop)` on consecutive ranges of at most `step` that cover `count`."""
    run_blocks(lambda start, _: task(start, min(start + step, count)), range(0, count, step))


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy loads a BLAS of its own, which must be found too)

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _SerialBlas(contextlib.ContextDecorator):
    """Holds BLAS to one thread. The limit is process-wide, so overlapping users are counted."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _blas().limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)
