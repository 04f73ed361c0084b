"""Runs one operator on the levels of a study, and on its reference."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..neural import Function, affordable_tags, sample_functions, size_of
from ..partitions import partition
from ..runtime.arrays import Array
from ..runtime.memory import available_bytes, require_memory
from .reference import Reference, improving_rules, least_tags
from .runner import Job, Run, Runner, Setup
from .verdict import stalls

# The peak cost of refining to a cell and keeping it, of a tag in a sum, and the copies of one
# hidden field that a layer holds while it runs.
_BYTES_PER_CELL = 500
_BYTES_PER_TAG = 200
_WORKING_COPIES = 5
_BYTES_PER_AVERAGE = 3000
# A reference is good enough when its error is this share of the finest level's.
_REFERENCE_SHARE = 0.05
# It may use this many times the tags of the finest level, and always a fixed number: more for
# a single sum, which runs only at the query points.
_TAG_FACTOR = 4
_NETWORK_TAGS = 40_000
_SINGLE_SUM_TAGS = 500_000


class Probe(NamedTuple):
    """What a rehearsal tells about the cost and the shapes of a study."""

    tags_per_cell: float
    bytes_per_tag: float  # for one input
    output_shape: tuple[int, int, int]
    sums_at_tags: bool
    width: int  # the most channels that one input has in any field


class Experiment:
    """The runs of one study, and the reference that they are measured against."""

    def __init__(
        self, setup: Setup, degree: int, executor: Any, announce: Callable[[str], object]
    ) -> None:
        self.setup, self.levels, self.gauge = setup, setup.levels, setup.gauge
        self.degree, self.probe = degree, _rehearse(setup)
        self._affordable = affordable_tags(setup.operator, self.levels[0])
        self._runner = Runner(setup, self.probe.width, self.probe.bytes_per_tag, executor, announce)

    def check(self, exact: Array | None) -> None:
        """Raise now for shapes that do not fit and for a study that memory cannot hold."""
        batch, _, channels = self.probe.output_shape
        if exact is not None and exact.shape != self.probe.output_shape:
            raise ValueError(
                f"the reference gives {exact.shape[2]} channels for {len(exact)} inputs, "
                f"and the operator {channels} for {batch}"
            )
        cells = self.levels.cells(self.levels.count - 1)
        tags = cells * self.probe.tags_per_cell
        if exact is None:
            tags = max(tags, least_tags(self.levels, self.degree))
        per_cell = _BYTES_PER_CELL + _BYTES_PER_AVERAGE * (self.setup.sampling == "averages")
        require_memory(
            cells * per_cell + tags * self.probe.bytes_per_tag,
            f"a study of {self.levels.count} levels, up to {cells:.3g} cells,",
            "use fewer levels or a coarser mesh",
        )

    def runs(self, tols: Array, reference_follows: bool) -> list[Run]:
        """Evaluate the operator on every level."""
        jobs = [Job(level, tol) for level, tol in enumerate(tols.tolist())]
        finest = self.levels.cells(self.levels.count - 1) * self.probe.tags_per_cell
        likely = self._reference_jobs(finest, float(tols.min())) if reference_follows else []
        return self._runner.runs(jobs, likely[:3])

    def _reference_jobs(self, finest_tags: float, tol: float) -> list[Job]:
        least = _NETWORK_TAGS if self.probe.sums_at_tags else _SINGLE_SUM_TAGS
        room = available_bytes() / self.probe.bytes_per_tag
        patience = 1.5 * max(self._affordable, finest_tags)
        budget = min(max(_TAG_FACTOR * finest_tags, least), room, patience)
        rules = improving_rules(self.levels, self.degree, budget)
        return [Job(level, tol, degree) for level, degree in rules]

    def reference(self, runs: Sequence[Run], tol: float) -> Reference:
        """Return the first high-order reference that resolves the finest run, or the last.

        Its error is estimated as the distance to the rule before, so it tends to be too large.
        """
        change = self.gauge(runs[-1].values - runs[-2].values)
        for pair in itertools.pairwise(self._reference_jobs(runs[-1].tags, tol)):
            before, values = (run.values for run in self._runner.runs(pair))
            cells = len(self.levels[pair[1].level].volumes)
            description = f"Gauss rule of degree {pair[1].reference_degree} on {cells:,} cells"
            reference = Reference(values, self.gauge(values - before), description)
            errors = self.errors(runs, reference)
            floor = max(self.rounding(runs), tol) * self.gauge(reference.values)
            if errors[-1] <= floor:
                break
            # Two coarse rules can agree by missing the same feature. The runs then stall.
            stalled = stalls(self.h, errors, change)
            if reference.error <= _REFERENCE_SHARE * errors[-1] and not stalled:
                break
        return reference

    def errors(self, runs: Sequence[Run], reference: Reference) -> Array:
        """Return each run's distance from the reference."""
        return np.array([self.gauge(run.values - reference.values) for run in runs])

    @property
    def h(self) -> Array:
        """The largest cell diameter of each level, estimated for those not yet made."""
        return np.array([self.levels.h(level) for level in range(self.levels.count)])

    def rounding(self, runs: Sequence[Run]) -> float:
        """Return the relative error that arithmetic and the rounding of coordinates can cause."""
        mesh, eps = self.levels[0], np.finfo(runs[0].values.dtype).eps
        remoteness = np.abs(mesh.points).max() / size_of(mesh)
        return float(min(200 * eps, 2e-6) + 2 * remoteness * np.finfo(np.float64).eps)

    def scale(self, reference: Reference, error: float) -> float:
        """Return the size of the output, or of its terms if they cancel to no more than `error`."""
        size, operator = self.gauge(reference.values), self.setup.operator
        if size > 10 * error or operator.reconstructs or len(operator.layers) > 1:
            return size
        magnitudes = [functools.partial(_magnitude, function) for function in self.setup.inputs]
        return max(
            size, self.gauge(self.gauge.read(operator(magnitudes, partition(self.levels[0]))))
        )


def _rehearse(setup: Setup) -> Probe:
    """Rehearse the operator on the first level, which checks all its shapes."""
    tags = setup.partition_of(setup.levels[0]).tags
    # Averaged inputs need no value at a tag.
    points = partition(setup.levels[0], "random").tags if setup.sampling == "averages" else tags
    samples = sample_functions(setup.inputs, points)
    *hidden, channels = setup.operator.channels(samples, tags, setup.gauge.points)
    members, width = len(samples) / len(setup.inputs), max(*hidden, channels)
    return Probe(
        tags_per_cell=len(tags) / setup.levels.cells(0),
        bytes_per_tag=_BYTES_PER_TAG + 8 * (sum(hidden) + _WORKING_COPIES * width) * members,
        output_shape=(len(samples), len(setup.gauge.points), channels),
        sums_at_tags=len(hidden) > 1,
        width=round(width * members),
    )


def _magnitude(function: Function, points: Array) -> Array:
    return np.abs(function(points))
