"""Stand-ins for numbers and arrays, which record what NumPy code does to them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .expression import ONE, ZERO, Node, apply, constant


class Untraceable(BaseException):
    """Code asked for a symbol's value. Not an Exception, which a kernel's own `except` may hide."""


class Symbol(NDArrayOperatorsMixin):
    """A real or complex number that depends on the two points."""

    __slots__ = ("im", "re", "truth")
    shape, ndim, size = (), 0, 1

    def __init__(self, re: Node, im: Node = ZERO, truth: bool = False) -> None:
        self.re, self.im, self.truth = re, im, truth

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _dispatch(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return _wrapped(_FUNCTIONS.get(function, function._implementation)(*args, **options))

    def __getattr__(self, name: str) -> Any:
        # On a plain array of objects, np.exp calls each entry's method of that name.
        if isinstance(ufunc := getattr(np, name, None), np.ufunc):
            return functools.partial(ufunc, self)
        raise AttributeError(f"a traced number has no attribute {name!r}")

    def __getitem__(self, key: Any) -> Any:
        return _wrapped(np.array([self], object).reshape(())[key])

    __iter__ = None

    @property
    def real(self) -> "Symbol":
        return Symbol(self.re)

    @property
    def imag(self) -> "Symbol":
        return Symbol(self.im)

    def sum(self, axis: Any = None) -> "Symbol":
        return Symbol(self.re, self.im)

    def astype(self, kind: Any) -> "Symbol":
        if np.dtype(kind).kind != "c" and (np.dtype(kind).kind != "f" or self.im is not ZERO):
            self.__float__()
        return Symbol(self.re, self.im)

    def __bool__(self) -> NoReturn:
        raise Untraceable("it branches on the points (write np.where, np.maximum or np.minimum)")

    def __float__(self) -> NoReturn:
        raise Untraceable("it needs a plain number, as math.exp, float() and tables do")

    __int__ = __index__ = __complex__ = __float__


class SymbolArray(np.ndarray):
    """An array of symbols that also records comparisons, np.where and SciPy's functions."""

    __array_ufunc__ = Symbol.__array_ufunc__  # type: ignore[assignment]
    __array_function__ = Symbol.__array_function__  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def real(self) -> Any:
        return _each(lambda z: z.real, self)

    @property  # type: ignore[misc]
    def imag(self) -> Any:
        return _each(lambda z: z.imag, self)

    def astype(self, kind: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        return _each(lambda z: z.astype(kind), self)


class SymbolicNumpy:
    """NumPy, except that new floating-point arrays can hold symbols."""

    _CONSTRUCTORS = ("array", "asarray", "zeros", "ones", "empty", "full", "eye", "identity")

    def __getattr__(self, name: str) -> Any:
        member = getattr(np, name)
        return functools.partial(self._construct, member) if name in self._CONSTRUCTORS else member

    @staticmethod
    def _construct(constructor: Any, *args: Any, **options: Any) -> Any:
        try:
            array = constructor(*args, **options)
        except (Untraceable, ValueError):
            array = np.array(args[0], object)
            return _wrapped(array).astype(options.get("dtype", args[-1]))
        return _wrapped(array.astype(object)) if array.dtype.kind in "fcO" else array


def as_symbol(value: Any) -> Symbol:
    if isinstance(value, Symbol):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return as_symbol(value.item())
    if not isinstance(value, int | float | complex | np.number | np.bool_):
        raise TypeError(f"expected a number, not {type(value).__name__}")
    number = complex(value)
    imaginary = constant(number.imag) if number.imag else ZERO
    return Symbol(constant(number.real), imaginary, isinstance(value, bool | np.bool_))


def _wrapped(result: Any) -> Any:
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(SymbolArray) if result.ndim else result.item()
    return result


def _objects(value: Any) -> Any:
    return np.asarray(value, dtype=object)


def _vectorized(rule: Callable[..., Symbol], count: int) -> np.ufunc:
    return np.frompyfunc(lambda *args: rule(*map(as_symbol, args)), count, 1)


def _each(rule: Callable[..., Symbol], *inputs: Any) -> Any:
    if all(isinstance(value, Symbol | float | int | complex) for value in inputs):
        return rule(*map(as_symbol, inputs))
    return _wrapped(_vectorized(rule, len(inputs))(*map(_objects, inputs)))


def _dispatch(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    (out,) = options.pop("out", (None,))
    if options.get("where", True) is not True:
        raise Untraceable(f"it passes where= to {ufunc.__name__} (write np.where)")
    rule = functools.partial(_record, ufunc)
    if ufunc.signature:  # matmul and its kin work through + and * on the entries
        result = _wrapped(ufunc(*map(_objects, inputs), **options))
    elif method == "__call__":
        result = _each(rule, *inputs)
    else:
        arrays = [_objects(value) for value in inputs]
        options.pop("dtype", None)
        if method == "reduce" and options.get("axis", 0) is None and not options.get("keepdims"):
            arrays, options["axis"] = [arrays[0].ravel()], 0
        if ufunc in (np.add, np.multiply):  # these count truth values, where + would join them
            arrays = [_objects(_each(lambda z: Symbol(z.re, z.im), array)) for array in arrays]
        result = _wrapped(getattr(_vectorized(rule, 2), method)(*arrays, **options))
    if isinstance(out, np.ndarray):
        out[...] = result
        return out
    return result


def _record(ufunc: Any, *args: Symbol) -> Symbol:
    """Return the symbol for a ufunc of scalars."""
    if all(arg.truth for arg in args) and ufunc in _ON_TRUTHS:
        return _ON_TRUTHS[ufunc](*args)
    is_complex = tuple(arg.im is not ZERO for arg in args)
    rule = _ANY.get(ufunc) or (_COMPLEX if any(is_complex) else _REAL).get(ufunc)
    if rule and (result := rule(*args)) is not None:
        return result
    with np.errstate(all="ignore"):
        kind = np.asarray(ufunc(*(1j if flag else 1.0 for flag in is_complex))).dtype.kind
    if kind != "c" and not any(is_complex):
        return Symbol(apply(ufunc, *(arg.re for arg in args)), truth=kind == "b")
    parts = [part for arg in args for part in (arg.re, arg.im)]
    re, im = (apply(_ComplexPart(ufunc, is_complex, part), *parts) for part in (np.real, np.imag))
    return Symbol(re, im if kind == "c" else ZERO, kind == "b")


@dataclass(frozen=True)
class _ComplexPart:
    """The real or imaginary part of a ufunc, as a function of its arguments' parts."""

    ufunc: np.ufunc
    is_complex: tuple[bool, ...]
    part: Callable[[Any], Any]

    def __call__(self, *parts: Any) -> Any:
        triples = zip(parts[::2], parts[1::2], self.is_complex, strict=True)
        return self.part(self.ufunc(*(re + 1j * im if flag else re for re, im, flag in triples)))


def _complex(re: Symbol, im: Symbol) -> Symbol:
    return Symbol(re.re, im.re)


def _partwise(op: np.ufunc) -> Callable[..., Symbol]:
    return lambda a, b: Symbol(apply(op, a.re, b.re), apply(op, a.im, b.im))


def _where(condition: Symbol, a: Symbol, b: Symbol) -> Symbol:
    test = condition if condition.truth else condition != 0
    re, im = apply(np.where, test.re, a.re, b.re), apply(np.where, test.re, a.im, b.im)
    return Symbol(re, im, a.truth and b.truth)


def _divide_complex(a: Symbol, b: Symbol) -> Symbol:
    if b.im is ZERO:
        return _complex(a.real / b, a.imag / b)
    size = np.maximum(abs(b.real), abs(b.imag))  # keeps |b|² from overflowing
    unit = np.conjugate(b / size)
    return a * unit / (unit * b).real


def _power(base: Symbol, exponent: Symbol) -> Symbol | None:
    if exponent.re.sides or exponent.im is not ZERO:
        positive = not base.re.sides and base.im is ZERO and base.re.value > 0
        return np.exp(exponent * np.log(base)) if positive else None
    count = exponent.re.value
    if abs(count) > 64 or (2 * count) % 1 or (count % 1 and base.im is not ZERO):
        return None
    if count < 0:
        return 1 / base**-count
    if count % 1:
        return base ** (count - 0.5) * np.sqrt(base)
    if count < 2:
        return Symbol(base.re, base.im) if count else Symbol(ONE)
    half = base ** (count // 2)
    return half * half * base if count % 2 else half * half


def _truth(symbol: Symbol) -> Symbol:
    return Symbol(symbol.re, truth=True)


def _both(a: Symbol, b: Symbol) -> Symbol:
    return _truth(a.real * b.real)


def _either(a: Symbol, b: Symbol) -> Symbol:
    return a.real + b.real != 0


def _norm(vector: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    entries = _wrapped(_objects(vector))
    if ord not in (None, "fro") and np.ndim(entries) > 1 and axis is None:
        raise Untraceable("it takes a matrix norm")
    if ord in (None, 2, "fro"):
        squares = np.real(entries * np.conjugate(entries))
        return np.sqrt(np.sum(squares, axis, keepdims=keepdims))
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(abs(entries), axis, keepdims=keepdims)
    return np.sum(abs(entries) ** ord, axis, keepdims=keepdims) ** (1 / ord)


_Rules = dict[Any, Callable[..., Any]]
_ON_TRUTHS: _Rules = {
    **dict.fromkeys([np.bitwise_and, np.multiply], _both),
    **dict.fromkeys([np.bitwise_or, np.add], _either),
    np.bitwise_xor: np.not_equal,
    np.invert: np.logical_not,
}
_ANY: _Rules = {
    np.add: _partwise(np.add),
    np.subtract: _partwise(np.subtract),
    np.negative: lambda a: -1 * a,
    np.positive: lambda a: a,
    np.conjugate: lambda a: _complex(a.real, -a.imag) if a.im is not ZERO else a,
    np.square: lambda a: a * a,
    np.reciprocal: lambda a: 1 / a,
    np.power: _power,
    np.float_power: _power,
    np.logical_and: lambda a, b: _both(a != 0, b != 0),
    np.logical_or: lambda a, b: _either(a != 0, b != 0),
    np.logical_not: lambda a: a == 0,
}
_REAL: _Rules = {
    np.multiply: lambda a, b: Symbol(apply(np.multiply, a.re, b.re)),
    np.divide: lambda a, b: Symbol(apply(np.divide, a.re, b.re)),
    np.greater: lambda a, b: b < a,
    np.greater_equal: lambda a, b: b <= a,
    np.fabs: abs,
    np.ceil: lambda a: -np.floor(-a),
    np.sign: lambda a: np.where(a > 0, 1.0, np.where(a < 0, -1.0, a)),
    np.heaviside: lambda a, b: np.where(a == 0, b, np.maximum(np.sign(a), 0)),
}
_COMPLEX: _Rules = {
    np.multiply: lambda a, b: _complex(
        a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real
    ),
    np.divide: _divide_complex,
    np.exp: lambda a: np.exp(a.real) * _complex(np.cos(a.imag), np.sin(a.imag)),
}
_FUNCTIONS: dict[Any, Any] = {
    np.where: lambda *args: _each(_where, *args),
    np.clip: lambda a, low, high: np.minimum(
        a if low is None else np.maximum(a, low), np.inf if high is None else high
    ),
    np.real: lambda a: _each(lambda z: z.real, a),
    np.imag: lambda a: _each(lambda z: z.imag, a),
    np.sinc: lambda a: np.where(a == 0, 1.0, np.sin(np.pi * a) / (np.pi * a)),
    np.linalg.norm: _norm,
    np.linalg.solve: lambda matrix, b: np.linalg.inv(matrix) @ b,
}
