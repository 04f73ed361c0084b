"""The error of an iteration that fails."""


class ConvergenceError(RuntimeError):
    """An iteration did not reach its tolerance, or the equation has no unique solution."""
