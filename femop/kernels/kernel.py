"""Kernels as users hold them: functions of two points that add, scale and mix channels."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import Array, as_numbers, as_points, as_positive, frozen
from .cores import BlockFunction, Core, call_block
from .errors import KernelError
from .expansion import Expansion, Term, expand_traced, mixed
from .snapshot import snapshot
from .symbols import SymbolArray
from .tracing import trace


class Kernel:
    """A kernel κ(x, y), with a copy of every value that its function captures.

    `function(x, y)` is plain NumPy for one pair of points, and returns a scalar or a
    (c_out, c_in) matrix, real or complex. With `block=True` it may be any code that maps points
    (m, dx) and (n, dy) to values (m, n) or (m, n, c_out, c_in); it is then called from several
    threads. Beyond `radius` the kernel is zero.

    Kernels combine as `k1 + k2`, `2 * k`, `A * k` for a scalar kernel and a matrix, `A @ k` and
    `k @ B`.
    """

    __array_ufunc__ = None  # makes `matrix * kernel` ask the kernel
    needs_input = False  # whether the kernel also reads a neural operator's input
    # Subclasses that supply their own `_expand` have no function to trace.
    _function: Any = None
    _radius: float | None = None
    _block = True

    def __init__(
        self, function: "KernelLike", radius: float | None = None, *, block: bool = False
    ) -> None:
        if not callable(function):
            raise TypeError(
                f"a kernel must be a function of two points, not {type(function).__name__}"
            )
        self._radius = None if radius is None else as_positive(radius, "radius")
        self._function = snapshot(function)
        self._block = block
        if isinstance(function, Kernel):
            self.needs_input = function.needs_input

    @property
    def radius(self) -> float | None:
        """The distance beyond which the kernel is zero, if there is one."""
        inner = self._function.radius if isinstance(self._function, Kernel) else None
        return min((r for r in (self._radius, inner) if r is not None), default=None)

    def shape(self, dx: int, dy: int | None = None) -> tuple[int, ...]:
        """Return () or (c_out, c_in), between points of these dimensions."""
        return self.expansion(dx, dy or dx).shape

    def __call__(self, x: Any, y: Any) -> Any:
        """Return κ at one pair of points, or the (m, n, ...) values at (m, dx) and (n, dy)."""
        if isinstance(x, SymbolArray):  # inside another kernel's function
            return self._on_symbols(x, y)
        if np.ndim(x) == np.ndim(y) == 1:
            return self([x], [y])[0, 0]
        x, y = as_points(x, "x"), as_points(y, "y")
        return self.expansion(x.shape[1], y.shape[1]).values(x, y)

    def _on_symbols(self, x: Any, y: Any) -> Any:
        if self._block:
            raise TypeError("it calls a kernel that is not a traced function")
        value = self._function(x, y)
        if self._radius is None:
            return value
        return np.where(np.linalg.norm(x - y) <= self._radius, value, 0)

    @functools.cached_property
    def _expansions(self) -> dict[tuple[int, int], Expansion]:
        return {}

    def expansion(self, dx: int, dy: int) -> Expansion:
        """Return the terms of the kernel between points of these dimensions."""
        if (dx, dy) not in self._expansions:
            self._expansions[dx, dy] = self._expand(dx, dy)
        return self._expansions[dx, dy]

    def _expand(self, dx: int, dy: int) -> Expansion:
        if self._radius is not None and dx != dy:
            raise KernelError(f"a radius needs points of one dimension, not {dx} and {dy}")
        if isinstance(self._function, Kernel):
            whole = self._function.expansion(dx, dy)
        elif self._block:
            probe = call_block(self._function, some_points(5, dx), some_points(7, dy))
            whole = single(BlockFunction(self._function, probe.shape[2:], np.iscomplexobj(probe)))
        else:
            whole = expand_traced(*trace(self._function, dx, dy), dx)
        if self._radius is None:
            return whole
        terms = (term._replace(core=term.core.within(self._radius)) for term in whole.terms)
        return Expansion(whole.shape, terms)

    def __deepcopy__(self, _: Any) -> "Kernel":
        return self

    def __add__(self, other: "KernelLike") -> "Kernel":
        return KernelSum(self, as_kernel(other)) if callable(other) else NotImplemented

    def __radd__(self, other: Any) -> "Kernel":
        return self if isinstance(other, int) and other == 0 else self.__add__(other)  # for sum()

    def __sub__(self, other: "KernelLike") -> "Kernel":
        return self + -as_kernel(other)

    def __neg__(self) -> "Kernel":
        return self * -1

    def __mul__(self, factor: ArrayLike) -> "Kernel":
        if callable(factor):
            raise TypeError("to multiply kernels, write a function: lambda x, y: f(x, y) * g(x, y)")
        return MixedKernel(self, left=_factor(factor), entrywise=True)

    __rmul__ = __mul__

    def __truediv__(self, number: complex) -> "Kernel":
        return self * (1 / number)

    def __rmatmul__(self, matrix: ArrayLike) -> "Kernel":
        return MixedKernel(self, left=_factor(matrix))

    def __matmul__(self, matrix: ArrayLike) -> "Kernel":
        return MixedKernel(self, right=_factor(matrix))


KernelLike = Kernel | Callable[..., Any]


def as_kernel(kernel: KernelLike) -> Kernel:
    """Return a Kernel as it is, and a plain function as a Kernel of what it captures now."""
    return kernel if isinstance(kernel, Kernel) else Kernel(kernel)


def single(core: Core) -> Expansion:
    """Return the expansion that is one core alone."""
    return Expansion(core.shape, [Term(core, np.ones(()))])


def some_points(count: int, dim: int) -> Array:
    """Return ordinary points, on which a user's function shows its shape."""
    return np.random.default_rng(count).uniform(0.4, 0.6, (count, dim))


def _factor(value: ArrayLike) -> Array:
    array = as_numbers(value, "a kernel's factor")
    if array.ndim not in (0, 2):
        raise KernelError(f"a kernel's factor must be a number or a matrix, not {array.shape}")
    return frozen(array.astype(np.result_type(array, np.float64)))


class KernelSum(Kernel):
    """The sum of kernels of one shape."""

    def __init__(self, *parts: Kernel) -> None:
        self.parts: tuple[Kernel, ...] = tuple(
            inner for p in parts for inner in (p.parts if isinstance(p, KernelSum) else [p])
        )
        self.needs_input = any(part.needs_input for part in parts)

    @property
    def radius(self) -> float | None:
        radii = [part.radius or np.inf for part in self.parts]
        return None if np.inf in radii else max(radii)

    def _on_symbols(self, x: Any, y: Any) -> Any:
        return sum(part(x, y) for part in self.parts)

    def _expand(self, dx: int, dy: int) -> Expansion:
        parts = [part.expansion(dx, dy) for part in self.parts]
        if len(shapes := {part.shape for part in parts}) > 1:
            raise KernelError(
                f"kernels of shapes {sorted(shapes)} cannot be added: give a scalar kernel its "
                "matrix, as in np.eye(c) * kernel"
            )
        return Expansion(parts[0].shape, (term for part in parts for term in part.terms))


class MixedKernel(Kernel):
    """A kernel with a number or a matrix on its left, or a matrix on its right."""

    def __init__(
        self,
        inner: Kernel,
        left: Array | None = None,
        right: Array | None = None,
        entrywise: bool = False,
    ) -> None:
        self.inner, self.left, self.right, self.entrywise = inner, left, right, entrywise
        self.needs_input = inner.needs_input

    @property
    def radius(self) -> float | None:
        return self.inner.radius

    def _on_symbols(self, x: Any, y: Any) -> Any:
        self.shape(len(x), len(y))
        return mixed(self.left, mixed(np.asarray(self.inner(x, y), object), self.right))

    def _expand(self, dx: int, dy: int) -> Expansion:
        inner = self.inner.expansion(dx, dy)
        factor = mixed(self.left, self.right)
        if inner.shape and factor.ndim:
            if self.entrywise:
                raise KernelError("a matrix times a matrix kernel is written with @, not *")
            first, second = (factor.shape, inner.shape)[:: 1 if self.right is None else -1]
            if first[1] != second[0]:
                raise KernelError(f"channels do not match: {first} cannot multiply {second}")
            shape: tuple[int, ...] = (first[0], second[1])
        else:
            shape = inner.shape or factor.shape
        terms = (
            Term(core, mixed(self.left, left), mixed(right, self.right))
            if core.shape
            else Term(core, mixed(self.left, mixed(left, self.right)))
            for core, left, right in inner.terms
        )
        return Expansion(shape, terms)
