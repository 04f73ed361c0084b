"""Times every public function and command beside a baseline, and prints a Markdown table.

    python benchmarks/corners [CASE ...] [--sizes 100 10000 1000000] [--warm]

Each case runs in a new process with empty caches, so its first call includes all compilation.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from scenes import CASES

for module in ("meshes", "sums", "operators", "commands"):
    importlib.import_module(module)


def timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def compete(race, fewest):
    """Return femop's first and best times, and the baseline's best."""
    ours, theirs, spent = [], [], []
    while len(ours) < fewest or (len(ours) < 7 and sum(ours[1:]) < 1 and sum(ours + spent) < 5):
        seconds, result = timed(race.ours)
        ours.append(seconds)
        seconds, expected = timed(race.baseline)
        spent.append(seconds)
        theirs.append(seconds / race.share + timed(race.start)[0])
    if race.agree:
        expected = np.ravel(expected)
        gap = np.linalg.norm(np.ravel(result)[: expected.size] - expected)
        if not gap <= race.agree * np.linalg.norm(expected):
            raise ArithmeticError(f"the results differ by {gap / np.linalg.norm(expected):.1e}")
    return ours[0], min(ours), min(theirs)


def row(name, sizes):
    label, scene, baseline, make = CASES[name]
    times = [compete(make(scene(size)), 2 if size < 100_000 else 1) for size in sizes]
    cells = [duration(times[0][0])]
    for _, ours, theirs in times:
        ratio = theirs / ours
        cells.append(f"{duration(ours)} ({ratio:{'.2g' if ratio < 10 else ',.0f'}}×)")
    return f"| {label} | {scene.__name__} | {baseline} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 10_000, 1_000_000])
    parser.add_argument("--warm", action="store_true", help="keep the usual caches")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return print(row(options.cases[0], options.sizes))
    heads = [
        "Job",
        "Mesh",
        "Baseline",
        "First call",
        *(f"{size:,} cells" for size in options.sizes),
    ]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|", flush=True)
    failures = 0
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            caches = {} if options.warm else {"NUMBA_CACHE_DIR": folder, "FEMOP_CACHE_DIR": folder}
            arguments = [name, "--here", "--sizes", *map(str, options.sizes)]
            child = [sys.executable, os.path.abspath(__file__), *arguments]
            failures += subprocess.call(child, cwd=folder, env=os.environ | caches) != 0
    sys.exit(failures)


if __name__ == "__main__":
    main()
