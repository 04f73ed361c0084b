"""Sums with tol = 1e-6 and with a radius, against their peers, set-up included.

Charges have random signs, the hardest case for a relative error, which is measured on 400 rows.
"""

import argparse
import functools
import itertools
import os

import numpy as np
from harness import alternate, relative_error, report

import femop

TOL = 1e-6
CORES = len(os.sched_getaffinity(0))
# ferreus-bbfmm's quickest (order, points per cell, epsilon) within TOL, from the `tune` case.
FERREUS = {
    ("1/r", 100_000): (8, 512, 1e-7),
    ("1/r", 1_000_000): (8, 256, 1e-7),
    ("exp(-r)", 100_000): (7, 128, 1e-7),
    ("exp(-r)", 1_000_000): (7, 128, 1e-7),
}


def inverse(x, y):
    return 1 / np.linalg.norm(x - y)


def decaying(x, y):
    return np.exp(-np.linalg.norm(x - y))


def gaussian(x, y):
    return np.exp(-np.sum((x - y) ** 2) / (2 * 0.1**2))


def drifting(x, y):
    """Gibbs's kernel, with a length that runs from 0.1 to 0.2 across the domain."""
    a, b = (0.1 + 0.1 * np.mean(p**2) for p in (x, y))
    spread = a * a + b * b
    return 2 * a * b / spread * np.exp(-np.sum((x - y) ** 2) / spread)


ROUGH = {"1/r": inverse, "exp(-r)": decaying}


class Cloud:
    """Random points in the unit cube or ball, with charges."""

    def __init__(self, count, dim, ball=False):
        random = np.random.default_rng(0)
        points = random.random((count * (1 + 2 * ball), dim))
        if ball:
            points = 2 * points - 1
            points = points[np.sum(points**2, axis=1) < 1][:count]
        self.points, self.charges = points, random.standard_normal(count)
        self.part = femop.Partition(points, np.ones(count))

    def error_of(self, kernel):
        exact = femop.integrate(kernel, self.charges, self.part, at=self.points[:400])
        return lambda result: relative_error(np.ravel(result)[:400], exact)

    def femop(self, kernel, tol=TOL):
        return lambda: femop.integrate(kernel, self.charges, self.part, tol=tol)


def ferreus(cloud, name, order, leaf, epsilon):
    import ferreus_bbfmm as peer

    kinds = {"1/r": peer.FmmKernelType.Laplacian, "exp(-r)": peer.FmmKernelType.ExponentialRbf}
    points = np.asfortranarray(cloud.points / (1 if name == "1/r" else 3))  # its kernel is exp(-3r)
    charges = cloud.charges[:, None]

    def run():
        settings = peer.FmmParams(leaf, peer.M2LCompressionType.ACA, epsilon, 1024)
        tree = peer.FmmTree(points, order, peer.KernelParams(kinds[name]), True, params=settings)
        tree.set_weights(charges)
        return tree.evaluate(charges, points)

    return run


def fmm3d(cloud):
    import fmm3dpy

    sources = cloud.points.T.copy()
    # It delivers more than it is asked for: this request is the loosest that meets TOL.
    return lambda: (
        4 * np.pi * fmm3dpy.lfmm3d(eps=1e-4, sources=sources, charges=cloud.charges, pg=1).pot
    )


def finufft_gaussian(cloud, length=0.1):
    import finufft

    dim, digits = cloud.points.shape[1], np.sqrt(-2 * np.log(TOL))
    period = 1 + digits * length
    half = int(digits / length * period / (2 * np.pi))

    def run():
        waves = 2 * np.pi / period * np.arange(-half, half + 1)
        line = np.sqrt(2 * np.pi) * length / period * np.exp(-((length * waves) ** 2) / 2)
        plan = finufft.Plan(1, (len(waves),) * dim, eps=TOL, nthreads=CORES)
        plan.setpts(*(np.ascontiguousarray(axis) * (2 * np.pi / period) for axis in cloud.points.T))
        spectrum = plan.execute(cloud.charges.astype(complex))
        return plan.execute_adjoint(
            spectrum * functools.reduce(np.multiply.outer, [line] * dim)
        ).real

    return run


def multipole(sizes):
    for (name, kernel), count in itertools.product(ROUGH.items(), sizes):
        cloud = Cloud(count, 3, ball=True)
        settings = FERREUS.get((name, count), (7, 256, 1e-7))
        runners = {"femop": cloud.femop(kernel), "ferreus-bbfmm": ferreus(cloud, name, *settings)}
        if name == "1/r":
            runners["fmm3dpy"] = fmm3d(cloud)
        large = count > 200_000
        timings = alternate(runners, 1 if large else 3, warm_up=not large)
        report(f"{name}, {count:,} points", timings, 2, cloud.error_of(kernel))
        build = functools.partial(femop.IntegralOperator, kernel, cloud.part, tol=TOL)
        setup, operator = alternate({"": build}, 1, warm_up=False)[""]
        product = alternate({"": functools.partial(operator.dot, cloud.charges)}, 1, False)[""]
        print(f"    as an operator: set-up {setup:.3g} s, each product {product.seconds:.3g} s")


def tune(sizes):
    for (name, kernel), count in itertools.product(ROUGH.items(), sizes):
        cloud = Cloud(count, 3, ball=True)
        error = cloud.error_of(kernel)
        for settings in itertools.product((6, 7, 8), (128, 256, 512), (1e-6, 1e-7)):
            seconds, result = alternate({"": ferreus(cloud, name, *settings)}, 1, False)[""]
            print(f"{name}, {count:,}, {settings}: {seconds:.3g} s, error {error(result):.1e}")


def smooth(sizes):
    for dim in (2, 3):
        cloud = Cloud(sizes[-1], dim)
        peer = finufft_gaussian(cloud)
        timings = alternate({"femop": cloud.femop(gaussian), "FINUFFT": peer}, 5)
        report(f"Gaussian, {dim}D", timings, 1, cloud.error_of(gaussian))
        timings = alternate({"femop": cloud.femop(drifting), "FINUFFT on the Gaussian": peer})
        report(f"non-stationary, {dim}D", timings, 1 / 3)
        print(f"    error {cloud.error_of(drifting)(timings['femop'].result):.0e}")


def radius(sizes):
    for dim, ball in ((2, np.pi), (3, 4 * np.pi / 3)):
        cloud = Cloud(2 * sizes[0], dim)
        compare_radius(cloud, (50 / ball / len(cloud.points)) ** (1 / dim))


def compare_radius(cloud, reach):
    import scipy.sparse
    import torch
    from scipy.spatial import cKDTree

    count, dim = cloud.points.shape

    def kernel(x, y):
        t = np.linalg.norm(x - y) / reach
        return (1 - t) ** 4 * (4 * t + 1)

    def upper_half():
        tree = cKDTree(cloud.points, balanced_tree=False)
        points = cloud.points[tree.indices]  # in tree order, which makes every later step faster
        i, j = cKDTree(points, balanced_tree=False).query_pairs(reach, output_type="ndarray").T
        t = np.sqrt(sum((axis[i] - axis[j]) ** 2 for axis in points.T.copy())) / reach
        values = np.square(np.square(1 - t)) * (4 * t + 1)
        return tree.indices, scipy.sparse.csr_array((values, (i, j)), (count, count))

    def one_product():
        order, upper = upper_half()
        q, result = cloud.charges[order], np.empty(count)
        result[order] = upper @ q + upper.T @ q + q
        return result

    local = femop.Kernel(kernel, radius=reach)
    timings = alternate({"femop": cloud.femop(local, 0), "cKDTree + CSR": one_product})
    report(f"radius, {dim}D, one product", timings, 3, cloud.error_of(local))

    order, upper = upper_half()
    whole = (upper + upper.T + scipy.sparse.eye_array(count)).tocsr()
    arrays = whole.indptr.astype(np.int32), whole.indices.astype(np.int32), whole.data
    matrix = torch.sparse_csr_tensor(*map(torch.from_numpy, arrays), whole.shape)
    places = torch.from_numpy(np.argsort(order))
    operators = {
        "tree order": (femop.Partition(cloud.points[order], cloud.part.weights), matrix.matmul),
        "random order": (cloud.part, lambda v: (matrix @ v[torch.from_numpy(order)])[places]),
    }
    for label, (part, peer) in operators.items():
        operator = femop.IntegralOperator(local, part)
        for shape in [(count,), (count, 16)]:
            values = np.random.default_rng(1).random(shape)
            runners = {
                "femop": functools.partial(operator.dot, values),
                "torch CSR": functools.partial(peer, torch.from_numpy(values)),
            }
            case = f"radius, {dim}D, stored, {label}, {values[0].size} ch"
            report(case, alternate(runners, 25, pause=0.05), 1)


def growth(sizes):
    cases = [(inverse, 3), (decaying, 2), (gaussian, 3), (drifting, 3), (None, 3)]
    for kernel, dim in cases:
        runners = {}
        for count in sizes:
            chosen = kernel or femop.kernels.wendland((12 / count) ** (1 / 3))
            runners[count] = Cloud(count, dim).femop(chosen)
        small, large = (timing.seconds for timing in alternate(runners, 2, False).values())
        name = kernel.__name__ if kernel else "radius"
        print(f"{name}, {dim}D: {small:.3g} s to {large:.3g} s, {large / small:.1f}x (goal 13)")


CASES = {case.__name__: case for case in (multipole, smooth, radius, growth, tune)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES)[:-1], help=", ".join(CASES))
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    options = parser.parse_args()
    for case in options.cases:
        CASES[case]((2000, 5000) if options.small else (100_000, 1_000_000))
