"""The norms of a study, and the cases in which a Sobolev norm cannot converge."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from ..kernels import as_kernel
from ..neural import NeuralOperator
from ..runtime.arrays import Array

_ALIASES = {"sup": "linf", "h1": "w1,2"}


class Norm(NamedTuple):
    """The Lᵖ norm of the values, or of the values and their gradient together."""

    power: float
    sobolev: bool

    @property
    def label(self) -> str:
        """The name as it is printed."""
        power = "∞" if math.isinf(self.power) else f"{self.power:g}"
        if self.sobolev:
            return "H¹" if self.power == 2 else f"W¹,{power}"
        return {"∞": "sup", "1": "L¹", "2": "L²"}.get(power, f"L{power}")


def norm_named(name: Any) -> Norm:
    """Return the norm called "sup", "l2", "h1", or "lP" or "w1,P" for any P of at least 1."""
    text = str(name).lower()
    match = re.fullmatch(r"(l|w1,)(inf|[1-9]\d*(?:\.\d+)?)", _ALIASES.get(text, text))
    if not match:
        raise ValueError(
            "norm must be sup, l2, h1, or lP or w1,P for a power P from 1 to inf, such as l1 or "
            f"w1,4, not {name!r}"
        )
    return Norm(float(match[2]), match[1] != "l")


def passes_input_gradient(operator: NeuralOperator) -> bool:
    """Return whether local terms lead all the way from the input to the output."""
    return not any(layer.integral_only for layer in operator.layers)


def require_continuous_sums(operator: NeuralOperator, point: Array) -> None:
    """Raise if a kernel that is summed at the query points jumps at its radius.

    Each such sum is then a step function, whose gradient leaves out that of the steps.
    """
    dim = len(point)
    rays = np.concatenate([np.eye(dim), -np.eye(dim), np.full((1, dim), dim**-0.5)])
    for t, layer in reversed(list(enumerate(operator.layers))):
        kernel = None if layer.kernel is None else as_kernel(layer.kernel)
        for part in getattr(kernel, "parts", [kernel]):
            if part is not None and part.radius and not part.needs_input:
                shares = np.array([0.25, 0.5, 0.75, 1 - 1e-6])[:, None, None]
                sources = (point + part.radius * shares * rays).reshape(-1, dim)
                sizes = np.abs(part(point[None], sources)).reshape(len(shares), -1).max(axis=1)
                if sizes[-1] > 1e-4 * sizes.max():
                    raise ValueError(
                        f"the kernel of layers[{t}] jumps at its radius, so its sums do not "
                        "converge in a Sobolev norm: use sup or l2, or a kernel that falls to "
                        "zero there, such as wendland"
                    )
        if layer.integral_only:
            return
