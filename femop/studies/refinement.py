"""Refinement studies: the error of an operator's Riemann sums, level by level."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..fields import Reconstruction, reconstruct
from ..integrals.problem import as_tol
from ..mesh import Mesh
from ..neural import (
    Differentiable,
    Function,
    Inputs,
    Reconstructor,
    as_operator,
    functions_in,
    gradients_of,
    sample_functions,
    size_of,
)
from ..neural.calculus import require_converging_gradient
from ..partitions import Partition, partition
from ..runtime.arrays import Array, as_count, frozen
from .experiment import Experiment
from .extrapolation import extrapolated
from .levels import Levels
from .norms import passes_input_gradient, require_continuous_sums
from .probes import Gauge, gauge_for, input_channels, smooth_inputs
from .reference import Reference
from .result import Study
from .runner import Run, Setup
from .verdict import conclude, step_orders

Solution = Callable[[Function, Array], ArrayLike]

SAMPLINGS = ("raw", "finite", "averages")
# A chosen tol aims at this share of the relative error, and is tightened if it is ten times that.
_TOL_SHARE = 1e-3
_TIGHTEST_TOL = 1e-12


def refinement_study(
    G: Any,
    inputs: Inputs | None,
    mesh: Mesh | Sequence[Mesh],
    levels: int | None = None,
    tags: str = "centroid",
    sampling: str = "raw",
    at: ArrayLike | Mesh | Partition | None = None,
    reference: Solution | tuple[Solution, Solution] | None = None,
    *,
    degree: int | None = None,
    norm: str = "sup",
    tol: float | None = None,
    dtype: DTypeLike | None = None,
    reconstruction: Reconstructor = None,
    seed: int = 0,
    progress: Callable[[str], object] | None = None,
    executor: Any = None,
) -> Study:
    """Measure the largest error of `G` over `inputs`, on finer and finer meshes.

    G: a `NeuralOperator`, a `Layer` or a single kernel.
    inputs: a function of (n, d) points, a list of them, or None for three smooth ones.
    mesh: the first of `levels` uniformly refined meshes (4 by default), or a list of meshes of
        one domain, from coarse to fine.
    tags, degree: the partition of each mesh, as in `partition`.
    sampling: "raw" gives `G` the functions; "finite" only their values at the tags, and
        "averages" their means over the cells, which `reconstruction` turns into a field.
    at: (m, d) query points, a `Partition`, or a `Mesh` to spread points over; by default the
        first mesh.
    reference: `reference(a, points)` gives the exact output, of shape (m,) or (m, c). Without it
        a high-order rule stands in, and its own error is estimated. A Sobolev norm traces it
        for its gradient, unless you give a pair of such functions: the output and its gradient.
    norm: "sup", "l2", "h1", or "lP" or "w1,P" for any power P from 1 to "inf". A finite power
        needs weights, and so no bare points in `at`.
    tol: the relative error of each sum. 0 is exact; None stays well under the error measured.
    seed: for the built-in inputs, the query points and random tags.
    progress: is called with the name of each stage as it starts.
    executor: a `dask.distributed.Client`, to spread levels, inputs and references over.
    """
    operator, family, seed = as_operator(G), Levels(mesh, levels), as_count(seed, "seed")
    tol = None if tol is None else as_tol(tol)
    if sampling not in SAMPLINGS:
        raise ValueError(f"sampling must be one of {', '.join(SAMPLINGS)}, not {sampling!r}")
    if reconstruction is not None and sampling == "raw":
        raise ValueError('a reconstruction applies only with sampling="finite" or "averages"')
    if sampling == "averages" and (tags == "vertex" or degree is not None):
        raise ValueError("cell averages need one tag to a cell, such as the centroid")
    if reference is not None and len(functions_in(reference)) not in (1, 2):
        raise TypeError(
            "reference must be a function reference(a, points), a pair of them, or None"
        )
    gauge = gauge_for(at, family[0], norm, seed)
    if inputs is None:
        channels = input_channels(operator, family[0].points.shape[1], gauge.points.shape[1])
        inputs = smooth_inputs(family[0], channels=channels, seed=seed)
    if not (functions := functions_in(inputs)):
        raise TypeError(
            "inputs must be a function of points, a list of them, or None: "
            "each level samples them afresh"
        )
    exact = None if reference is None else _exact(reference, functions, gauge)

    spanning = reconstruction
    if family.given > 1 and at is None and not callable(reconstruction):
        # Points of one mesh of a curved domain can lie just outside another.
        spanning = functools.partial(reconstruct, method=reconstruction, outside="nearest")

    partition_of = functools.partial(partition, tags=tags, degree=degree, seed=seed)
    setup = Setup(operator, functions, family, gauge, partition_of, sampling, spanning, dtype)
    rule_degree = 1 if degree is None else as_count(degree, "degree")
    experiment = Experiment(setup, rule_degree, executor, progress or (lambda _: None))
    channels = experiment.probe.output_shape[2]
    experiment.check(None if exact is None else exact.values)
    if gauge.norm.sobolev:
        _check_sobolev(setup)
    runs, truth, scale = _measure(experiment, None if exact is None else exact.reading, tol)

    h, errors = experiment.h, experiment.errors(runs, truth)
    # A chosen tol limits the error only at its tightest, which is rounding to the user.
    floors = scale * experiment.rounding(runs), scale * runs[-1].tol
    rounding, tolerance = (max(floors), 0.0) if tol is None else floors
    change = gauge(runs[-1].values - runs[-2].values)
    finding = conclude(h, errors, change, rounding, tolerance, truth.error)
    outputs = [run.values for run in runs]
    limit = outputs[-1] if finding.verdict == "rounding" else None
    if finding.verdict in ("converges", "reference"):
        limit = extrapolated(h, outputs, gauge, finding.order)
    limit_error = np.nan if limit is None else gauge(limit - truth.values)
    if limit_error > errors[-1] + truth.error:  # the error is no steady power of h
        limit, limit_error = None, np.nan
    return Study(
        cells=frozen([len(family[level].volumes) for level in range(family.count)]),
        h=frozen(h),
        errors=frozen(errors),
        orders=frozen(step_orders(h, errors)),
        seconds=frozen([run.seconds for run in runs]),
        tols=frozen([run.tol for run in runs]),
        **finding._asdict(),
        notes=_notes(experiment, reconstruction is None and tags != "vertex", exact is None),
        reference=truth.description,
        reference_error=truth.error,
        rule=f"{tags} tags" if degree is None else f"Gauss tags of degree {degree}",
        sampling=sampling,
        norm=norm,
        dim=family[0].dim,
        limit_error=limit_error,
        points=gauge.points,
        outputs=frozen([values[..., :channels] for values in outputs]),
        reference_values=frozen(truth.values[..., :channels]),
        limit=None if limit is None else frozen(limit[..., :channels]),
    )


class _Exact(NamedTuple):
    values: Array
    reading: Array  # with the gradient, if the norm has it


def _exact(reference: Any, inputs: Sequence[Function], gauge: Gauge) -> _Exact:
    pair: list[Any] = functions_in(reference)
    solutions: list[Function] = []
    for a in inputs:
        given = [functools.partial(each, a) for each in pair]
        solutions.append(Differentiable(*given) if len(given) > 1 else given[0])
    values = sample_functions(solutions, gauge.points, "the reference")
    if not gauge.norm.sobolev:
        return _Exact(values, values)
    slopes = gradients_of(solutions, gauge.points, "the reference")
    return _Exact(values, gauge.joined(values, np.moveaxis(slopes, 0, -1)))


def _check_sobolev(setup: Setup) -> None:
    """Raise for a kernel or a reconstruction with which the output's gradient cannot converge."""
    require_continuous_sums(setup.operator, setup.gauge.points[0])
    if setup.sampling != "raw" and passes_input_gradient(setup.operator):
        part, method = setup.partition_of(setup.levels[0]), setup.reconstruction
        make = method if callable(method) else functools.partial(reconstruct, method=method)
        field = make(sample_functions(setup.inputs[:1], part.tags), part)
        if isinstance(field, Reconstruction):
            require_converging_gradient(field)


def _measure(
    experiment: Experiment, exact: Array | None, tol: float | None
) -> tuple[list[Run], Reference, float]:
    """Return the runs, the reference and the size of the output.

    Without a `tol`, each is guessed from the rule's order, and checked against the error found.
    """
    if tol is None:
        order = experiment.degree // 2 * 2 + 2
        expected = 0.3 * (experiment.h / size_of(experiment.levels[0])) ** order
        tols = _tols_under(expected)
    else:
        tols = np.full(experiment.levels.count, tol)
    while True:
        runs = experiment.runs(tols, reference_follows=exact is None)
        if exact is None:
            truth = experiment.reference(runs, float(tols.min()))
        else:
            truth = Reference(exact, 0.0, "exact")
        errors = experiment.errors(runs, truth)
        scale = experiment.scale(truth, errors[-1])
        if tol is not None or not scale:
            return runs, truth, scale
        wanted = _tols_under(errors / scale)
        if not (loose := tols > 10 * wanted).any():
            return runs, truth, scale
        tols = np.where(loose, wanted, tols)


def _tols_under(relative_errors: Array) -> Array:
    return np.clip(_TOL_SHARE * relative_errors, _TIGHTEST_TOL, 1e-4)


def _notes(experiment: Experiment, by_means: bool, estimated: bool) -> tuple[str, ...]:
    notes, setup, norm = [], experiment.setup, experiment.gauge.norm
    rebuilt = setup.sampling != "raw" and setup.operator.reconstructs
    if rebuilt and norm.sobolev and passes_input_gradient(setup.operator):
        notes.append(
            "Local terms pass on the gradient of the reconstruction, which has order 1 on smooth "
            "inputs, if the cells keep their shape."
        )
    elif rebuilt and by_means:
        notes.append(
            "The default reconstruction from these tags has order 1 in the sup norm, whatever "
            "the rule's degree, and local terms pass its error on. Vertex tags or the "
            '"linear" reconstruction give order 2.'
        )
    if estimated and experiment.levels.first_on_final_domain:
        notes.append(
            "The meshes differ in measure. The reference lies on the finest, so the errors leave "
            "out that mesh's own distance from the true domain."
        )
    return tuple(notes)
