"""Common kernels, in r = |x - y|. Each is a plain function, traced and compiled like a user's."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import as_count, as_numbers, as_positive
from .errors import KernelError
from .kernel import Kernel

CATALOGUE: dict[str, Callable[..., "NamedKernel"]] = {}


class NamedKernel(Kernel):
    """A kernel of the catalogue, which `CATALOGUE[name](**parameters)` builds again."""

    name: str
    parameters: dict[str, Any]

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self.parameters.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(CATALOGUE[self.name], **self.parameters), ()


def _named(
    name: str, function: Callable[..., Any], reach: float | None = None, /, **parameters: Any
) -> NamedKernel:
    function.__name__ = name
    kernel = NamedKernel(function, reach)
    kernel.name, kernel.parameters = name, parameters
    return kernel


def _listed(constructor: Callable[..., NamedKernel]) -> Callable[..., NamedKernel]:
    CATALOGUE[constructor.__name__] = constructor
    return constructor


def _offset(x: Any, y: Any) -> Any:
    if len(x) != len(y):  # NumPy would broadcast a single coordinate
        raise ValueError("a distance needs points of one dimension")
    return x - y


def _square(x: Any, y: Any) -> Any:
    return np.sum(_offset(x, y) ** 2)


def _distance(x: Any, y: Any) -> Any:
    return np.sqrt(_square(x, y))


def _space(dim: int | None) -> int | None:
    if dim not in (None, 2, 3):
        raise ValueError(f"dim must be 2 or 3, not {dim!r}")
    return dim


def _is_planar(name: str, dim: int | None, x: Any) -> bool:
    if (dim or len(x)) not in (2, 3):
        raise KernelError(f"{name} on points of dimension {len(x)} needs dim=2 or dim=3")
    return (dim or len(x)) == 2


@_listed
def gaussian(length: ArrayLike = 1.0) -> NamedKernel:
    """exp(-r² / (2 length²)).

    With one length per axis, each difference is divided by its own. With a (d, d) matrix L it is
    exp(-|L⁻¹(x - y)|² / 2), whose covariance is L Lᵀ.
    """
    lengths = as_numbers(length, "length")
    if lengths.ndim == 0:
        rate = -0.5 / as_positive(length, "length") ** 2
        return _named(
            "gaussian",
            lambda x, y: np.exp(rate * _square(x, y)),
            length=float(lengths),
        )
    if lengths.ndim == 1:
        whitening = np.diag([1 / as_positive(each, "length") for each in lengths])
    elif lengths.shape == (np.linalg.matrix_rank(lengths),) * 2:
        whitening = np.linalg.inv(lengths)
    else:
        raise ValueError("a matrix of lengths must be square and invertible")
    return _named(
        "gaussian",
        lambda x, y: np.exp(-0.5 * np.sum((whitening @ _offset(x, y)) ** 2)),
        length=lengths.tolist(),
    )


@_listed
def exponential(length: float = 1.0) -> NamedKernel:
    """exp(-r / length)."""
    length = as_positive(length, "length")
    return _named("exponential", lambda x, y: np.exp(-_distance(x, y) / length), length=length)


@_listed
def matern(length: float = 1.0, order: float = 1.5) -> NamedKernel:
    """2^(1-ν) / Γ(ν) · s^ν · K_ν(s), with ν = order and s = √(2ν) · r / length; 1 at r = 0.

    Orders ½, 3/2, 5/2, ... are a polynomial times exp(-s), and much the fastest.
    """
    length, order = as_positive(length, "length"), as_positive(order, "order")
    steps = math.ceil(order) - 1
    lowest = order - steps

    def function(x: Any, y: Any) -> Any:
        s = math.sqrt(2 * order) / length * _distance(x, y)
        # The recurrence of K_ν, which unlike Γ(ν) and K_ν themselves cannot overflow.
        if lowest == 0.5:
            current, following, decay = 1.0, 1 + s, np.exp(-s)
        else:
            current, following, decay = _bessel_matern(lowest, s), _bessel_matern(lowest + 1, s), 1
        if steps > 30:  # decay first, before a long polynomial overflows
            current, following, decay = current * decay, following * decay, 1
        for nu in lowest + 1 + np.arange(steps):
            current, following = following, following + s * s / (4 * nu * (nu - 1)) * current
        return current * decay

    return _named("matern", function, length=length, order=order)


def _bessel_matern(order: float, s: Any) -> Any:
    from scipy.special import kv

    return np.where(s < 1e-100, 1.0, 2 ** (1 - order) / math.gamma(order) * s**order * kv(order, s))


@_listed
def wendland(radius: float = 1.0, smoothness: int = 2) -> NamedKernel:
    """Wendland's kernels of class C⁰, C², C⁴ or C⁶, positive definite in up to three dimensions.

    With t = r / radius, and zero beyond t = 1, they are (1-t)², (1-t)⁴(4t+1),
    (1-t)⁶(35t²+18t+3)/3 and (1-t)⁸(32t³+25t²+8t+1).
    """
    radius = as_positive(radius, "radius")
    factors = {0: [1.0], 2: [4.0, 1.0], 4: [35 / 3, 6.0, 1.0], 6: [32.0, 25.0, 8.0, 1.0]}
    if as_count(smoothness, "smoothness") not in factors:
        raise ValueError(f"smoothness must be 0, 2, 4 or 6, not {smoothness}")

    def function(x: Any, y: Any) -> Any:
        t = _distance(x, y) / radius
        polynomial = functools.reduce(lambda total, c: total * t + c, factors[smoothness])
        return (1 - t) ** (smoothness + 2) * polynomial

    return _named("wendland", function, radius, radius=radius, smoothness=int(smoothness))


@_listed
def laplace(dim: int | None = None) -> NamedKernel:
    """The Green's function of -Δ: -log(r) / 2π in 2D and 1 / (4πr) in 3D.

    `dim` defaults to the dimension of the points, here and in `yukawa` and `helmholtz`.
    """

    def function(x: Any, y: Any) -> Any:
        if _is_planar("laplace", dim, x):
            return np.log(_square(x, y)) / (-4 * np.pi)
        return 1 / _distance(x, y) / (4 * np.pi)

    return _named("laplace", function, dim=_space(dim))


@_listed
def yukawa(length: float = 1.0, dim: int | None = None) -> NamedKernel:
    """The Green's function of -Δ + 1/length²: K₀(r/length) / 2π, or exp(-r/length) / (4πr)."""
    length = as_positive(length, "length")

    def function(x: Any, y: Any) -> Any:
        r = _distance(x, y)
        if _is_planar("yukawa", dim, x):
            from scipy.special import k0

            return k0(r / length) / (2 * np.pi)
        return np.exp(-r / length) / r / (4 * np.pi)

    return _named("yukawa", function, length=length, dim=_space(dim))


@_listed
def helmholtz(wavenumber: float = 1.0, dim: int | None = None) -> NamedKernel:
    """The outgoing Green's function of -Δ - k²: i·H₀⁽¹⁾(kr) / 4, or exp(ikr) / (4πr)."""
    wavenumber = as_positive(wavenumber, "wavenumber")

    def function(x: Any, y: Any) -> Any:
        r = _distance(x, y)
        if _is_planar("helmholtz", dim, x):
            from scipy.special import j0, y0

            return 0.25j * j0(wavenumber * r) - 0.25 * y0(wavenumber * r)
        return np.exp(1j * wavenumber * r) / r / (4 * np.pi)

    return _named("helmholtz", function, wavenumber=wavenumber, dim=_space(dim))


@_listed
def power_law(exponent: float = 1.0) -> NamedKernel:
    """r^(-exponent)."""
    exponent = float(as_numbers(exponent, "exponent"))

    def function(x: Any, y: Any) -> Any:
        if exponent % 2 == 1:
            return _distance(x, y) ** -exponent
        return _square(x, y) ** (-exponent / 2)

    return _named("power_law", function, exponent=exponent)
