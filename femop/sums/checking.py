"""Keeps the promise of `tol`: compares with exact rows, tightens, and at last sums exactly."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..kernels.expansion import Expansion
from ..runtime.arrays import Array
from .assembly import Assembly
from .choice import Request, assemble, log
from .interface import Geometry

_MARGIN = 0.5  # of `tol`, for the scatter of an estimate from sampled rows
_SMALLEST_TOL = 2e-14
_ATTEMPTS = 4
_FEWEST_PROBED_PAIRS = 4e6


class Outcome(NamedTuple):
    """An assembly, its result on some values, and that result's estimated relative error."""

    assembly: Assembly
    result: Array
    error: float


def checked_sum(kernel: Expansion, geometry: Geometry, request: Request, values: Array) -> Outcome:
    """Return an assembly that meets `request.tol` on (n, batch, c) `values`, and its result."""
    return tightened(lambda trial: measured(kernel, geometry, trial, values), request)


def tightened(attempt: Callable[[Request], Outcome], request: Request) -> Outcome:
    """Repeat `attempt` with ever stricter requests, until its error is within `request.tol`."""
    tol = request.tol
    if tol < _SMALLEST_TOL:
        return attempt(request._replace(tol=0.0) if tol else request)
    for _ in range(_ATTEMPTS):
        assembly, _, error = outcome = attempt(request)
        log.debug("%s sum: error %.1e for tol=%.1e", assembly.method, error, tol)
        if error <= _MARGIN * tol:
            return outcome
        if "grid" in assembly.method and (request.tol < tol or not np.isfinite(error)):
            # The grid has missed something local, which a tree may still resolve.
            methods = tuple(method for method in request.methods if method != "grid")
            request = request._replace(tol=tol, methods=methods)
        else:
            request = request._replace(tol=request.tol * max(0.2 * tol / error, 1e-4))
            if request.tol < _SMALLEST_TOL or not np.isfinite(error):
                break
    log.warning("no fast method reached tol=%.1e on this input, so it is summed exactly", tol)
    return attempt(request._replace(tol=0.0))


def measured(kernel: Expansion, geometry: Geometry, request: Request, values: Array) -> Outcome:
    """Plan the sum once, apply it to `values`, and estimate its error."""
    assembly = assemble(kernel, geometry, request)
    if assembly.exact:
        return Outcome(assembly, assembly.apply(values), 0.0)
    n, batch, channels = values.shape
    seconds = sum(stage.method.cost(1) for stage in assembly.stages) / len(assembly.stages)
    pairs = float(np.clip(0.1 * seconds / 1e-9, 32 * n, 256 * n))  # a tenth of a product's time
    # A kernel that weighs its own sources changes when some are left out.
    linear = all(stage.method.weighted for stage in assembly.stages)
    if kernel.stationary or not linear:
        result = assembly.apply(values)
        error = _sampled_error(kernel, geometry, values, result, pairs, linear)
        return Outcome(assembly, result, error)
    # Any other kernel may hide a narrow feature between the few rows that a full input allows.
    # A sparse random input can be checked at thousands.
    random, probe_pairs = np.random.default_rng(0), max(pairs, _FEWEST_PROBED_PAIRS)
    probe = np.zeros((n, 1, channels))
    chosen = random.integers(0, n, int(np.sqrt(probe_pairs)))
    probe[chosen] = random.standard_normal((len(chosen), 1, channels))
    both = assembly.apply(np.concatenate([values, probe], axis=1))
    result = np.ascontiguousarray(both[:, :batch])
    error = max(
        _sampled_error(kernel, geometry, values, result, pairs, True),
        _sampled_error(kernel, geometry, probe, both[:, batch:], probe_pairs, True),
    )
    return Outcome(assembly, result, error)


def _sampled_error(
    kernel: Expansion, geometry: Geometry, values: Array, result: Array, pairs: float, linear: bool
) -> float:
    """Estimate the largest relative 2-norm error over the batch, from so many exact `pairs`.

    Half of the rows are spread evenly and half go where the result is large, which is where the
    error of a local input lies.
    """
    m = len(result)
    size = max(result.real.max(), -result.real.min())
    if not np.isfinite(size):
        return np.inf
    if linear and np.count_nonzero(values) < values.size / 2:
        support = np.flatnonzero(values.any(axis=(1, 2)))
        if not len(support):
            return 0.0
        values = values[support]
        geometry = Geometry(geometry.targets, geometry.sources[support], geometry.weights[support])
    size = size or 1.0
    scaled = (result / size).view(float)
    energies = np.einsum("mbc,mbc->mb", scaled, scaled)
    norms = energies.sum(axis=0)
    count = int(pairs / len(values))
    if count >= m:
        rows, shares = np.arange(m), np.ones(m)
    else:
        chances = energies @ (1 / np.where(norms > 0, norms, np.inf) / len(norms)) + 1 / m
        cumulative = np.cumsum(chances)
        step = cumulative[-1] / count
        marks = (np.arange(count) + np.random.default_rng(0).random(count)) * step
        rows = np.minimum(np.searchsorted(cumulative, marks), m - 1)
        shares = step / chances[rows]
    exact = assemble(kernel, geometry.at_rows(rows), Request()).apply(values)
    with np.errstate(all="ignore"):
        totals = shares @ np.sum(np.abs((result[rows] - exact) / size) ** 2, axis=2)
        error = np.sqrt(np.where(totals == 0, 0, totals / norms).max())
    return np.inf if np.isnan(error) else float(error)
