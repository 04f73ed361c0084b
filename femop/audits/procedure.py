"""The audit: runs a model on every family, level by level, and judges its outputs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..mesh import Mesh, require_mesh
from ..neural import Function, Inputs, NeuralOperator, affordable_tags, functions_in
from ..partitions import Partition
from ..runtime.arrays import Array, as_count, as_points, as_positive, frozen
from ..runtime.cluster import map_tasks
from ..runtime.memory import available_bytes, require_memory
from ..studies import smooth_inputs
from ..studies.probes import input_channels
from .evidence import ROUNDING, Evidence
from .families import FEWEST_CELLS, Families, families_of, halvings_per_level
from .grains import grains
from .result import Audit
from .subjects import FunctionSubject, OperatorSubject, operator_in
from .verdict import FEWEST_LEVELS, Finding, Habits, judge

DEFAULT_CELLS, _FEWEST_DEFAULT_CELLS = 32_768, 2048
DEFAULT_TOLERANCE = 0.05
# A prime, so that no number of tags or likely number of channels is mistaken for it.
_QUERIES = 251
_BYTES_PER_CELL = 3000

Subject = FunctionSubject | OperatorSubject


def audit(
    model: Any,
    mesh: Mesh,
    inputs: Inputs | None = None,
    *,
    at: ArrayLike | Mesh | None = None,
    max_cells: int | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    seed: int = 0,
    progress: Callable[[str], object] | None = None,
    executor: Any = None,
) -> Audit:
    """Test whether `model` tends to one limit, whatever the density of its sample points.

    The verdict is evidence on these inputs and queries, not a proof.

    model: a `NeuralOperator`, a `Layer`, a kernel, or a function `model(tags, weights, values,
        queries)` of NumPy arrays with shapes (n, d), (n,), (n,) and (m, d), which returns an
        array or a tensor of shape (m,) or (m, c).
    mesh: gives the domain. The audit cuts that into cells of its own.
    inputs: a function of (n, d) points, a list of them, or None for three smooth scalar ones.
        `values` has the shape that they return, (n,) or (n, c).
    at: (m, d) query points, or a `Mesh` to spread them over; by default `mesh`.
    max_cells: the most tags that the model is given in one call. By default 32,768, or as few as
        2,048 for an operator whose MLP kernels would take minutes.
    tolerance: the coarsest resolution at which the verdict may be "invariant". Any gap that can
        be seen counts against the model, even one under this.
    seed: for the densities, the built-in inputs and the query points.
    progress: is called with the name of each stage as it starts.
    executor: a `dask.distributed.Client`, whose workers then run the families of each level.
    """
    require_mesh(mesh)
    operator = operator_in(model)
    if max_cells is None:
        room = affordable_tags(operator, mesh) if operator else DEFAULT_CELLS
        max_cells = int(np.clip(room, _FEWEST_DEFAULT_CELLS, DEFAULT_CELLS))
    max_cells, seed = as_count(max_cells, "max_cells", FEWEST_CELLS), as_count(seed, "seed")
    tolerance, announce = as_positive(tolerance, "tolerance"), progress or (lambda _: None)
    require_memory(
        _BYTES_PER_CELL * max_cells, f"an audit of {max_cells:,} cells", "lower max_cells"
    )
    queries = _queries(mesh if at is None else at, seed)
    subject = _subject(operator or model, mesh, inputs, queries, seed)
    announce("cutting the domain into cells")
    families = families_of(mesh, max_cells, seed)
    growth = 2 ** halvings_per_level(mesh.dim)
    outputs, notes = _run_levels(subject, families, growth, announce, executor)

    cells = np.max([[len(part.tags) for part in parts] for parts in families.values()], axis=0)
    finite = np.isfinite(outputs).reshape(len(outputs), -1).all(axis=1)
    first = int(np.flatnonzero(~finite).max(initial=-1)) + 1
    if first:
        notes.append(f"The output is NaN or infinite on {cells[first - 1]:,} cells.")
    sizes, gaps = np.full(outputs.shape[:2], np.nan), np.full(len(outputs), np.nan)
    changes, orders = sizes[1:].copy(), sizes[0].copy()
    if len(outputs) - first < FEWEST_LEVELS:
        hint = "An empty neighbourhood gives 0/0: return 0 there, or raise" if first else "Raise"
        cause = f"Fewer than {FEWEST_LEVELS} of the finest levels are usable. {hint} max_cells."
        finding = Finding("inconclusive", cause)
    else:
        evidence = Evidence(outputs[first:])
        sizes[first:], changes[first:] = evidence.sizes, evidence.changes
        gaps[first:] = evidence.gaps
        logarithms = np.log(np.where(changes[-2:] > 0, changes[-2:], np.nan))
        orders = (logarithms[0] - logarithms[1]) * mesh.dim / np.log(growth)
        habits = _habits(subject, families["uniform"][len(outputs) - 2], outputs[-2, 0])
        finding = judge(evidence, habits, growth, mesh.dim, tolerance)
    return Audit(
        **finding._asdict(),
        families=tuple(families),
        cells=frozen(cells[: len(outputs)]),
        sizes=frozen(sizes),
        changes=frozen(changes),
        orders=frozen(orders),
        gaps=frozen(gaps),
        notes=tuple(notes),
    )


def assert_invariant(model: Any, mesh: Mesh, inputs: Inputs | None = None, **options: Any) -> Audit:
    """Return `audit(...)`, or raise AssertionError with its table unless that is "invariant"."""
    __tracebackhide__ = True  # pytest then points at the caller
    result = audit(model, mesh, inputs, **options)
    if not result:
        raise AssertionError(f"the audit's verdict is {result.verdict!r}\n{result}")
    return result


def _queries(at: ArrayLike | Mesh, seed: int) -> Array:
    if isinstance(at, Mesh):
        return grains(at, _QUERIES, np.random.default_rng([seed, 2])).tags
    points = as_points(at, "the query points `at`")
    if not len(points):
        raise ValueError("an audit needs at least one query point, but `at` is empty")
    return frozen(points)


def _subject(model: Any, mesh: Mesh, inputs: Inputs | None, queries: Array, seed: int) -> Subject:
    operator = model if isinstance(model, NeuralOperator) else None
    if inputs is None and operator is None:
        inputs = [functools.partial(_scalar, each) for each in smooth_inputs(mesh, seed=seed)]
    elif inputs is None and operator is not None:
        channels = input_channels(operator, mesh.points.shape[1], queries.shape[1])
        inputs = smooth_inputs(mesh, channels=channels, seed=seed)
    if not (functions := functions_in(inputs)):
        raise TypeError(
            "inputs must be a function of points, a list of them, or None: "
            "the audit samples them at its own tags"
        )
    if operator is None:
        return FunctionSubject(model, functions, queries)
    return OperatorSubject(operator, functions, queries)


def _scalar(function: Function, points: Array) -> Array:
    return function(points)[:, 0]


def _run_levels(
    subject: Subject,
    families: Families,
    growth: int,
    announce: Callable[[str], object],
    executor: Any,
) -> tuple[Array, list[str]]:
    """Return (levels, families, inputs, queries, channels) outputs, as far as memory allows."""
    outputs: list[list[Array]] = []
    peaks: list[int] = []
    for parts in zip(*families.values(), strict=True):
        cells = len(parts[0].tags)
        if len(peaks) > 1:
            # A model with hidden layers may well hold all pairs of tags.
            need = peaks[-1] * min(peaks[-1] / max(peaks[-2], 1), growth**2)
            if need > available_bytes() / 2:
                note = f"Stopped before {cells:,} cells, where the model needs {need / 1e9:.1f} GB."
                return np.array(outputs), [note]
        announce(f"{cells:,} cells")
        runs = map_tasks(executor, _run, subject, parts)
        outputs.append([output for output, _ in runs])
        peaks.append(max(peak for _, peak in runs))
    return np.array(outputs), []


def _run(subject: Subject, part: Partition) -> tuple[Array, int]:
    return subject(part), subject.peak_bytes


def _habits(subject: Subject, part: Partition, output: Array) -> Habits:
    if isinstance(subject, OperatorSubject):
        return Habits(random=False, reads_weights=True)
    noise = ROUNDING * float(np.abs(output).max())
    uneven = Partition(part.tags, part.weights * (1 + np.arange(len(part.tags)) % 2))
    return Habits(*(not np.allclose(subject(each), output, 0, noise) for each in (part, uneven)))
