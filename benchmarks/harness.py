"""Times femop and its peers alternately in one run, and prints the ratios."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Timing(NamedTuple):
    seconds: float
    result: Any


def alternate(
    runners: dict[str, Callable[[], Any]],
    repeats: int = 3,
    warm_up: bool = True,
    pause: float = 0.1,
) -> dict[str, Timing]:
    """Run every runner in turn, `repeats` times over, and return each one's best time."""
    if warm_up:
        for run in runners.values():
            run()
    best: dict[str, Timing] = {}
    for _ in range(repeats):
        for name, run in runners.items():
            time.sleep(pause)  # lets the previous runner's threads stop spinning
            start = time.perf_counter()
            result = run()
            seconds = time.perf_counter() - start
            if name not in best or seconds < best[name].seconds:
                best[name] = Timing(seconds, result)
    return best


def relative_error(values: Any, exact: Any) -> float:
    """Return the relative 2-norm error."""
    difference = np.ravel(np.asarray(values)) - np.ravel(exact)
    return float(np.linalg.norm(difference) / np.linalg.norm(exact))


def report(
    case: str,
    timings: dict[str, Timing],
    goal: float | None = None,
    error: Callable[[Any], float] | None = None,
) -> float:
    """Print one line for a case, and return the fastest peer's time over femop's."""
    ratio = min(t.seconds for name, t in timings.items() if name != "femop")
    ratio /= timings["femop"].seconds
    entries = [
        f"{name} {t.seconds:.3g} s" + (f" (error {error(t.result):.0e})" if error else "")
        for name, t in timings.items()
    ]
    verdict = "" if goal is None else f" (goal {goal:.3g}, {'met' if ratio >= goal else 'MISSED'})"
    print(f"{case}: {ratio:.2f}x{verdict} | {', '.join(entries)}", flush=True)
    return ratio
