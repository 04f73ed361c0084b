"""The error ledger: what is measured, what is bounded and what is unknown about a model."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..mesh import Mesh, require_mesh
from ..neural import Function, Inputs, NeuralOperator, Reconstructor, as_operator, sample_functions
from ..partitions import Partition, partition
from ..runtime.arrays import Array, frozen
from ..studies import Study, refinement_study
from ..studies.probes import gauge_for
from .construction import Truth, as_inputs

_TOL = 1e-10  # far below any term, and it lets a large mesh use the fast sums
_INPUTS_PER_PASS = 8


class Entry(NamedTuple):
    """A `status` of "measured", "bounded" (from above) or "unknown", and its value or None."""

    status: str
    value: float | None = None

    def __str__(self) -> str:
        sign = "≤ " if self.status == "bounded" else ""
        return self.status if self.value is None else f"{self.status} {sign}{self.value:.2e}"


class Term(NamedTuple):
    """One line of the ledger: the largest error over the inputs, and the mean of its square."""

    worst: Entry
    mean_square: Entry
    meaning: str


class Inequality(NamedTuple):
    """‖Ĝ(a) − G†(a)‖ ≤ ‖Ĝ(a) − G(a)‖ + ‖G(a) − G†(a)‖, as three norms for each input."""

    actual: Array
    discretization: Array
    model: Array

    @property
    def holds(self) -> bool:
        """Whether it holds for every input, up to rounding."""
        return bool((self.actual <= (self.discretization + self.model) * (1 + 1e-12)).all())


@dataclass(frozen=True, eq=False)
class Ledger:
    """Five sources of error. They overlap, and some are squared, so there is no total."""

    encoding: Term
    representation: Term
    estimation: Term
    optimization: Term
    discretization: Term
    inequality: Inequality
    limit_error: float
    """The estimated error of the stand-in for G, the model's continuum limit."""

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [("term", "worst case", "mean square", "what it is")]
        rows += [(name, *map(str, t)) for name, t in vars(self).items() if isinstance(t, Term)]
        table = [f"{name:16}{worst:20}{mean:20}{meaning}" for name, worst, mean, meaning in rows]
        actual, mesh, model = (each[self.inequality.actual.argmax()] for each in self.inequality)
        verdict = "It holds for every input." if self.inequality.holds else "It FAILS."
        closing = [
            "The terms overlap and must not be added. For one input, only this may be:",
            f"‖Ĝ − G†‖ ≤ ‖Ĝ − G‖ + ‖G − G†‖, at worst {actual:.2e} ≤ {mesh:.2e} + {model:.2e}.",
            f"{verdict} G itself is known to about {self.limit_error:.1e}.",
        ]
        return "\n".join(table + closing)


def ledger(
    G: Any,
    truth: Truth,
    inputs: Inputs,
    mesh: Mesh,
    *,
    training: Inputs | None = None,
    rivals: Sequence[Any] | None = None,
    tags: str = "centroid",
    degree: int | None = None,
    reconstruction: Reconstructor = None,
    norm: str = "l2",
    at: ArrayLike | Mesh | Partition | None = None,
    seed: int = 0,
) -> Ledger:
    """Account for the error of `G`, given only samples on `mesh`, against a true operator.

    truth: `truth(a, points)` gives the true output, of shape (m,) or (m, c).
    inputs: the test functions. Worst cases and means are over these, and say nothing of others.
    training: the functions that `G` was fitted to.
    rivals: the other models of a finite class. This declares that `G` and they are the whole
        class, and `inputs` the whole distribution, each equally likely.
    tags, degree, reconstruction, norm, at, seed: as in `refinement_study`, without Sobolev norms.
    """
    require_mesh(mesh)
    if not callable(truth):
        raise TypeError("truth must be a function truth(a, points)")
    models = [as_operator(model) for model in (G, *(rivals or ()))]
    tests = as_inputs(inputs)
    seen = None if training is None else as_inputs(training, "training")
    part, gauge = partition(mesh, tags, degree=degree, seed=seed), gauge_for(at, mesh, norm, seed)
    if gauge.norm.sobolev:
        raise ValueError("a ledger measures values only: use a norm such as l2 or sup")

    def true_values(functions: Sequence[Function]) -> Array:
        solutions = [functools.partial(truth, a) for a in functions]
        return sample_functions(solutions, gauge.points, "the true output")

    def realized(model: NeuralOperator, functions: Sequence[Function]) -> Array:
        samples = (sample_functions(some, part.tags) for some in _groups(functions))
        fields = (model(each, part, _TOL, reconstruction=reconstruction) for each in samples)
        return np.concatenate([field(gauge.points) for field in fields])

    def distances(outputs: Array, true: Array) -> Array:
        if outputs.shape != true.shape:
            raise ValueError(
                f"the truth gives {true.shape[2]} channels for {len(true)} inputs, "
                f"and the model {outputs.shape[2]} for {len(outputs)}"
            )
        return frozen(gauge.each(outputs - true))

    def risks(functions: Sequence[Function], true: Array) -> Array:
        return np.array([np.mean(distances(realized(m, functions), true) ** 2) for m in models])

    def study(model: NeuralOperator) -> Study:
        options: dict[str, Any] = {"degree": degree, "norm": norm, "seed": seed}
        return refinement_study(model, tests, mesh, 2, tags, at=at, **options)

    true, output = true_values(tests), realized(models[0], tests)
    actual = distances(output, true)
    studies = [study(model) for model in models]
    misses = np.array([distances(each.reference_values, true) for each in studies])
    mesh_errors = distances(output, studies[0].reference_values)
    unsampled = np.concatenate(
        [models[0](some, part, _TOL)(gauge.points) for some in _groups(tests)]
    )

    finite = rivals is not None
    status = "measured" if finite else "bounded"
    representation = Term(
        Entry(status, float(misses.max(axis=1).min())),
        Entry(status, float(np.mean(misses**2, axis=1).min())),
        "the best limit of the class against G†",
    )
    on_tests = risks(tests, true) if finite and seen else np.mean(actual**2, keepdims=True)
    on_training = None if seen is None else risks(seen, true_values(seen))
    return Ledger(
        _measured(distances(output, unsampled), "what Ĝ changes when it gets only samples"),
        representation,
        *_learning(on_tests, on_training, finite),
        _measured(mesh_errors, "Ĝ on samples against its limit G"),
        Inequality(actual, mesh_errors, frozen(misses[0])),
        studies[0].reference_error,
    )


def _groups(functions: Sequence[Function]) -> list[Sequence[Function]]:
    starts = range(0, len(functions), _INPUTS_PER_PASS)
    return [functions[start : start + _INPUTS_PER_PASS] for start in starts]


def _measured(errors: Array, meaning: str) -> Term:
    worst, mean_square = float(errors.max()), float(np.mean(errors**2))
    return Term(Entry("measured", worst), Entry("measured", mean_square), meaning)


def _learning(risks: Array, training_risks: Array | None, finite: bool) -> tuple[Term, Term]:
    """Return the estimation and optimization terms. Risks are means, so no worst case follows."""
    unknown = Entry("unknown")
    if training_risks is None:
        return (Term(unknown, unknown, "needs the training inputs"),) * 2
    gap, own = float(np.abs(risks - training_risks).max()), float(training_risks[0])
    if finite:
        shortfall = own - float(training_risks.min())
        return (
            Term(unknown, Entry("bounded", 2 * gap), "2Δ, with Δ the class's largest |R − R̂|"),
            Term(unknown, Entry("measured", shortfall), "τ, the training risk above the best"),
        )
    return (
        Term(unknown, unknown, f"test and training risks differ by {gap:.1e}"),
        Term(unknown, Entry("bounded", own), "τ is at most the training risk"),
    )
