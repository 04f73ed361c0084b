"""Reads orders and a plain conclusion from measured errors."""

from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array

# An error counts as measured when it is this many times the reference's own.
REFERENCE_MARGIN = 3
_SLOWEST_ORDER = 0.2


class Finding(NamedTuple):
    verdict: str
    order: float
    conclusion: str


def step_orders(h: Array, errors: Array) -> Array:
    """Return the order between each two levels; NaN where an error is zero."""
    logarithms = np.log(np.where(errors > 0, errors, np.nan))
    return np.diff(logarithms) / np.diff(np.log(h))


def stalls(h: Array, errors: Array, last_change: float) -> bool:
    """Return whether the output moves too little between the last levels to shed its error."""
    return last_change < ((h[-2] / h[-1]) ** 0.6 - 1) * errors[-1]


def conclude(
    h: Array,
    errors: Array,
    last_change: float,
    rounding: float,
    tolerance: float,
    reference_error: float,
) -> Finding:
    """Judge the errors against the floors set by rounding, the sums and the reference."""
    measured = errors > max(rounding, tolerance, REFERENCE_MARGIN * reference_error)
    leading = int(np.cumprod(measured).sum())
    last = f"{errors[-1]:.2e}"
    if not measured[-1]:
        order = _fitted_order(h[:leading], errors[:leading])
        before = f" Up to level {leading - 1} the order is {order:.2f}." if leading > 1 else ""
        if errors[-1] <= rounding:
            return Finding("rounding", order, f"The error has reached rounding ({last}).{before}")
        if errors[-1] <= tolerance:
            text = f"The error ({last}) has reached the tolerance of the sums: lower tol."
            return Finding("tolerance", order, text + before)
        text = (
            f"Limited by the reference: its own error, about {reference_error:.1e}, "
            f"is not well under the last one measured ({last})."
        )
        return Finding("reference", order, text + before)

    order, steps = _fitted_order(h[measured], errors[measured]), step_orders(h, errors)
    # A slow order that holds is convergence. One that fades is a limit other than the reference.
    holds = steps[-1] >= max(_SLOWEST_ORDER, 0.8 * steps[-2] if len(steps) > 1 else 0)
    if not order >= _SLOWEST_ORDER or (stalls(h, errors, last_change) and not holds):
        trend = "grows to" if errors[-1] > 1.1 * errors[-2] else "stalls near"
        doubt = " Two levels are weak evidence: try more." if len(h) == 2 else ""
        return Finding("no convergence", order, f"No convergence: the error {trend} {last}.{doubt}")
    text = f"Converges with order {order:.2f}, to an error of {last}."
    if len(steps) > 1 and abs(steps[-1] - steps[-2]) > 0.5:
        text += " The order has not settled."
    return Finding("converges", order, text)


def _fitted_order(h: Array, errors: Array) -> float:
    """Return the least-squares slope over the last three levels."""
    if len(h) < 2:
        return np.nan
    return float(np.polyfit(np.log(h[-3:]), np.log(errors[-3:]), 1)[0])
