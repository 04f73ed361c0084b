"""A stand-in for the continuum operator: Gauss rules, improved until they are good enough."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ..partitions import partition
from ..runtime.arrays import Array
from .levels import Levels


@dataclass(frozen=True)
class Reference:
    """Values at the query points, their estimated error, and where they came from."""

    values: Array
    error: float
    description: str


def least_tags(levels: Levels, degree: int) -> float:
    """Return a bound on the tags of the first reference, which no budget can rule out."""
    per_axis = (degree + 4) // 2 + 1
    return levels.cells(levels.first_on_final_domain) * per_axis ** levels[0].dim


def improving_rules(levels: Levels, degree: int, budget: float) -> Iterator[tuple[int, int]]:
    """Yield the level and degree of ever better rules: two, and more within `budget` tags.

    Smooth data gain most from a higher degree, which is cheap on the coarsest mesh, so that comes
    first. Rough data gain only from refinement, which comes next.
    """
    first, top = levels.first_on_final_domain, degree + 6
    yield from [(first, degree + 2), (first, degree + 4)]
    if len(partition(levels[first], degree=degree + 4).tags) > budget:
        return
    yield first, top
    tags_per_cell = len(partition(levels[first], degree=top).tags) / levels.cells(first)
    for level in itertools.count(first + 1):
        if tags_per_cell * levels.cells(level) > budget:
            return
        yield level, top
