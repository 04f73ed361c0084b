"""Error control: evaluation to a requested error, and the a-priori bound."""

from .adaptive import evaluate_to_tolerance
from .bound import ErrorBound, error_bound
from .constants import BoundError
from .outcome import EstimatedField, ToleranceError

__all__ = [
    "BoundError",
    "ErrorBound",
    "EstimatedField",
    "ToleranceError",
    "error_bound",
    "evaluate_to_tolerance",
]
