"""Turns an expression into the source of a tile function.

`tile(x, rows, y, columns, numbers, out)` fills `out[i, j]`, whose rows are `columns` long. It
reads features: the parts of the expression that depend on one point only, which are evaluated
once per point beforehand. `x` holds one row of features per target, and `y` one row of
TILE_BYTES per feature. Constants arrive in `numbers`, so new values need no new code.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.simd import WIDE_BYTES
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
from .intervals import value_range
from .structure import is_difference, without_factor
from .tilecache import compile_tile
from .vectormath import EXP2_RANGE, SINE_RANGE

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
    np.exp2: ("vectormath.exp2{variant}({0})", 7),
    np.log: ("vectormath.log({0})", 13),
    np.sin: ("vectormath.sin{variant}({0})", 9),
    np.cos: ("vectormath.cos{variant}({0})", 9),
    np.tanh: ("vectormath.tanh({0})", 12),
}

_TEMPLATE = """\
from femop.kernels import vectormath
from femop.runtime import simd


def tile(x, rows, y, columns, numbers, out):
    one = simd.full_like(simd.load_wide(y, 0), 1.0)
    step = simd.lane_count(one)
    stride = step * {vectors}
    kept = simd.scratch(one, {kept})
    {constants}
    for i in range(rows):
        {passes}
"""
_VECTORS = TILE_BYTES // WIDE_BYTES


class Program(NamedTuple):
    """A tile function's source, and what to feed it."""

    template: str  # with a gap for the variant of each of `calls`
    calls: list[Node]
    numbers: list[float]
    targets: Evaluator  # of the features
    sources: Evaluator
    differences: list[tuple[int, int, float]]  # features f, g and a sign, used only as f - sign·g
    has_jumps: bool
    cycles: float

    def compiled(self, precision: str, boxes: tuple[Array, Array] | None = None) -> Any:
        """Return the C function. It is quicker if the points are known to lie in (2, d) `boxes`."""
        variants = [_variant(call, precision, boxes) if boxes else "" for call in self.calls]
        return compile_tile(self.template.format(*variants), precision, not self.has_jumps)


def _variant(call: Node, precision: str, boxes: tuple[Array, Array]) -> str:
    low, high = value_range(call.args[0], np.hstack(boxes), boxes[0].shape[1])
    limit = (EXP2_RANGE if call.op is np.exp2 else SINE_RANGE)[precision]
    if -limit < low and high < limit:
        return "_bounded"
    return "_decaying" if call.op is np.exp2 and high < limit / 2 else ""


def generate(root: Node) -> Program | None:
    """Return the program for `root`, or None if it uses a function with no vector code."""
    jumps = [node for node in in_order([root]) if node.op in JUMPS and node.sides == BOTH]
    root = _cheapened(root, untouched=set(in_order(jumps)))
    nodes = [node for node in in_order([root], _is_per_pair) if _is_per_pair(node)]
    if any(node.op not in _OPERATIONS for node in nodes):
        return None
    writer = _Writer(_stages(nodes))
    template = writer.source(root)
    targets, sources = (Evaluator([node for node, _ in side]) for side in writer.features.values())
    cycles = sum(_OPERATIONS[node.op][1] for node in nodes)
    facts = writer.differences, bool(jumps), cycles
    return Program(template, writer.calls, writer.numbers, targets, sources, *facts)


def _stages(nodes: list[Node]) -> dict[Node, int]:
    """Number the passes over a row: short loops overlap their iterations, and long ones stall.

    Stage 0 is plain arithmetic, stage 1 its roots and quotients, and each elementary function
    starts a stage of its own.
    """
    elementary = [node for node in nodes if "vectormath" in _OPERATIONS[node.op][0]]
    stages: dict[Node, int] = {}
    for node in nodes:
        stages[node] = max(stages.get(arg, 0) for arg in node.args)
        if node in elementary:
            stages[node] = 2 + elementary.index(node)
        elif elementary and node.op in (np.sqrt, np.divide):
            stages[node] = max(stages[node], 1)
    return stages


class _Writer:
    """Writes the passes, and collects the numbers and features that they read."""

    def __init__(self, stages: dict[Node, int]) -> None:
        self.numbers: list[float] = []
        self.features: dict[int, dict[tuple[Node, Node | None], int]] = {TARGET: {}, SOURCE: {}}
        self.differences: list[tuple[int, int, float]] = []
        self.calls: list[Node] = []
        self._stages = stages
        self._names = {node: f"t{k}" for k, node in enumerate(stages)}
        crossing = (a for node in stages for a in node.args if stages.get(a, np.inf) < stages[node])
        self._kept = {node: k for k, node in enumerate(dict.fromkeys(crossing))}

    def source(self, root: Node) -> str:
        last = self._stages.get(root, 0)
        bodies = {stage: self._body(stage) for stage in sorted({last, *self._stages.values()})}
        bodies[last].append(f"simd.store(out, i * columns + j, {self._operand(root, None, last)})")
        loops = {stage: ["for j in range(0, columns, step):", *bodies[stage]] for stage in bodies}
        if 1 in loops:  # the divider works two vectors ahead, beside the first polynomial
            del loops[1]
            loops[2] = [
                "for k in range(0, columns + 2 * step, step):",
                *("j = min(k, columns - step)", *bodies[1]),
                *("j = max(k - 2 * step, 0)", *bodies[2]),
            ]
        width = len(self.features[TARGET])
        targets = [f"x{k} = simd.full_like(one, x[{width} * i + {k}])" for k in range(width)]
        constants = (f"c{k} = simd.full_like(one, numbers[{k}])" for k in range(len(self.numbers)))
        return _TEMPLATE.format(
            vectors=_VECTORS,
            kept=_VECTORS * len(self._kept) or 1,
            constants="\n    ".join(constants),
            passes="\n        ".join(targets + ["\n            ".join(a) for a in loops.values()]),
        )

    def _body(self, stage: int) -> list[str]:
        lines = []
        for node in (node for node, own in self._stages.items() if own == stage):
            owner = node if is_difference(node) else None
            if owner:
                f, g = (self._slot(arg, owner) for arg in sorted(node.args, key=lambda a: a.sides))
                self.differences.append((f, g, -1.0 if node.op is np.add else 1.0))
            operands = (self._operand(arg, owner, stage) for arg in node.args)
            code = _OPERATIONS[node.op][0].format(*operands, variant=f"{{{len(self.calls)}}}")
            self.calls += [node] * ("{" in code)
            lines.append(f"{self._names[node]} = {code}")
            if node in self._kept:
                lines.append(
                    f"simd.store(kept, {self._kept[node]} * stride + j, {self._names[node]})"
                )
        return lines

    def _slot(self, node: Node, owner: Node | None) -> int:
        side = self.features[node.sides]
        return side.setdefault((node, owner), len(side))

    def _operand(self, node: Node, owner: Node | None, stage: int) -> str:
        if node.sides == BOTH:
            if self._stages[node] == stage:
                return self._names[node]
            return f"simd.load_wide(kept, {self._kept[node]} * stride + j)"
        if node.sides == TARGET:
            return f"x{self._slot(node, owner)}"
        if node.sides == SOURCE:
            return f"simd.load_wide(y, {self._slot(node, owner)} * stride + j)"
        self.numbers.append(node.value)
        return f"c{len(self.numbers) - 1}"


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
