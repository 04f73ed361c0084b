"""The exact sum against KeOps, JAX and torch.compile, each at its best settings."""

import argparse
import os
import sys
from types import SimpleNamespace

import numpy as np
from harness import alternate, relative_error, report

CORES = len(os.sched_getaffinity(0))
SETTINGS = {
    "CXXFLAGS": "-march=native -ffast-math",
    "XLA_FLAGS": f"--xla_force_host_platform_device_count={CORES}",
    "JAX_ENABLE_X64": "1",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_MMAP_MAX_": "0",
    "PYKEOPS_VERBOSE": "0",
    "KEOPS_VERBOSE": "0",
}


def squared(x, y, dim):
    return sum(((x[k] - y[k]) ** 2 for k in range(1, dim)), (x[0] - y[0]) ** 2)


def gaussian(lib, x, y, dim):
    return lib.exp(-5.0 * squared(x, y, dim))


def matern(lib, x, y, dim):
    s = 4.0 * lib.sqrt(squared(x, y, dim))
    return (1 + s) * lib.exp(-s)


def exponential(lib, x, y, dim):
    return lib.exp(-3.0 * lib.sqrt(squared(x, y, dim)))


def oscillating(lib, x, y, dim):
    dot = sum((x[k] * y[k] for k in range(1, dim)), x[0] * y[0])
    return lib.sin(dot) / (1 + squared(x, y, dim))


def gabor(lib, x, y, dim):
    return lib.exp(-2.0 * squared(x, y, dim)) * lib.cos(7.0 * (x[0] - y[0]))


KERNELS = {
    "gaussian-3d": (gaussian, 3),
    "gaussian-2d": (gaussian, 2),
    "matern-3d": (matern, 3),
    "exponential-2d": (exponential, 2),
    "oscillating-3d": (oscillating, 3),
    "gabor-2d": (gabor, 2),
}


def keops(formula, x, y, q):
    from pykeops.numpy import LazyTensor

    lib = SimpleNamespace(**{f: getattr(LazyTensor, f) for f in ("exp", "sqrt", "sin", "cos")})
    dim = x.shape[1]
    terms = formula(lib, LazyTensor(x[:, None]), LazyTensor(y[None]), dim) * LazyTensor(q[None])
    return lambda: terms.sum(1, sum_scheme="direct_sum")


def jax_rows(formula, x, y, q):
    import jax

    dim = x.shape[1]

    def rows(block, y, q):
        return formula(jax.numpy, block.T[:, :, None], y[:, None], dim) @ q

    run = jax.pmap(lambda x, y, q: jax.lax.map(lambda b: rows(b, y, q), x), in_axes=(0, None, None))
    arrays = x.reshape(CORES, -1, 25, dim), y.T.copy(), q
    return lambda: np.asarray(run(*arrays)).reshape(len(x), -1)


def torch_compiled(formula, x, y, q):
    import torch

    torch.compiler.reset()
    dim, single = x.shape[1], q.shape[1] == 1

    @torch.compile(dynamic=False)
    def rows(x, y, q):
        matrix = formula(torch, x[:, :, None], y[:, None], dim)
        return (matrix * q[:, 0]).sum(1) if single else matrix @ q

    blocks = [torch.from_numpy(b.T.copy()) for b in np.split(x, 1 if single else len(x) // 100)]
    y, q = torch.from_numpy(y.T.copy()), torch.from_numpy(q)
    return lambda: torch.cat([rows(block, y, q) for block in blocks]).numpy()


def compare(name, precision, channels, same_points, goal, options):
    import femop

    formula, dim = KERNELS[name]
    count = 1000 if options.small else 20_000
    random = np.random.default_rng(0)
    x, y = random.random((2, count, dim)).astype(precision)
    x = y if same_points else x
    values = random.random((count, channels)).astype(precision)
    part = femop.Partition(y, np.full(count, 1 / count))
    q = (values / count).astype(precision)
    exact = formula(np, x[:50].T[:, :, None].astype(float), y.T[:, None].astype(float), dim) @ q

    def kernel(x, y):
        return formula(np, x, y, dim)

    peers = {"KeOps": keops, "JAX": jax_rows, "torch.compile": torch_compiled}
    runners = {peer: build(formula, x, y, q) for peer, build in peers.items()}
    if options.prepare:
        return [run() for run in runners.values()]
    first = alternate(runners, 1)
    fastest = min(timing.seconds for timing in first.values())
    runners = {peer: run for peer, run in runners.items() if first[peer].seconds < 1.3 * fastest}
    runners["femop"] = lambda: femop.integrate(kernel, values, part, None if same_points else x)
    runners["femop"]()
    timings = first | alternate(runners, 7, warm_up=False)
    case = f"{name} {precision} {'symmetric' if same_points else f'{channels} ch'}"
    return report(case, timings, goal, lambda result: relative_error(result[:50], exact))


if __name__ == "__main__":
    if os.environ | SETTINGS != os.environ:  # some settings are read as the process starts
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | SETTINGS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(KERNELS))
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("--prepare", action="store_true", help="only fill the peers' caches")
    options = parser.parse_args()
    for name in options.kernels:
        for precision in ("float64", "float32"):
            for case in [(1, False, 2), (16, False, 1.5), (1, True, 3)][: 3 - options.prepare]:
                compare(name, precision, *case, options)
