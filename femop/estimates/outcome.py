"""What an evaluation to a requested error returns or raises."""

from typing import NamedTuple

from numpy.typing import ArrayLike

from ..fields import Field
from ..runtime.arrays import Array
from .trials import Trial


class Step(NamedTuple):
    """One rule that was tried, and its estimated error."""

    cells: int
    degree: int
    tags: int
    error: float


class EstimatedField(Field):
    """An operator's output, with an estimate of its distance from the continuum operator's.

    Attributes:
        error: the estimated sup-norm error; channels combine in the Euclidean norm.
        partition: the Gauss rule that was reached, with its `mesh` and `degree`.
        tol: the relative error allowed in each sum.
        history: the `cells`, `degree`, `tags` and `error` of each step.
    """

    def __init__(self, trial: Trial, history: list[Step], batched: bool) -> None:
        self._field, self._batched = trial.field, batched
        self.partition, self.tol = trial.part, trial.tol
        self.history, self.error = tuple(history), history[-1].error

    def __call__(self, points: ArrayLike) -> Array:
        """Return the output at (m, d) points: shape (m, c), or (batch, m, c) for a batch."""
        return self._unbatched(self._field(points))

    def gradient(self, points: ArrayLike) -> Array:
        """Return the output's derivatives, which `error` does not cover."""
        return self._unbatched(self._field.gradient(points))

    def __repr__(self) -> str:
        cells, degree, _, error = self.history[-1]
        return f"<EstimatedField: error {error:.1e}, degree {degree} on {cells:,} cells>"

    def _unbatched(self, values: Array) -> Array:
        return values if self._batched else values[0]


class ToleranceError(RuntimeError):
    """The request was not met. `field` is the last output, and `error` its estimated error."""

    def __init__(self, message: str, field: EstimatedField) -> None:
        super().__init__(message, field)
        self.field, self.error = field, field.error

    def __str__(self) -> str:
        return str(self.args[0])
