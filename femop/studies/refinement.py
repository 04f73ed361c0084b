"""Refinement studies: the error of an operator's Riemann sums, level by level."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..fields import reconstruct
from ..integrals.problem import as_tol
from ..mesh import Mesh
from ..neural import (
    Function,
    Inputs,
    Reconstructor,
    as_operator,
    functions_in,
    sample_functions,
    size_of,
)
from ..partitions import Partition, partition
from ..runtime.arrays import Array, as_count, frozen
from .experiment import Experiment, Run
from .levels import Levels
from .probes import gauge_for, input_channels, smooth_inputs
from .reference import Reference
from .result import Study
from .verdict import conclude, step_orders

SAMPLINGS = ("raw", "finite")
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
    reference: Callable[[Function, Array], ArrayLike] | None = None,
    *,
    degree: int | None = None,
    norm: str = "sup",
    tol: float | None = None,
    dtype: DTypeLike | None = None,
    reconstruction: Reconstructor = None,
    seed: int = 0,
    progress: Callable[[str], object] | None = None,
) -> Study:
    """Measure the largest error of `G` over `inputs`, on finer and finer meshes.

    G: a `NeuralOperator`, a `Layer` or a single kernel.
    inputs: a function of (n, d) points, a list of them, or None for three smooth ones.
    mesh: the first of `levels` uniformly refined meshes (4 by default), or a list of meshes of
        one domain, from coarse to fine.
    tags, degree: the partition of each mesh, as in `partition`.
    sampling: "raw" gives `G` the functions; "finite" only their values at the tags, which
        `reconstruction` turns into a field.
    at: (m, d) query points, a `Partition`, or a `Mesh` to spread points over; by default the
        first mesh.
    reference: `reference(a, points)` gives the exact output, of shape (m,) or (m, c). Without it
        a high-order rule stands in, and its own error is estimated.
    norm: "sup", or "l2", which needs weights and so no bare points in `at`.
    tol: the relative error of each sum. 0 is exact; None stays well under the error measured.
    seed: for the built-in inputs, the query points and random tags.
    progress: is called with the name of each stage as it starts.
    """
    operator, family, seed = as_operator(G), Levels(mesh, levels), as_count(seed, "seed")
    tol = None if tol is None else as_tol(tol)
    if sampling not in SAMPLINGS:
        raise ValueError(f"sampling must be one of {', '.join(SAMPLINGS)}, not {sampling!r}")
    if reconstruction is not None and sampling == "raw":
        raise ValueError('a reconstruction applies only with sampling="finite"')
    if reference is not None and not callable(reference):
        raise TypeError("reference must be a function reference(a, points), or None")
    gauge = gauge_for(at, family[0], norm, seed)
    if inputs is None:
        channels = input_channels(operator, family[0].points.shape[1], gauge.points.shape[1])
        inputs = smooth_inputs(family[0], channels=channels, seed=seed)
    if not (functions := functions_in(inputs)):
        raise TypeError(
            "inputs must be a function of points, a list of them, or None: "
            "each level samples them afresh"
        )
    exact = None
    if reference is not None:
        solutions = [functools.partial(reference, function) for function in functions]
        exact = sample_functions(solutions, gauge.points, "the reference")

    spanning = reconstruction
    if family.given > 1 and at is None and not callable(reconstruction):
        # Points of one mesh of a curved domain can lie just outside another.
        spanning = functools.partial(reconstruct, method=reconstruction, outside="nearest")

    experiment = Experiment(
        operator,
        functions,
        family,
        gauge,
        functools.partial(partition, tags=tags, degree=degree, seed=seed),
        sampling == "finite",
        spanning,
        dtype,
        progress or (lambda _: None),
    )
    rule_degree = 1 if degree is None else as_count(degree, "degree")
    experiment.check(exact, rule_degree)
    runs, truth, scale = _measure(experiment, exact, rule_degree, tol)

    h, errors = experiment.h, experiment.errors(runs, truth)
    # A chosen tol limits the error only at its tightest, which is rounding to the user.
    floors = scale * experiment.rounding(runs), scale * runs[-1].tol
    rounding, tolerance = (max(floors), 0.0) if tol is None else floors
    change = gauge(runs[-1].values - runs[-2].values)
    finding = conclude(h, errors, change, rounding, tolerance, truth.error)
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
    )


def _measure(
    experiment: Experiment, exact: Array | None, degree: int, tol: float | None
) -> tuple[list[Run], Reference, float]:
    """Return the runs, the reference and the size of the output.

    Without a `tol`, each is guessed from the rule's order, and checked against the error found.
    """
    if tol is None:
        expected = 0.3 * (experiment.h / size_of(experiment.levels[0])) ** (degree // 2 * 2 + 2)
        tols = _tols_under(expected)
    else:
        tols = np.full(experiment.levels.count, tol)
    run = functools.cache(experiment.run)
    while True:
        runs = [run(level, each) for level, each in enumerate(tols.tolist())]
        if exact is None:
            truth = experiment.reference(runs, degree, float(tols.min()))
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
    notes = []
    if experiment.finite and experiment.operator.reconstructs and by_means:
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
