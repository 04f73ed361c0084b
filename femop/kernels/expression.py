"""Real scalar expressions in the coordinates of a pair of points.

Equal expressions are one object, so common subexpressions are shared as they are built. Unlike
a computer algebra system, this keeps the order of the user's operations, and with it the
behaviour of NumPy at overflow, NaN and ties.
"""

import weakref
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ..runtime.arrays import Array

TARGET, SOURCE, BOTH = 1, 2, 3
JUMPS = frozenset({np.less, np.less_equal, np.equal, np.not_equal, np.floor})


class Node:
    """A NumPy function of other nodes, or else a leaf: a constant, x[value] or y[value].

    `sides` says which points it depends on. Truth values are the numbers 0 and 1.
    """

    __slots__ = ("__weakref__", "args", "op", "sides", "value")
    _known: ClassVar[MutableMapping[Any, "Node"]] = weakref.WeakValueDictionary()
    op: Any
    args: tuple["Node", ...]
    value: Any
    sides: int

    def __new__(cls, op: Any, args: tuple["Node", ...], value: Any, sides: int) -> "Node":
        key = (op, args, repr(value), sides)
        node = cls._known.get(key)
        if node is None:
            node = super().__new__(cls)
            node.op, node.args, node.value, node.sides = op, args, value, sides
            cls._known[key] = node
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.args, self.value, self.sides)


def constant(value: float) -> Node:
    return Node(None, (), float(value), 0)


def coordinate(side: int, axis: int) -> Node:
    return Node(None, (), axis, side)


ZERO, ONE = constant(0), constant(1)


def unless_zero(distance: Array, value: Array) -> Array:
    """The operation that drops a kernel's value where two points coincide."""
    return np.where(distance == 0, 0.0, value)


def apply(op: Any, *args: Node) -> Node:
    """Return the node for `op(*args)`, without operations on constants or by 0 and 1."""
    sides = 0
    for arg in args:
        sides |= arg.sides
    if not sides:
        with np.errstate(all="ignore"):
            return constant(op(*(arg.value for arg in args)))
    first, last = args[0], args[-1]
    if op is np.multiply:
        if not last.sides:
            first, last = args = last, first
        if first is ZERO or first is ONE:
            return last if first is ONE else ZERO
        if first is last and first.op is np.sqrt and _never_negative(first.args[0]):
            return first.args[0]
    elif op is np.add and first is ZERO:
        return last
    elif (op in (np.add, np.subtract) and last is ZERO) or (
        op is np.divide and (last is ONE or first is ZERO)
    ):
        return first
    elif op is np.where and (not first.sides or args[1] is last):
        return args[1] if first.value else last
    return Node(op, args, None, sides)


def _never_negative(node: Node) -> bool:
    if node.op is np.multiply and node.args[0] is node.args[1]:
        return True
    if node.op in (np.add, np.multiply, np.divide):
        return all(map(_never_negative, node.args))
    return not node.sides and node.value >= 0


def squared_distance(dim: int) -> Node:
    """Return |x - y|², the same node that `np.sum((x - y) ** 2)` traces to."""
    total = ZERO
    for axis in range(dim):
        difference = apply(np.subtract, coordinate(TARGET, axis), coordinate(SOURCE, axis))
        total = apply(np.add, total, apply(np.multiply, difference, difference))
    return total


def in_order(roots: Iterable[Node], enter: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """List the nodes under `roots`, each after its arguments; `enter` limits the descent."""
    listed: dict[Node, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, ready = stack.pop()
        if node in listed:
            continue
        if ready or not node.args or not enter(node):
            listed[node] = None
        else:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(listed)


def rewritten(root: Node, rule: Callable[[Node, list[Node]], Node | None]) -> Node:
    """Rebuild `root` from the leaves up; `rule(node, new_args)` gives a replacement or None."""
    new: dict[Node, Node] = {}
    for node in in_order([root]):
        args = [new[arg] for arg in node.args]
        new[node] = rule(node, args) or (apply(node.op, *args) if args else node)
    return new[root]


def swapped(root: Node) -> Node:
    """Return `root` with x and y exchanged."""
    return rewritten(
        root,
        lambda node, args: (
            coordinate(BOTH - node.sides, node.value) if node.sides and not args else None
        ),
    )


class Evaluator:
    """Evaluates expressions with NumPy, freeing each array after its last use."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self._roots = roots
        self._nodes = in_order(roots)
        self._last_user = {arg: node for node in self._nodes for arg in node.args}
        self._last_user.update({root: root for root in roots})
        # For each root that is a bare coordinate, its axis.
        self.axes = [root.value if root.sides and not root.args else None for root in roots]

    def __call__(self, x: Any, y: Any) -> list[Any]:
        """Return each root's values at points x (..., dx) and y (..., dy) that broadcast."""
        values: dict[Node, Any] = {}
        with np.errstate(all="ignore"):
            for node in self._nodes:
                if node.args:
                    result = node.op(*[values[arg] for arg in node.args])
                    values[node] = np.asarray(result, np.float64)
                    for arg in node.args:
                        if self._last_user[arg] is node:
                            values.pop(arg, None)
                elif node.sides:
                    values[node] = (x if node.sides == TARGET else y)[..., node.value]
                else:
                    values[node] = node.value
        return [values[root] for root in self._roots]
