"""A stand-in for the continuum operator: Gauss rules, improved until they are good enough."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..partitions import Partition, partition
from ..runtime.arrays import Array
from .levels import Levels
from .probes import Gauge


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


def improving_references(
    solve: Callable[[Partition], Array], gauge: Gauge, levels: Levels, degree: int, budget: float
) -> Iterator[Reference]:
    """Yield ever better references, until the next would need more than `budget` tags.

    Smooth data gain most from a higher degree, which is cheap on the coarsest mesh, so that comes
    first. Rough data gain only from refinement, which comes next. Each error is estimated as the
    distance to the rule before, so it tends to be too large.
    """
    first, top = levels.first_on_final_domain, degree + 6
    raised = [(first, degree + 2), (first, degree + 4), (first, top)]
    rules = itertools.chain(raised, ((level, top) for level in itertools.count(first + 1)))
    previous, tags_per_cell = None, 0.0
    for rung, (level, rule_degree) in enumerate(rules):
        if rung > 1 and tags_per_cell * levels.cells(level) > budget:
            return
        part, cells = partition(levels[level], degree=rule_degree), len(levels[level].volumes)
        tags_per_cell = len(part.tags) / cells
        values = solve(part)
        if previous is not None:
            description = f"Gauss rule of degree {rule_degree} on {cells:,} cells"
            yield Reference(values, gauge(values - previous), description)
        previous = values
