"""Reads from an expression the facts that choose a summation method.

Every test is on the expression's form, so a "yes" is certain and a "no" only costs speed.
"""

from collections import Counter
from typing import Any

import numpy as np

from .expression import BOTH, ONE, SOURCE, TARGET, Node, apply, constant, in_order, swapped

_EVEN = (np.absolute, np.cos, np.cosh)
_ODD = (np.sin, np.tanh, np.sinh, np.arctan)
_COMMUTATIVE = (np.maximum, np.minimum, np.equal, np.not_equal, np.hypot)


def linear_parts(root: Node) -> dict[Node, float]:
    """Write `root` as Σ factor · part, with parts that are neither sums nor constant multiples."""
    parts: dict[Node, dict[Node, float]] = {}
    for node in in_order([root], lambda node: _linear_step(node) is not None):
        parts[node] = {node: 1.0} if node.sides else {ONE: node.value}
        if step := _linear_step(node):
            parts[node] = {}
            for arg, scale in step:
                for part, factor in parts[arg].items():
                    parts[node][part] = parts[node].get(part, 0.0) + scale * factor
    return {part: factor for part, factor in parts[root].items() if factor}


def is_difference(node: Node) -> bool:
    """Whether `node` is f(x) ± g(y), whose two halves may be huge beside it."""
    return node.op in (np.add, np.subtract) and {a.sides for a in node.args} == {TARGET, SOURCE}


def _linear_step(node: Node) -> list[tuple[Node, float]] | None:
    if node.op in (np.add, np.subtract) and node.sides == BOTH and not is_difference(node):
        return [(node.args[0], 1.0), (node.args[1], 1.0 if node.op is np.add else -1.0)]
    inner, factor = _scaled(node)
    return None if inner is node else [(inner, factor)]


def _scaled(node: Node) -> tuple[Node, float]:
    if node.op is np.multiply and not node.args[0].sides:
        return node.args[1], node.args[0].value
    if node.op is np.divide and not node.args[1].sides and node.args[1].value:
        return node.args[0], 1 / node.args[1].value
    return node, 1.0


def without_factor(node: Node) -> tuple[Node, float]:
    """Split `node` into an expression and the constant that multiplies it."""
    inner, factor = _scaled(node)
    if inner is node:
        return (node, 1.0) if node.sides else (ONE, node.value)
    inner, more = without_factor(inner)
    return inner, factor * more


def is_symmetric(root: Node) -> bool:
    """Whether exchanging x and y changes only the order of sums and products."""
    mirror = swapped(root)
    numbers: dict[Any, int] = {}
    forms: dict[Node, tuple[float, Counter[Any]]] = {}  # a factor, and atoms with their powers

    def atom(*key: Any) -> Counter[Any]:
        return Counter({numbers.setdefault(key, len(numbers)): 1})

    def number(node: Node) -> int:
        return numbers.setdefault(frozenset(forms[node][1].items()), len(numbers))

    summands: dict[Node, Counter[Any]] = {}
    for node in in_order([root, mirror]):
        keys = [(number(arg), forms[arg][0]) for arg in node.args]
        if not node.args:
            forms[node] = (1.0, atom(node)) if node.sides else (node.value, Counter())
        elif node.op in (np.add, np.subtract):
            terms: Counter[Any] = Counter()
            signs = (1.0, 1.0 if node.op is np.add else -1.0)
            for arg, key, sign in zip(node.args, keys, signs, strict=True):
                for (which, factor), count in summands.get(arg, Counter([key])).items():
                    terms[which, sign * factor] += count
            summands[node] = terms
            listed = sorted(terms.elements())
            negated = sorted((which, -factor) for which, factor in listed)
            forms[node] = (1.0 if listed >= negated else -1.0, atom(*max(listed, negated)))
        elif node.op is np.multiply or (node.op is np.divide and keys[1][1]):
            (left, powers), (right, others) = (forms[arg] for arg in node.args)
            powers = powers.copy()
            (powers.update if node.op is np.multiply else powers.subtract)(others)
            forms[node] = (left * right if node.op is np.multiply else left / right, powers)
        elif node.op in _EVEN + _ODD:
            which, factor = keys[0]
            sign = -1.0 if factor < 0 and node.op in _ODD else 1.0
            forms[node] = (sign, atom(node.op, which, abs(factor)))
        else:
            forms[node] = (1.0, atom(node.op, *(sorted(keys) if node.op in _COMMUTATIVE else keys)))
    factor = forms[root][0]
    return bool(0 < abs(factor) < np.inf) and forms[root] == forms[mirror]


def is_stationary(root: Node) -> bool:
    """Whether `root` depends on x - y alone."""
    drifts: dict[Node, dict[int, float] | None] = {}  # per axis, as both points move together
    for node in in_order([root]):
        args: list[Any] = [drifts[arg] for arg in node.args]
        inner, factor = _scaled(node)
        if not node.args:
            drifts[node] = {node.value: 1.0} if node.sides else {}
        elif None in args:
            drifts[node] = None
        elif node.op in (np.add, np.subtract):
            sign = 1 if node.op is np.add else -1
            both = {a: args[0].get(a, 0) + sign * args[1].get(a, 0) for a in args[0] | args[1]}
            drifts[node] = {axis: rate for axis, rate in both.items() if rate}
        elif inner is not node:
            drifts[node] = {axis: factor * rate for axis, rate in (drifts[inner] or {}).items()}
        else:
            drifts[node] = None if any(args) else {}
    return drifts[root] == {}


def separated(root: Node, most: int = 256) -> list[tuple[Node, Node]] | None:
    """Write `root` as Σ f(x)·g(y) if it is a sum of at most `most` such products.

    Differences such as x - y are never multiplied out: far from the origin that loses all digits.
    """
    found: dict[Node, list[tuple[Node, Node]]] = {}
    for node in in_order([root], lambda node: node.sides == BOTH):
        if node.sides != BOTH:
            found[node] = [(ONE, node) if node.sides == SOURCE else (node, ONE)]
            continue
        first, last = found[node.args[0]], found[node.args[-1]]
        if node.op in (np.add, np.subtract) and not is_difference(node):
            sign = constant(1 if node.op is np.add else -1)
            found[node] = first + [(apply(np.multiply, sign, f), g) for f, g in last]
        elif node.op is np.multiply or (node.op is np.divide and len(last) == 1):
            found[node] = [
                (apply(node.op, f, p), apply(node.op, g, q)) for f, g in first for p, q in last
            ]
        else:
            return None
        if len(found[node]) > most:
            return None
    return found[root]
