"""Richardson extrapolation of a study's outputs to h = 0."""

from collections.abc import Sequence

import numpy as np

from ..runtime.arrays import Array
from .probes import Gauge

_ORDERS = np.linspace(0.2, 16, 1581)


def extrapolated(h: Array, outputs: Sequence[Array], gauge: Gauge, order: float) -> Array | None:
    """Return the limit of outputs whose error is a power of h, or None if no power fits.

    With three levels their own differences give the power, so the reference plays no part.
    """
    step = outputs[-1] - outputs[-2]
    if len(h) > 2 and gauge(step):
        coarse, middle = (h[-3] / h[-1]) ** _ORDERS, (h[-2] / h[-1]) ** _ORDERS
        shrinkage = gauge(outputs[-2] - outputs[-3]) / gauge(step)
        order = np.interp(shrinkage, (coarse - middle) / (middle - 1), _ORDERS, left=np.nan)
    if not order >= _ORDERS[0]:
        return None
    return outputs[-1] + step / float((h[-2] / h[-1]) ** order - 1)
