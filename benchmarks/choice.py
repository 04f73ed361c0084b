"""The method that femop chooses, beside each method forced, set-up and check included."""

import argparse
import functools

import numpy as np
from fast import TOL, Cloud, drifting
from harness import alternate

from femop import Kernel, kernels
from femop.sums import METHODS, Geometry, Request, checked_sum

CASES = {
    "Gaussian 2D": (kernels.gaussian(0.1), 2, ("grid", "hierarchical")),
    "Gaussian 3D": (kernels.gaussian(0.2), 3, ("grid", "hierarchical")),
    "non-stationary 3D": (Kernel(drifting), 3, ("grid",)),
    "Matérn 2D": (kernels.matern(0.2), 2, ("hierarchical",)),
    "exponential 3D": (kernels.exponential(0.5), 3, ("hierarchical",)),
    "Wendland 3D": (kernels.wendland(0.1), 3, ("sparse",)),
}


def compare(name, count):
    kernel, dim, others = CASES[name]
    cloud = Cloud(count, dim)
    geometry = Geometry(cloud.part.tags, cloud.part.tags, cloud.part.weights)

    def run(methods):
        request = Request(0.0 if methods == ("dense",) else TOL, methods=methods)
        values = cloud.charges[:, None, None]
        return checked_sum(kernel.expansion(dim, dim), geometry, request, values)[0].method

    choices = {"chosen": METHODS} | {method: (method,) for method in ("dense", *others)}
    runners = {label: functools.partial(run, methods) for label, methods in choices.items()}
    timings = alternate(runners, 3 if count > 30_000 else 21, pause=0)
    # A method that finds nothing to compress falls back to one that is listed already.
    times = {label: t.seconds for label, t in timings.items() if label in ("chosen", t.result)}
    ratio = times.pop("chosen") / min(times.values())
    listed = ", ".join(f"{label} {seconds:.3g} s" for label, seconds in times.items())
    print(f"{name}, {count:,}: {timings['chosen'].result} at {ratio:.2f}x the best | {listed}")
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    sizes = [100, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000]
    sizes = sizes[:2] if parser.parse_args().small else sizes
    print(f"worst: {np.max([compare(n, size) for n in CASES for size in sizes]):.2f}x (goal 1.3)")
