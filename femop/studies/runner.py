"""Evaluates one operator on the rules of a study, in this process or on a cluster."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..mesh import Mesh
from ..neural import Function, NeuralOperator, cell_averages, sample_functions
from ..partitions import Partition, partition
from ..runtime.arrays import Array
from ..runtime.cluster import cluster_threads, map_tasks
from ..runtime.memory import available_bytes
from .levels import Levels
from .probes import Gauge

# Inputs share the kernel's values up to this many hidden channels in all; more would gain little.
_CHANNELS_PER_TASK = 128


class Job(NamedTuple):
    """One level, under the study's own rule or a reference's Gauss rule of some degree."""

    level: int
    tol: float
    reference_degree: int | None = None


class Run(NamedTuple):
    """What the gauge reads from the outputs of one job."""

    values: Array
    tags: int
    tol: float
    seconds: float


@dataclass(frozen=True)
class Setup:
    """Everything that a study keeps fixed. It is all that a worker needs."""

    operator: NeuralOperator
    inputs: Sequence[Function]
    levels: Levels
    gauge: Gauge
    partition_of: Callable[[Mesh], Partition]
    sampling: str
    reconstruction: Any
    dtype: Any


class _Task(NamedTuple):
    job: Job
    inputs: slice
    bytes_per_tag: float


class Runner:
    """Runs jobs, each once."""

    def __init__(
        self,
        setup: Setup,
        channels: int,
        bytes_per_tag: float,
        executor: Any,
        announce: Callable[[str], object],
    ) -> None:
        self._setup, self._bytes_per_tag = setup, bytes_per_tag
        self._executor, self._announce = executor, announce
        self._inputs_per_task = max(1, _CHANNELS_PER_TASK // channels)
        self._workers = 1 if executor is None else cluster_threads(executor)
        self._done: dict[Job, Run] = {}

    def runs(self, jobs: Sequence[Job], likely: Sequence[Job] = ()) -> list[Run]:
        """Return the run of each job. A cluster takes the `likely` next ones along."""
        missing = [job for job in jobs if job not in self._done]
        if self._executor is None:
            for job in missing:
                self._announce(self._name(job))
                self._do([job])
        elif missing:
            together = missing + [job for job in likely if job not in self._done]
            self._announce(f"{len(together)} rules on {self._workers} workers")
            self._do(sorted(together, key=lambda job: -job.level))  # the longest first
        return [self._done[job] for job in jobs]

    def _name(self, job: Job) -> str:
        if job.reference_degree is None:
            return f"level {job.level} of 0-{self._setup.levels.count - 1}"
        return f"reference of degree {job.reference_degree} on level {job.level}"

    def _do(self, jobs: Sequence[Job]) -> None:
        self._setup.levels[max(job.level for job in jobs)]  # refined once, here
        tasks = [_Task(job, some, self._bytes_per_tag) for job in jobs for some in self._split(job)]
        pieces = zip(tasks, map_tasks(self._executor, _run, self._setup, tasks), strict=True)
        for job, group in itertools.groupby(pieces, lambda pair: pair[0].job):
            values, tags, _, seconds = zip(*(run for _, run in group), strict=True)
            self._done[job] = Run(np.concatenate(values), tags[0], job.tol, sum(seconds))

    def _split(self, job: Job) -> list[slice]:
        """Group the inputs. Approximate sums depend on their group, so a cluster keeps those."""
        count, size = len(self._setup.inputs), self._inputs_per_task
        if not job.tol:
            size = min(size, -(-count // self._workers))
        return [slice(start, start + size) for start in range(0, count, size)]


def _run(setup: Setup, task: _Task) -> Run:
    """Evaluate some inputs, taking as many in one pass as memory easily holds."""
    started, (level, tol, degree) = time.perf_counter(), task.job
    mesh, inputs = setup.levels[level], setup.inputs[task.inputs]
    part = setup.partition_of(mesh) if degree is None else partition(mesh, degree=degree)
    sampling, dtype = (setup.sampling, setup.dtype) if degree is None else ("raw", np.float64)

    def one_pass(functions: Sequence[Function]) -> Array:
        if sampling == "raw":
            return setup.gauge.read(setup.operator(functions, part, tol, dtype))
        if sampling == "finite":
            samples = sample_functions(functions, part.tags)
        else:
            samples = cell_averages(functions, mesh)
        field = setup.operator(samples, part, tol, dtype, reconstruction=setup.reconstruction)
        return setup.gauge.read(field)

    step = max(1, int(available_bytes() / 2 / (len(part.tags) * task.bytes_per_tag)))
    passes = [one_pass(inputs[start : start + step]) for start in range(0, len(inputs), step)]
    return Run(np.concatenate(passes), len(part.tags), tol, time.perf_counter() - started)
