"""Keeps the promise of `tol`: compares with exact rows, tightens, and at last sums exactly."""

import numpy as np

from ..kernels.expansion import Expansion
from ..runtime.arrays import Array
from .assembly import Assembly
from .choice import Request, assemble, log
from .interface import Geometry

_MARGIN = 0.5  # of `tol`, for the scatter of an estimate from sampled rows
_SMALLEST_TOL = 2e-14
_ATTEMPTS = 4


def checked_sum(
    kernel: Expansion, geometry: Geometry, request: Request, values: Array
) -> tuple[Assembly, Array]:
    """Return an assembly that meets `request.tol` on (n, batch, c) `values`, and its result."""
    tol = request.tol
    for _ in range(_ATTEMPTS):
        if request.tol < _SMALLEST_TOL:
            break
        assembly = assemble(kernel, geometry, request)
        result = assembly.apply(values)
        if assembly.exact:
            return assembly, result
        error = sampled_error(kernel, geometry, assembly, values, result)
        log.debug("%s sum: error %.1e for tol=%.1e", assembly.method, error, tol)
        if error <= _MARGIN * tol:
            return assembly, result
        if "grid" in assembly.method and (request.tol < tol or not np.isfinite(error)):
            # The grid has missed something local, which a tree may still resolve.
            methods = tuple(method for method in request.methods if method != "grid")
            request = request._replace(tol=tol, methods=methods)
        elif np.isfinite(error):
            request = request._replace(tol=request.tol * max(0.2 * tol / error, 1e-4))
        else:
            break
    if tol:
        log.warning("no fast method reached tol=%.1e on this input, so it is summed exactly", tol)
    assembly = assemble(kernel, geometry, request._replace(tol=0.0))
    return assembly, assembly.apply(values)


def sampled_error(
    kernel: Expansion, geometry: Geometry, assembly: Assembly, values: Array, result: Array
) -> float:
    """Estimate the largest relative 2-norm error over the batch, from exact sums at some rows.

    Half of the rows are spread evenly and half go where the result is large, which is where the
    error of a local input lies.
    """
    m, n = assembly.sizes
    size = max(result.real.max(), -result.real.min())
    if not np.isfinite(size):
        return np.inf
    size = size or 1.0
    scaled = result.view(float) / size
    energies = np.einsum("mbc,mbc->mb", scaled, scaled)
    norms = energies.sum(axis=0)
    chances = energies @ (1 / np.where(norms > 0, norms, np.inf) / len(norms)) + 1 / m
    cumulative = np.cumsum(chances)
    # About a tenth of the product's time, and more for a tree, whose error is less even.
    seconds = sum(stage.method.cost(1) for stage in assembly.stages) / len(assembly.stages)
    count = int(np.clip(0.1 * seconds / (n * 1e-9), 32, 256))
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) / count * cumulative[-1]
    rows = np.minimum(np.searchsorted(cumulative, marks), m - 1)
    exact = assemble(kernel, geometry.at_rows(rows), Request()).apply(values)
    errors = np.sum(np.abs((result[rows] - exact) / size) ** 2, axis=2)
    totals = (cumulative[-1] / count / chances[rows]) @ errors
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.where(totals == 0, 0, totals / norms).max()))
