"""Runs one operator on the levels of a study, and on its reference."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..mesh import Mesh
from ..neural import Function, NeuralOperator, sample_functions, size_of
from ..partitions import Partition, partition
from ..runtime.arrays import Array
from ..runtime.memory import available_bytes, require_memory
from .levels import Levels
from .probes import Gauge
from .reference import Reference, improving_references, least_tags
from .verdict import stalls

# The peak cost of refining to a cell and keeping it, of a tag in a sum, and the copies of one
# hidden field that a layer holds while it runs.
_BYTES_PER_CELL = 500
_BYTES_PER_TAG = 200
_WORKING_COPIES = 5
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


class Run(NamedTuple):
    """The output at the query points on one level."""

    values: Array
    tags: int
    tol: float
    seconds: float


@dataclass(frozen=True)
class Experiment:
    """Everything that a study keeps fixed."""

    operator: NeuralOperator
    inputs: Sequence[Function]
    levels: Levels
    gauge: Gauge
    partition_of: Callable[[Mesh], Partition]
    finite: bool
    reconstruction: Any
    dtype: Any
    announce: Callable[[str], object]

    @functools.cached_property
    def _probe(self) -> Probe:
        """Rehearse the operator on the first level, which checks all its shapes."""
        tags = self.partition_of(self.levels[0]).tags
        samples = sample_functions(self.inputs, tags)
        *hidden, channels = self.operator.channels(samples, tags, self.gauge.points)
        numbers = sum(hidden) + _WORKING_COPIES * max(*hidden, channels)
        return Probe(
            tags_per_cell=len(tags) / self.levels.cells(0),
            bytes_per_tag=_BYTES_PER_TAG + 8 * numbers * len(samples) / len(self.inputs),
            output_shape=(len(samples), len(self.gauge.points), channels),
            sums_at_tags=len(hidden) > 1,
        )

    def check(self, exact: Array | None, degree: int) -> None:
        """Raise now for shapes that do not fit and for a study that memory cannot hold."""
        batch, _, channels = self._probe.output_shape
        if exact is not None and exact.shape != self._probe.output_shape:
            raise ValueError(
                f"the reference gives {exact.shape[2]} channels for {len(exact)} inputs, "
                f"and the operator {channels} for {batch}"
            )
        cells = self.levels.cells(self.levels.count - 1)
        tags = cells * self._probe.tags_per_cell
        if exact is None:
            tags = max(tags, least_tags(self.levels, degree))
        require_memory(
            cells * _BYTES_PER_CELL + tags * self._probe.bytes_per_tag,
            f"a study of {self.levels.count} levels, up to {cells:.3g} cells,",
            "use fewer levels or a coarser mesh",
        )

    def run(self, level: int, tol: float) -> Run:
        """Evaluate the operator on one level."""
        self.announce(f"level {level} of 0-{self.levels.count - 1}")
        started = time.perf_counter()
        part = self.partition_of(self.levels[level])
        values = self._outputs(part, tol, self.dtype, self.finite)
        return Run(values, len(part.tags), tol, time.perf_counter() - started)

    def _outputs(self, part: Partition, tol: float, dtype: Any, finite: bool) -> Array:
        """Return the outputs of all inputs, taking as many in one pass as memory easily holds."""

        def one_pass(functions: Sequence[Function]) -> Array:
            a = sample_functions(functions, part.tags) if finite else functions
            method = self.reconstruction if finite else None
            return self.operator(a, part, tol, dtype, reconstruction=method)(self.gauge.points)

        size = len(part.tags) * self._probe.bytes_per_tag
        step = max(1, int(available_bytes() / 2 / size))
        starts = range(0, len(self.inputs), step)
        return np.concatenate([one_pass(self.inputs[i : i + step]) for i in starts])

    def reference(self, runs: Sequence[Run], degree: int, tol: float) -> Reference:
        """Return the first high-order reference that resolves the finest run, or the last."""

        def solve(part: Partition) -> Array:
            self.announce(f"reference on {len(part.tags):,} points")
            return self._outputs(part, tol, np.float64, finite=False)

        least = _NETWORK_TAGS if self._probe.sums_at_tags else _SINGLE_SUM_TAGS
        room = available_bytes() / self._probe.bytes_per_tag
        budget = min(max(_TAG_FACTOR * runs[-1].tags, least), room)
        change = self.gauge(runs[-1].values - runs[-2].values)
        for reference in improving_references(solve, self.gauge, self.levels, degree, budget):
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
        size = self.gauge(reference.values)
        if size > 10 * error or self.operator.reconstructs or len(self.operator.layers) > 1:
            return size
        magnitudes = [functools.partial(_magnitude, function) for function in self.inputs]
        field = self.operator(magnitudes, partition(self.levels[0]))
        return max(size, self.gauge(field(self.gauge.points)))


def _magnitude(function: Function, points: Array) -> Array:
    return np.abs(function(points))
