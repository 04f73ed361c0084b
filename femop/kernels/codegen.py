"""Turns an expression into the source of a tile function.

`tile(x, rows, y, columns, numbers, out)` fills `out[i, j]`, whose rows are `columns` long. It
reads features: the parts of the expression that depend on one point only, which are evaluated
once per point beforehand. `x` holds one row of features per target, and `y` one row of
TILE_BYTES per feature. Constants arrive in `numbers`, so new values need no new code.
"""

import math
from typing import NamedTuple

import numpy as np

from .expression import (
    BOTH,
    JUMPS,
    SOURCE,
    TARGET,
    Evaluator,
    Node,
    apply,
    constant,
    in_order,
    rewritten,
    unless_zero,
)
from .structure import is_difference, without_factor

TILE_BYTES = 2048

# Each operation's code, and its cost in processor cycles per four float64 lanes.
_OPERATIONS = {
    np.add: ("{0} + {1}", 0.25),
    np.subtract: ("{0} - {1}", 0.25),
    np.multiply: ("{0} * {1}", 0.5),
    np.divide: ("{0} / {1}", 4),
    np.sqrt: ("simd.sqrt({0})", 6),
    np.absolute: ("simd.absolute({0})", 0.25),
    np.floor: ("simd.floor({0})", 0.5),
    np.maximum: ("simd.select({0} <= {1}, {1}, simd.select({1} == {1}, {0}, {1}))", 1.5),
    np.minimum: ("simd.select({1} <= {0}, {1}, simd.select({1} == {1}, {0}, {1}))", 1.5),
    np.less: ("simd.select({0} < {1}, one, 0.0)", 0.5),
    np.less_equal: ("simd.select({0} <= {1}, one, 0.0)", 0.5),
    np.equal: ("simd.select({0} == {1}, one, 0.0)", 0.5),
    np.not_equal: ("simd.select({0} != {1}, one, 0.0)", 0.5),
    np.where: ("simd.select({0} != 0.0, {1}, {2})", 0.5),
    unless_zero: ("simd.select({0} == 0.0, 0.0, {1})", 1),
    np.exp2: ("vectormath.exp2({0})", 7),
    np.log: ("vectormath.log({0})", 13),
    np.sin: ("vectormath.sin({0})", 9),
    np.cos: ("vectormath.cos({0})", 9),
    np.tanh: ("vectormath.tanh({0})", 12),
}

_TEMPLATE = """\
from femop.kernels import vectormath
from femop.runtime import simd


def tile(x, rows, y, columns, numbers, out):
    one = simd.full_like(simd.load_wide(y, 0), 1.0)
    step = simd.lane_count(one)
    stride = step * {tile_bytes} // simd.WIDE_BYTES
    {per_tile}
    for i in range(rows):
        {per_row}
        for j in range(0, columns, step):
            {per_pair}
            simd.store(out, i * columns + j, {result})
"""


class Program(NamedTuple):
    """A tile function's source, and what to feed it."""

    source: str
    numbers: list[float]
    targets: Evaluator  # of the features
    sources: Evaluator
    differences: list[tuple[int, int, float]]  # features f, g and a sign, used only as f - sign·g
    has_jumps: bool
    cycles: float


def generate(root: Node) -> Program | None:
    """Return the program for `root`, or None if it uses a function with no vector code."""
    jumps = [node for node in in_order([root]) if node.op in JUMPS and node.sides == BOTH]
    root = _cheapened(root, untouched=set(in_order(jumps)))
    nodes = [node for node in in_order([root], _is_per_pair) if _is_per_pair(node)]
    if any(node.op not in _OPERATIONS for node in nodes):
        return None

    numbers: list[float] = []
    features: dict[int, dict[tuple[Node, Node | None], int]] = {TARGET: {}, SOURCE: {}}
    differences = []
    names: dict[Node, str] = {}

    def slot(node: Node, owner: Node | None) -> int:
        return features[node.sides].setdefault((node, owner), len(features[node.sides]))

    def name(node: Node, owner: Node | None = None) -> str:
        if node in names:
            return names[node]
        if node.sides:
            return f"{'x' if node.sides == TARGET else 'y'}{slot(node, owner)}"
        numbers.append(node.value)
        return f"c{len(numbers) - 1}"

    lines = []
    for node in nodes:
        owner = node if is_difference(node) else None
        if owner:
            f, g = sorted(node.args, key=lambda arg: arg.sides)
            differences.append((slot(f, owner), slot(g, owner), -1.0 if node.op is np.add else 1.0))
        code = _OPERATIONS[node.op][0].format(*(name(arg, owner) for arg in node.args))
        names[node] = f"t{len(names)}"
        lines.append(f"{names[node]} = {code}")
    result = name(root)

    width = len(features[TARGET])
    loads = [f"y{k} = simd.load_wide(y, {k} * stride + j)" for k in features[SOURCE].values()]
    source = _TEMPLATE.format(
        tile_bytes=TILE_BYTES,
        per_tile="\n    ".join(
            f"c{k} = simd.full_like(one, numbers[{k}])" for k in range(len(numbers))
        ),
        per_row="\n        ".join(
            f"x{k} = simd.full_like(one, x[{width} * i + {k}])" for k in range(width)
        ),
        per_pair="\n            ".join(loads + lines),
        result=result,
    )
    targets, sources = (Evaluator([node for node, _ in side]) for side in features.values())
    cycles = sum(_OPERATIONS[node.op][1] for node in nodes)
    return Program(source, numbers, targets, sources, differences, bool(jumps), cycles)


def _is_per_pair(node: Node) -> bool:
    return node.sides == BOTH


def _cheapened(root: Node, untouched: set[Node]) -> Node:
    """Rewrite for speed, at the cost of a rounding or two.

    Nodes that feed a comparison stay `untouched`, so that ties fall as they do in NumPy.
    """

    def times(factor: float, node: Node) -> Node:
        inner, more = without_factor(node)
        if 1e-30 < abs(factor * more) < 1e30:
            factor, node = factor * more, inner
        return apply(np.multiply, constant(factor), node)

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.sides != BOTH:
            return None
        if node.op is np.exp:
            return apply(np.exp2, times(1 / math.log(2), args[0]))
        if node.op is np.power and not args[1].sides and args[1].value % 1:
            return apply(np.exp2, times(args[1].value / math.log(2), apply(np.log, args[0])))
        if node.op in (np.log2, np.log10):
            return times(float(node.op(math.e)), apply(np.log, args[0]))
        if node in untouched:
            return None
        if node.op is np.multiply and not args[0].sides:
            return times(args[0].value, args[1])
        if node.op is np.divide and not args[1].sides and 1e-30 < abs(args[1].value) < 1e30:
            return times(1 / args[1].value, args[0])
        return None

    return rewritten(root, rule)
