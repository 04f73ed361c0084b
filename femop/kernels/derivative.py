"""Derivatives of kernels with respect to the query point x."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from .cores import BlockFunction, Core, TracedFunction
from .errors import KernelError
from .expansion import Expansion, Term, mixed
from .expression import (
    JUMPS,
    ONE,
    TARGET,
    ZERO,
    Evaluator,
    Node,
    apply,
    coordinate,
    in_order,
    unless_zero,
)
from .factored import Factored, plane_waves
from .kernel import Kernel
from .symbols import Symbol, as_symbol
from .tracing import trace


def _special(name: str, *args: Any) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(*args)


def _bessel(name: str, below: float, above: float) -> tuple[None, Callable[..., Any]]:
    return None, lambda _, n, z: below * _special(name, n - 1, z) + above * _special(name, n + 1, z)


# A function's derivative by each argument, from its value f and its arguments.
_SLOPES: dict[str, tuple[Callable[..., Any] | None, ...]] = {
    "sqrt": (lambda f, z: 0.5 / f,),
    "cbrt": (lambda f, z: 1 / (3 * f * f),),
    "power": (lambda f, z, p: p * z ** (p - 1), lambda f, z, p: f * np.log(z)),
    "hypot": (
        lambda f, a, b: np.where(f == 0, 0, a / f),
        lambda f, a, b: np.where(f == 0, 0, b / f),
    ),
    "absolute": (lambda f, z: np.sign(z),),
    "exp": (lambda f, z: f,),
    "exp2": (lambda f, z: np.log(2) * f,),
    "expm1": (lambda f, z: np.exp(z),),
    "log": (lambda f, z: 1 / z,),
    "log2": (lambda f, z: 1 / np.log(2) / z,),
    "log10": (lambda f, z: 1 / np.log(10) / z,),
    "log1p": (lambda f, z: 1 / (1 + z),),
    "logaddexp": (lambda f, a, b: np.exp(a - f), lambda f, a, b: np.exp(b - f)),
    "sin": (lambda f, z: np.cos(z),),
    "cos": (lambda f, z: -np.sin(z),),
    "tan": (lambda f, z: 1 + f * f,),
    "sinh": (lambda f, z: np.cosh(z),),
    "cosh": (lambda f, z: np.sinh(z),),
    "tanh": (lambda f, z: 1 - f * f,),
    "arcsin": (lambda f, z: 1 / np.sqrt(1 - z * z),),
    "arccos": (lambda f, z: -1 / np.sqrt(1 - z * z),),
    "arctan": (lambda f, z: 1 / (1 + z * z),),
    "arctan2": (lambda f, a, b: b / (a * a + b * b), lambda f, a, b: -a / (a * a + b * b)),
    "arcsinh": (lambda f, z: 1 / np.sqrt(z * z + 1),),
    "arccosh": (lambda f, z: 1 / np.sqrt(z * z - 1),),
    "arctanh": (lambda f, z: 1 / (1 - z * z),),
    "remainder": (lambda f, a, b: 1, lambda f, a, b: (f - a) / b),
    "fmod": (lambda f, a, b: 1, lambda f, a, b: (f - a) / b),
    "erf": (lambda f, z: 2 / np.sqrt(np.pi) * np.exp(-z * z),),
    "erfc": (lambda f, z: -2 / np.sqrt(np.pi) * np.exp(-z * z),),
    "expit": (lambda f, z: f * (1 - f),),
    "exp1": (lambda f, z: -np.exp(-z) / z,),
    "gamma": (lambda f, z: f * _special("psi", z),),
    "j0": (lambda f, z: -_special("j1", z),),
    "y0": (lambda f, z: -_special("y1", z),),
    "i0": (lambda f, z: _special("i1", z),),
    "k0": (lambda f, z: -_special("k1", z),),
    "j1": (lambda f, z: (_special("j0", z) - _special("jv", 2, z)) / 2,),
    "y1": (lambda f, z: _special("y0", z) - f / z,),
    "i1": (lambda f, z: (_special("i0", z) + _special("iv", 2, z)) / 2,),
    "k1": (lambda f, z: -_special("k0", z) - f / z,),
    "jv": _bessel("jv", 0.5, -0.5),
    "yv": _bessel("yv", 0.5, -0.5),
    "iv": _bessel("iv", 0.5, 0.5),
    "kv": _bessel("kv", -0.5, -0.5),
}
_STEPS = JUMPS | {np.rint, np.trunc, np.floor_divide, np.isfinite, np.isnan, np.isinf}
# Infinitely steep at 0. There |x - y| has no slope of its own, and takes 0, the mean of all sides.
_STEEP = (np.sqrt, np.cbrt, np.power, np.arccos, np.arcsin, np.arccosh)


def derivative(root: Node, axis: int) -> Node:
    """Return the derivative of `root` by x[axis]. Jumps add nothing."""
    slopes: dict[Node, Node] = {coordinate(TARGET, axis): ONE}
    for node in in_order([root], lambda node: node.op not in _STEPS):
        inner = [slopes.get(arg, ZERO) for arg in node.args]
        if node.op not in _STEPS and any(slope is not ZERO for slope in inner):
            slopes[node] = _chained(node, inner)
    return slopes.get(root, ZERO)


def _chained(node: Node, inner: list[Node]) -> Node:
    op, value = node.op, Symbol(node)
    args, slopes = ([Symbol(each) for each in nodes] for nodes in (node.args, inner))
    if op in (np.where, unless_zero):
        return apply(op, node.args[0], *inner[1:])
    if op in (np.add, np.subtract):
        return apply(op, *inner)
    if op is np.multiply:
        if node.args[0] is node.args[1]:
            return (2 * slopes[0] * args[0]).re
        return (slopes[0] * args[1] + args[0] * slopes[1]).re
    if op is np.divide:
        return ((slopes[0] - value * slopes[1]) / args[1]).re
    if op in (np.maximum, np.minimum, np.fmax, np.fmin):
        return apply(np.where, apply(np.equal, node, node.args[0]), *inner)
    name = getattr(op, "__name__", "a function of a complex number")
    total = ZERO
    for rule, slope in zip(_SLOPES.get(name, [None] * len(inner)), inner, strict=True):
        if slope is ZERO:
            continue
        if rule is None:
            raise KernelError(f"the kernel has no gradient: the derivative of {name} is unknown")
        term = apply(np.multiply, as_symbol(rule(value, *args)).re, slope)
        total = apply(np.add, total, apply(unless_zero, slope, term) if op in _STEEP else term)
    return total


@functools.singledispatch
def differentiated(core: Core, axis: int, dim: int) -> Core:
    """Return a core's derivative by x[axis], for x in `dim` dimensions. Cores register here."""
    raise KernelError(
        f"the kernel has no gradient, because a {type(core).__name__} cannot be differentiated: "
        "write it as a NumPy function of one pair of points"
    )


@differentiated.register
def _traced(core: TracedFunction, axis: int, dim: int) -> Core:
    return replace(core, formula=derivative(core.formula, axis))


@differentiated.register
def _block(core: BlockFunction, axis: int, dim: int) -> Core:
    whole = getattr(core.function, "__self__", None)
    if isinstance(whole, Core) and core.radius:  # another core, cut off at a radius
        return differentiated(whole, axis, dim).within(core.radius)
    raise KernelError(
        "a block kernel has no gradient, because its code cannot be traced: write it as a NumPy "
        "function of one pair of points, or pass its derivative to integrate as a kernel"
    )


@differentiated.register
def _factored(core: Factored, axis: int, dim: int) -> Core:
    features: Any = core.target_features
    if getattr(features, "func", None) is plane_waves:
        modes, period = features.args
        rates = (2 * np.pi / period[axis] * modes[:, axis]).reshape(-1, 1, 1, 1, 1)
        return replace(core, middle=rates * np.stack([core.middle[:, 1], -core.middle[:, 0]], 1))

    def phi(x: Any, _: Any) -> Any:
        return features(x[None])[0]

    try:
        parts = np.stack(trace(phi, dim, dim))
    except KernelError as error:
        raise KernelError(
            "the low-rank kernel has no gradient, because phi cannot be traced: write it with "
            "NumPy's elementwise functions, stacking and matrix products"
        ) from error
    evaluate = Evaluator([derivative(node, axis) for node in parts.flat])
    slopes = functools.partial(_feature_slopes, evaluate, parts.shape, core.is_complex)
    return replace(core, target_features=slopes)


def _feature_slopes(evaluate: Evaluator, shape: Any, is_complex: bool, points: Array) -> Array:
    columns = np.broadcast_arrays(points[:, 0], *evaluate(points, points))[1:]
    real, imaginary = np.moveaxis(np.reshape(columns, (*shape, len(points))), -1, 1)
    return real + 1j * imaginary if is_complex else real


class GradientKernel(Kernel):
    """∇ₓκ, as a (c_out · dx, c_in) matrix kernel with each output channel's axes together."""

    def __init__(self, inner: Kernel) -> None:
        self.inner, self.needs_input = inner, inner.needs_input

    @property
    def radius(self) -> float | None:
        return self.inner.radius

    def _expand(self, dx: int, dy: int) -> Expansion:
        whole = self.inner.expansion(dx, dy)
        c_out, c_in = whole.shape or (1, 1)
        terms = []
        for axis, unit in enumerate(np.eye(dx)):
            rows = np.kron(np.eye(c_out), unit[:, None])
            for core, left, right in whole.terms:
                slope = differentiated(core, axis, dx)
                if getattr(slope, "formula", None) is not ZERO:
                    terms.append(Term(slope, mixed(rows, left), right))
        return Expansion((c_out * dx, c_in), terms)
