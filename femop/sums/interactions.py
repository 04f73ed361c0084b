"""Lists of which targets meet which sources, as ranges of consecutive points."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array

MOST_ROWS = 256
TASK_SECONDS = 0.03


def lengths(ranges: Array) -> Array:
    return ranges[:, 1] - ranges[:, 0]


def enumerated(counts: Array) -> tuple[Array, Array]:
    """Return every (i, k) with k below counts[i], in order."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def members(ranges: Array) -> Array:
    """Return the indices in the ranges, one range after another."""
    owners, ranks = enumerated(lengths(ranges))
    return ranges[owners, 0] + ranks


def cut(ranges: Array, longest: int) -> tuple[Array, Array]:
    """Cut ranges into pieces of at most `longest`; return the pieces and each one's range."""
    if not len(ranges) or lengths(ranges).max() <= longest:
        return ranges, np.arange(len(ranges))
    owners, ranks = enumerated(-(-lengths(ranges) // longest))
    starts = ranges[owners, 0] + ranks * longest
    return np.column_stack([starts, np.minimum(starts + longest, ranges[owners, 1])]), owners


def tasks(seconds: Array, count: int = 64) -> list[slice]:
    """Group consecutive jobs into about `count` tasks, or more if Ctrl-C needs them shorter.

    The grouping ignores the number of threads, and so results do too.
    """
    ends = np.cumsum(seconds)
    if not len(ends) or ends[-1] < 6e-4:
        return [slice(0, len(ends))] if len(ends) else []
    share = min(max(ends[-1] / count, 2e-4), TASK_SECONDS)
    edges = [0, *(np.flatnonzero(np.diff((ends - seconds) // share)) + 1).tolist(), len(ends)]
    return list(map(slice, edges, edges[1:]))


@dataclass(frozen=True, eq=False)
class Interactions:
    """The targets `groups[g]` meet the sources `ranges[offsets[g] : offsets[g + 1]]`.

    If `mirrored`, targets and sources are the same points and the kernel is symmetric: a group
    then lists no source before its start, and also acts as a source on those past its end.
    """

    groups: Array
    offsets: Array
    ranges: Array
    mirrored: bool = False

    @classmethod
    def between(
        cls, targets: Array, sources: Array, seconds_per_pair: float, mirrored: bool = False
    ) -> "Interactions":
        """Group pairs of ranges, each (count, 2). If `mirrored`, give both orders of every pair."""
        if mirrored:
            kept = sources[:, 1] > targets[:, 0]
            targets, sources = targets[kept], sources[kept]
        targets, owners = cut(targets, MOST_ROWS)
        sources = sources[owners]
        if mirrored:
            sources[:, 0] = np.maximum(sources[:, 0], targets[:, 0])
        most_sources = int(np.clip(TASK_SECONDS / (MOST_ROWS * seconds_per_pair), 64, 1 << 15))
        sources, owners = cut(sources, most_sources)
        keys = (targets[:, 0] * (MOST_ROWS + 1) + lengths(targets))[owners]
        order = np.argsort(keys, kind="stable")
        order = order[lengths(sources)[order] > 0]
        keys, sources = keys[order], sources[order]
        firsts = np.diff(keys, prepend=-1) > 0
        before = np.cumsum(lengths(sources)) - lengths(sources)
        before -= np.maximum.accumulate(np.where(firsts, before, 0))
        starts = np.flatnonzero(firsts | (np.diff(before // most_sources, prepend=0) > 0))
        return cls(targets[owners[order[starts]]], np.append(starts, len(keys)), sources, mirrored)

    @functools.cached_property
    def heights(self) -> Array:
        """The number of targets in each group."""
        return lengths(self.groups)

    @functools.cached_property
    def widths(self) -> Array:
        """The number of sources that each group meets."""
        first, last = self.offsets[[0, -1]]
        ends = np.append(0, np.cumsum(lengths(self.ranges[first:last])))
        return np.diff(ends[self.offsets - first])

    @functools.cached_property
    def height(self) -> int:
        return int(self.heights.sum())

    @functools.cached_property
    def width(self) -> int:
        return int(self.widths.sum())

    @functools.cached_property
    def pairs(self) -> int:
        return int(self.heights @ self.widths)

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        """Yield each group's targets and the indices of its sources."""
        for (start, stop), a, b in zip(self.groups, self.offsets, self.offsets[1:], strict=False):
            yield slice(start, stop), members(self.ranges[a:b])

    def __getitem__(self, task: slice) -> "Interactions":
        if task.stop - task.start == len(self.groups):
            return self
        offsets = self.offsets[task.start : task.stop + 1]
        return Interactions(self.groups[task], offsets, self.ranges, self.mirrored)

    @property
    def targets(self) -> Array:
        """The range of targets that each range of sources meets."""
        return np.repeat(self.groups, np.diff(self.offsets), axis=0)

    def bounded(self, seconds_per_pair: float) -> "Interactions":
        """Return these lists with no group too large for one task."""
        largest = (self.heights * self.widths).max(initial=0) * seconds_per_pair
        if self.heights.max(initial=0) <= MOST_ROWS and largest <= TASK_SECONDS:
            return self
        return Interactions.between(self.targets, self.ranges, seconds_per_pair, self.mirrored)


@functools.lru_cache(maxsize=32)
def all_pairs(m: int, n: int, seconds_per_pair: float, mirrored: bool) -> Interactions:
    return Interactions.between(np.array([[0, m]]), np.array([[0, n]]), seconds_per_pair, mirrored)
