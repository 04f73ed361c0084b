"""Rigorous bounds on traced expressions and their slopes, by interval arithmetic on boxes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from .expression import JUMPS, TARGET, Evaluator, Node, apply, in_order, rewritten

_OUTWARD = 2.0**-49  # several units in the last place, which covers NumPy's own functions
_SLACK = 1.02
_ROUNDS, _SPLIT_PER_ROUND, _FIRST_HALVINGS, _HALVINGS = 8, 128, 8, 3


class UnknownFunction(Exception):
    """An expression holds a function that has no interval rule."""


class Interval:
    """Arrays of lower and upper ends, rounded outward. What is undefined becomes unbounded."""

    def __init__(self, low: Any, high: Any) -> None:
        self.low = np.fmax(low - _OUTWARD * np.abs(low), -np.inf)
        self.high = np.fmin(high + _OUTWARD * np.abs(high), np.inf)

    @property
    def size(self) -> Array:
        return np.maximum(-self.low, self.high)

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def __sub__(self, other: "Interval") -> "Interval":
        return Interval(self.low - other.high, self.high - other.low)

    def __mul__(self, other: "Interval") -> "Interval":
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        low, high = functools.reduce(np.fmin, ends), functools.reduce(np.fmax, ends)
        # All four products are NaN only for 0 · ∞, which is 0 here.
        return Interval(np.where(np.isnan(low), 0, low), np.where(np.isnan(high), 0, high))

    def __abs__(self) -> "Interval":
        return Interval(np.maximum(np.maximum(self.low, -self.high), 0), self.size)

    def rising(self, function: Any) -> "Interval":
        return Interval(function(self.low), function(self.high))

    def squared(self) -> "Interval":
        return abs(self).rising(np.square)

    def inverse(self) -> "Interval":
        apart = (self.low > 0) | (self.high < 0)
        return _where(apart, Interval(1 / self.high, 1 / self.low), _ALL)

    def power(self, exponent: float) -> "Interval":
        ends = self.rising(lambda end: end ** abs(exponent))
        return _where(self.low >= 0, ends if exponent >= 0 else ends.inverse(), _ALL)

    def cos(self) -> "Interval":
        def holds(phase: float) -> Array:
            turns = (self - _exactly(phase)) * _exactly(0.5 / np.pi)
            return np.floor(turns.high) >= turns.low

        ends = np.cos(self.low), np.cos(self.high)
        low, high = np.minimum(*ends), np.maximum(*ends)
        return Interval(np.where(holds(np.pi), -1, low), np.where(holds(0), 1, high))

    def sin(self) -> "Interval":
        return (self - _exactly(np.pi / 2)).cos()


def _exactly(number: Any) -> Interval:
    return Interval(number, number)


def _where(condition: Any, first: Interval, second: Interval) -> Interval:
    return Interval(
        np.where(condition, first.low, second.low), np.where(condition, first.high, second.high)
    )


def _either(only_first: Any, only_second: Any, first: Interval, second: Interval) -> Interval:
    hull = Interval(np.minimum(first.low, second.low), np.maximum(first.high, second.high))
    return _where(only_first, first, _where(only_second, second, hull))


_ALL, _NIL, _UNIT = Interval(-np.inf, np.inf), _exactly(0.0), _exactly(1.0)


def _bell(u: Interval, rate: float) -> Interval:
    return (_exactly(-rate) * u.squared()).rising(np.exp) * _exactly(np.sqrt(rate / np.pi))


# By name, each rising function's derivative, from its argument u and its value f.
_RISING: dict[str, Callable[[Interval, Interval], Interval]] = {
    "exp": lambda u, f: f,
    "exp2": lambda u, f: f * _exactly(np.log(2)),
    "expm1": lambda u, f: f + _UNIT,
    "log": lambda u, f: _where(u.low > 0, u.inverse(), _ALL),
    "log1p": lambda u, f: _where(u.low > -1, (u + _UNIT).inverse(), _ALL),
    "sqrt": lambda u, f: (f + f).inverse(),
    "tanh": lambda u, f: _UNIT - f.squared(),
    "sinh": lambda u, f: abs(u).rising(np.cosh),
    "arctan": lambda u, f: (_UNIT + u.squared()).inverse(),
    "arcsinh": lambda u, f: (_UNIT + u.squared()).power(-0.5),
    "expit": lambda u, f: _exactly(0.25) - (f - _exactly(0.5)).squared(),
    "erf": lambda u, f: _exactly(2.0) * _bell(u, 1.0),
    "ndtr": lambda u, f: _bell(u, 0.5),
}


class _Jet(NamedTuple):
    value: Interval  # (boxes,)
    slope: Interval  # (axes, boxes); unbounded where the value may jump


def _step(node: Node, jets: dict[Node, _Jet], joined: set[Node]) -> _Jet:
    op, name = node.op, getattr(node.op, "__name__", "a complex function")
    (u, du), (v, dv) = jets[node.args[0]], jets[node.args[-1]]
    if op in (np.add, np.subtract):
        return _Jet(u + v, du + dv) if op is np.add else _Jet(u - v, du - dv)
    if op is np.multiply:
        if node.args[0] is node.args[1]:
            return _Jet(u.squared(), (u + u) * du)
        return _Jet(u * v, u * dv + v * du if node.args[0].sides else u * dv)
    if op is np.divide:
        ratio = u * (inverse := v.inverse())
        return _Jet(ratio, (du - ratio * dv) * inverse)
    if op is np.hypot:
        norm = (u.squared() + v.squared()).rising(np.sqrt)
        return _norm(norm, [(1.0, jets[arg]) for arg in node.args])
    if op is np.sqrt and node.args[0].op is np.multiply and len(set(node.args[0].args)) == 1:
        return _absolute(*jets[node.args[0].args[0]])
    if op is np.sqrt and (terms := _squares(node.args[0])):
        return _norm(u.rising(np.sqrt), [(scale, jets[part]) for scale, part in terms])
    if name in _RISING:
        return _Jet(value := u.rising(op), _RISING[name](u, value) * du)
    if op in (np.sin, np.cos):
        return _Jet(u.sin(), u.cos() * du) if op is np.sin else _Jet(u.cos(), -u.sin() * du)
    if op is np.cosh:
        return _Jet(abs(u).rising(op), u.rising(np.sinh) * du)
    if op is np.absolute:
        return _absolute(u, du)
    if op in (np.maximum, np.minimum, np.logaddexp):
        above, below = u.low > v.high, u.high < v.low
        first, second = {np.maximum: (above, below), np.minimum: (below, above)}.get(op, (0, 0))
        return _Jet(Interval(op(u.low, v.low), op(u.high, v.high)), _either(first, second, du, dv))
    if op in (np.power, np.float_power) and not node.args[1].sides:
        exponent = node.args[1].value
        return _Jet(u.power(exponent), v * u.power(exponent - 1) * du)
    if op is np.where:
        (w, dw), true, false = jets[node.args[1]], u.low > 0, u.high <= 0
        slope = _where(true | false | (node in joined), _either(true, false, dw, dv), _ALL)
        return _Jet(_either(true, false, w, v), slope)
    if op in JUMPS:
        low, high = (np.asarray(end, float) for end in _jump(op, u, v))
        return _Jet(Interval(low, high), _where(low == high, _NIL, _ALL))
    raise UnknownFunction(name)


def _absolute(u: Interval, du: Interval) -> _Jet:
    return _Jet(abs(u), _either(u.low >= 0, u.high <= 0, du, -du))


def _jump(op: Any, u: Interval, v: Interval) -> tuple[Array, Array]:
    if op is np.floor:
        return np.floor(u.low), np.floor(u.high)
    if op in (np.less, np.less_equal):
        return op(u.high, v.low), op(u.low, v.high)
    apart = (u.low > v.high) | (u.high < v.low)
    return (apart, apart | True) if op is np.not_equal else (apart & False, ~apart)


def _squares(node: Node) -> list[tuple[float, Node]] | None:
    """Write `node` as Σ (scale · part)² plus a constant that is not negative, if it is one."""
    if not node.sides:
        return [] if node.value >= 0 else None
    if node.op is np.multiply and node.args[0] is node.args[1]:
        return [(1.0, node.args[0])]
    if node.op is np.add:
        first, second = map(_squares, node.args)
        return None if first is None or second is None else first + second
    if node.op in (np.multiply, np.divide):
        number, rest = node.args if node.op is np.multiply else node.args[::-1]
        if not number.sides and number.value > 0 and (terms := _squares(rest)):
            root = number.value ** (0.5 if node.op is np.multiply else -0.5)
            return [(root * scale, part) for scale, part in terms]
    return None


def _norm(value: Interval, terms: list[tuple[float, _Jet]]) -> _Jet:
    """Return the jet of a Euclidean norm, which unlike a root has a finite slope at 0."""
    slope, inverse = _NIL, value.inverse()
    for scale, (part, rate) in terms:
        cosine = (_exactly(scale) * part * inverse).rising(lambda end: np.clip(end, -1, 1))
        slope = slope + _exactly(scale) * cosine * rate
    return _Jet(value, slope)


class Extent(NamedTuple):
    """Upper bounds for a vector of expressions over a box, in Euclidean and spectral norms."""

    sup: float
    lipschitz_x: float
    lipschitz_y: float
    ranges: Array  # (2, roots): the least and the greatest value of each


class _Enclosure:
    """Encloses expressions on boxes, given as (boxes, 2, dx + dy) ends."""

    def __init__(self, roots: Sequence[Node], box: Array, dx: int, joined: set[Node]) -> None:
        self._roots, self._nodes, self._dx, self._joined = roots, in_order(roots), dx, joined
        self._axes = np.flatnonzero(box[1] > box[0])

    def jets(self, boxes: Array) -> dict[Node, _Jet]:
        jets: dict[Node, _Jet] = {}
        for node in self._nodes:
            if node.args:
                jets[node] = _step(node, jets, self._joined)
            elif node.sides:
                axis = node.value + (0 if node.sides == TARGET else self._dx)
                unit = _exactly(1.0 * (self._axes == axis)[:, None])
                jets[node] = _Jet(Interval(*boxes[:, :, axis].T), unit)
            else:
                jets[node] = _Jet(_exactly(node.value), _NIL)
        return jets

    def __call__(self, boxes: Array) -> tuple[Array, Array]:
        """Return (boxes, 3) bounds on the norm and both slopes, and (boxes, 2, roots) ranges."""
        jets = self.jets(boxes)
        ranges = np.empty((len(boxes), 2, len(self._roots)))
        slopes = np.empty((2, len(boxes), len(self._axes), len(self._roots)))
        for k, root in enumerate(self._roots):
            value, slope = jets[root]
            ranges[:, 0, k], ranges[:, 1, k] = value.low, value.high
            slopes[0, ..., k], slopes[1, ..., k] = (
                np.atleast_2d(slope.low).T,
                np.atleast_2d(slope.high).T,
            )
        sides = self._axes < self._dx
        sup = np.linalg.norm(np.abs(ranges).max(axis=1), axis=1)
        norms = (_spectral(slopes[:, :, side]) for side in (sides, ~sides))
        return np.column_stack([sup, *norms]), ranges


def value_range(root: Node, box: Array, dx: int) -> tuple[float, float]:
    """Return quick bounds on `root` over a (2, dx + dy) box; infinite if none are known."""
    try:
        with np.errstate(all="ignore"):
            value = _Enclosure([root], box, dx, set()).jets(box[None])[root].value
    except UnknownFunction:
        return -np.inf, np.inf
    return float(value.low.min()), float(value.high.max())


def _spectral(ends: Array) -> Array:
    """Bound the spectral norms of the matrices between (2, boxes, m, n) ends."""
    sizes = np.abs(ends).max(axis=0)
    bounds = np.linalg.norm(sizes, axis=(1, 2))
    if min(sizes.shape[1:]) > 1:
        low, high = ends[:, finite := np.isfinite(bounds)]
        stacked = np.array([sizes[finite], (high + low) / 2, (high - low) / 2])
        largest, centre, radius = np.linalg.norm(stacked, 2, axis=(2, 3))
        bounds[finite] = np.minimum(largest, centre + radius)
    return bounds * (1 + 1e-12)


def _joined_choices(roots: Sequence[Node], box: Array, dx: int) -> set[Node]:
    """Return the `where` nodes whose two branches meet, to rounding, where the choice flips."""
    shares = np.random.default_rng(0).random((256, box.shape[1])) * np.linspace(0, 1, 256)[:, None]
    points, joined = box[0] + shares * (box[1] - box[0]), set()
    for node in in_order(roots):
        if node.op is np.where and node.args[0].op in (np.less, np.less_equal):
            level, moving = sorted(node.args[0].args, key=lambda side: side.sides)
            swap = {moving: level}
            ends = [rewritten(b, lambda n, _, swap=swap: swap.get(n)) for b in node.args[1:]]  # type: ignore[misc]
            gap = _Enclosure([apply(np.subtract, *ends)], box, dx, set())(box[None])[0][0, 0]
            values = np.abs(Evaluator([node])(points[:, :dx], points[:, dx:])[0])
            if ends[0] is ends[1] or gap <= 1e-14 * np.where(values < np.inf, values, 0).max():
                joined.add(node)
    return joined


def _halved(boxes: Array, times: int) -> Array:
    for _ in range(times):
        rows, axes = np.arange(len(boxes)), (boxes[:, 1] - boxes[:, 0]).argmax(axis=1)
        lower, upper = boxes.copy(), boxes.copy()
        lower[rows, 1, axes] = upper[rows, 0, axes] = boxes[rows, :, axes].mean(axis=1)
        boxes = np.concatenate([lower, upper])
    return boxes


@np.errstate(all="ignore")
def extent(roots: Sequence[Node], x_box: Array, y_box: Array) -> Extent:
    """Bound `roots` for x and y in boxes, each given as (2, d) ends.

    The boxes that set a bound are split until it is within 2% of a value that is attained, or
    for a fixed number of rounds. A jump or a singularity gives infinity. Slopes along an axis of
    no width are left out.
    """
    box, dx = np.hstack([x_box, y_box]), x_box.shape[1]
    enclose = _Enclosure(roots, box, dx, _joined_choices(roots, box, dx))
    fresh, attained = _halved(box[None], _FIRST_HALVINGS), np.zeros(3)
    boxes = fresh[:0]
    bounds: Array = np.empty((0, 3))
    ranges: Array = np.empty((0, 2, len(roots)))
    for round_ in range(_ROUNDS + 1):
        count, centres = len(fresh), np.repeat(fresh.mean(axis=1, keepdims=True), 2, axis=1)
        found, spans = enclose(np.concatenate([fresh, centres]))
        attained = np.maximum(attained, np.where(found < np.inf, found, 0)[count:].max(axis=0))
        boxes, bounds = np.concatenate([boxes, fresh]), np.concatenate([bounds, found[:count]])
        ranges = np.concatenate([ranges, spans[:count]])
        excess = np.where(bounds > _SLACK * attained, bounds / attained, 0).max(axis=1)
        worst = np.argsort(-excess)[: min(_SPLIT_PER_ROUND, np.count_nonzero(excess))]
        if not len(worst) or round_ == _ROUNDS:
            break
        fresh = _halved(boxes[worst], _HALVINGS)
        boxes, bounds, ranges = (np.delete(kept, worst, 0) for kept in (boxes, bounds, ranges))
    sup, lipschitz_x, lipschitz_y = bounds.max(axis=0).tolist()
    return Extent(sup, lipschitz_x, lipschitz_y, np.array([ranges.min((0, 1)), ranges.max((0, 1))]))
