"""Runs tasks on a Dask cluster. Dask does the scheduling, and reruns what a lost worker held."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from .threads import on_one_thread

Result = TypeVar("Result")

_ATTEMPTS = 3


def cluster_threads(executor: Any) -> int:
    """Return the number of tasks that a `dask.distributed.Client` runs at once."""
    if not all(hasattr(executor, name) for name in ("submit", "scatter", "nthreads")):
        raise TypeError(
            f"executor must be a dask.distributed.Client, not {type(executor).__name__}"
        )
    return max(sum(executor.nthreads().values()), 1)


def share(executor: Any, value: Any) -> Any:
    """Send `value` once to every worker, and return the future that stands for it in tasks."""
    return executor.scatter([value], broadcast=True, hash=False)[0]


def submit(executor: Any, function: Callable[..., Any], *args: Any) -> Any:
    """Start `function(*args)` as one single-threaded task."""
    return executor.submit(on_one_thread, function, *args, pure=False)


def surviving(run: Callable[[bool], Result]) -> Result:
    """Call `run(False)`, and `run(True)` if shared data was lost with the workers that held it."""
    for attempt in range(_ATTEMPTS - 1):
        try:
            return run(attempt > 0)
        except CancelledError:
            continue
    return run(True)


def map_tasks(
    executor: Any, function: Callable[[Any, Any], Result], common: Any, items: Iterable[Any]
) -> list[Result]:
    """Return `function(common, item)` for each item: on the cluster, or here if there is none."""
    items = list(items)
    if executor is None:
        return [function(common, item) for item in items]
    cluster_threads(executor)

    def run(_: bool) -> list[Result]:
        shared = share(executor, common)
        return executor.gather([submit(executor, function, shared, item) for item in items])

    return surviving(run)
