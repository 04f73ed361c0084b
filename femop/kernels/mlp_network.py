"""The network inside an MLP kernel, at fixed dimensions, and the ball that it acts on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array, as_numbers, as_positive
from ..runtime.memory import require_memory
from .cores import Core, squared_reach
from .errors import KernelError
from .mlp_activations import activated

Linear = tuple[Array, Array]  # an (out, in) weight and an (out,) bias

# Functions of t = r² / radius², written so that rounding cannot make them negative.
MOLLIFIERS: dict[str, Callable[[Array], Array]] = {
    "bump": lambda t: np.exp(1 - 1 / (1 - t * t + 1e-7)),
    "half_cos": lambda t: np.cos(np.pi / 2 * t) ** 2,
    "quadr": lambda t: np.where(t < 0.5, 1 - 2 * t * t, 2 * (1 - t) ** 2),
    "quartic": lambda t: (1 - t * t) ** 2,
    "octic": lambda t: (1 - t * t) ** 2 * (1 - t * t) * (1 + 3 * t * t),
}


class Ball(NamedTuple):
    """Which sources count for a target, and by how much. `cut` ends the ball early."""

    radius: float | None = None
    mollifier: Any = None
    normalize: bool = False
    cut: float = np.inf

    @classmethod
    def of(cls, radius: float | None, mollifier: Any, normalize: bool) -> "Ball":
        named = isinstance(mollifier, str) and mollifier in MOLLIFIERS
        if not (mollifier is None or named or callable(mollifier)):
            raise ValueError(
                f"unknown mollifier {mollifier!r}: give a function of r² / radius², or one of "
                f"{', '.join(MOLLIFIERS)}"
            )
        if mollifier is not None and radius is None:
            raise ValueError("a mollifier needs a radius")
        radius = None if radius is None else as_positive(radius, "radius")
        return cls(radius, mollifier, bool(normalize))

    @property
    def reach(self) -> float:
        """The distance beyond which sources do not count, perhaps infinite."""
        return min(self.radius or np.inf, self.cut)

    def mollified(self, weights: Array, squares: Array) -> Array:
        """Return `weights` times the mollifier, at squared distances within the ball."""
        if self.mollifier is None or self.radius is None:
            return weights
        t = np.minimum(squares / self.radius**2, 1)
        if isinstance(self.mollifier, str):
            return weights * MOLLIFIERS[self.mollifier](t)
        factors = as_numbers(self.mollifier(t), "the mollifier")
        if factors.shape != t.shape or factors.dtype.kind == "c":
            raise KernelError(f"the mollifier must return real numbers of shape {t.shape}")
        return weights * factors


def embedded(points: Array, frequencies: Array, precision: Any) -> Array:
    """Return (sin, cos) of each coordinate times each frequency, as (n, d · frequencies · 2)."""
    angles = points.astype(frequencies.dtype, copy=False)[:, :, None] * frequencies
    if angles.dtype.itemsize > np.dtype(precision).itemsize:
        angles -= 2 * np.pi * np.rint(angles / (2 * np.pi))  # whole turns would cost digits
    angles = angles.astype(precision, copy=False)
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(len(points), -1)


@dataclass(frozen=True, eq=False)
class Network(Core):
    """An MLP whose first layer is split into a term per target and a term per source."""

    first: dict[str, Array]  # the first layer's (width, columns) weights, by input
    bias: Array
    later: tuple[Linear, ...]
    activation: str
    frequencies: Array | None
    form: str
    shape: tuple[int, ...]
    ball: Ball
    unit_weights_only: bool
    is_complex = False

    @property
    def radius(self) -> float | None:  # type: ignore[override]
        return self.ball.reach if self.ball.reach < np.inf else None

    @property
    def linear(self) -> bool:
        """Whether the sum is linear in the values."""
        return self.form != "value" and "v(y)" not in self.first

    def within(self, radius: float) -> "Network":
        return replace(self, ball=self.ball._replace(cut=min(radius, self.ball.cut)))

    def position_term(
        self, side: str, points: Array, origins: dict[str, Array], kind: Any
    ) -> Array:
        """Return the (n, width) share of the first layer that the side "x" or "y" contributes.

        Raw coordinates are taken from `origins`, so that large terms cancel before rounding.
        """
        constant = self.bias * (side == "x")
        weight = self.first.get(side)
        if self.frequencies is None and side == "x":
            constant = constant + sum(self.first[s] @ origins[s] for s in "xy" if s in self.first)
        if weight is None:
            return np.broadcast_to(constant, (len(points), len(constant)))
        if self.frequencies is None:
            features = (points - origins[side]).astype(kind)
        else:
            features = embedded(points, self.frequencies, kind)
        return features @ weight.T.astype(kind) + constant.astype(kind)

    def values(self, x: Array, y: Array) -> Array:
        if not self.linear or self.ball.normalize or self.first.keys() - {"x", "y"}:
            raise KernelError(
                "this MLP kernel depends on more than two points (on values, or on the weights "
                "in its ball), so it can be integrated but not evaluated"
            )
        widest = max(max(weight.shape) for weight, _ in self.later)
        require_memory(
            24.0 * len(x) * len(y) * max(widest, np.prod(self.shape)),
            f"an MLP kernel at {len(x):,} × {len(y):,} pairs",
            "evaluate fewer pairs at a time, or integrate",
        )
        if not (len(x) and len(y)):
            return np.zeros((len(x), len(y), *self.shape))
        origins = {"x": x[0], "y": y[0]}
        block = self.position_term("x", x, origins, float)[:, None]
        block = block + self.position_term("y", y, origins, float)
        for weight, bias in self.later:
            block = activated(self.activation, block) @ weight.T + bias
        if self.radius is not None:
            squares = np.sum((x[:, None] - y) ** 2, axis=2)
            inside = squares <= squared_reach(self.radius)
            block = block * self.ball.mollified(inside, squares)[:, :, None]
        if self.form == "diagonal":
            return block[:, :, None] * np.eye(self.shape[0])
        return block.reshape(len(x), len(y), *self.shape)
