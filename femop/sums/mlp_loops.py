"""The compiled loops that run a network over listed pairs, forward and backward.

Pairs pass in chunks whose features stay in the cache. BLAS and the activation are reached
through their addresses, so the loops compile once for each precision. Matrices are row-major.
"""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.simd import advance, call_address, lane_count, load, pointer, store

CHUNK = 256


class Machine(NamedTuple):
    """The layers after the first, and one thread's room to run them."""

    gemm: int
    activate: int
    sizes: Array  # BLAS takes all its arguments by reference: six sizes,
    letters: Array  # "NT",
    scalars: Array  # and 0 and 1
    widths: Array  # of the features, from the first layer's output on
    places: Array  # where each layer's (in, out) weight starts in `parameters`; its bias follows
    parameters: Array
    outer: bool  # the last layer is left out, and features meet values as an outer product
    features: Array  # this and the next two are (layers, room for a chunk)
    slopes: Array
    changes: Array
    scaled: Array  # a chunk's weighted values, then their gradients


class Work(NamedTuple):
    """Listed pairs, the first layer's two terms, and `width` columns of values from `start`."""

    rows: Array
    columns: Array
    weights: Array
    at_targets: Array
    at_sources: Array
    values: Array
    start: int
    width: int


@compiled
def _gemm(machine: Machine, flips: Any, sizes: Any, a: Any, b: Any, c: Any, keep: int) -> None:
    """c (m, n) = keep · c + a (m, k) @ b (k, n), where `flips` tell if a or b is transposed."""
    m, n, k = sizes
    s, letters, scalars = pointer(machine.sizes), pointer(machine.letters), pointer(machine.scalars)
    s[0], s[1], s[2], s[3], s[4] = n, m, k, k if flips[1] else n, m if flips[0] else k
    flags = advance(letters, flips[1]), advance(letters, flips[0])
    call_address(
        machine.gemm,
        (flags[0], flags[1], s, advance(s, 1), advance(s, 2), advance(scalars, 1),
         b, advance(s, 3), a, advance(s, 4), advance(scalars, keep), c, s),
    )  # fmt: skip


@compiled(inline=True)
def _row(array: Array, row: int) -> Any:
    return advance(pointer(array), row * array.shape[1])


@compiled(inline=True)
def _add(out: Any, a: Any, scale: Any, b: Any, count: int) -> None:
    """out = a + scale · b."""
    j, step = 0, lane_count(load(a, 0))
    while j + step <= count:
        store(out, j, load(a, j) + load(b, j) * scale)
        j += step
    for k in range(j, count):
        out[k] = a[k] + b[k] * scale


@compiled(inline=True)
def _add_product(out: Any, scale: Any, a: Any, b: Any, count: int) -> None:
    """out += scale · a · b."""
    j, step = 0, lane_count(load(a, 0))
    while j + step <= count:
        store(out, j, load(out, j) + load(a, j) * scale * load(b, j))
        j += step
    for k in range(j, count):
        out[k] += a[k] * scale * b[k]


@compiled(inline=True)
def _run_end(rows: Array, start: int, stop: int) -> int:
    """Return where the pairs of the target of pair `start` end."""
    end = start + 1
    while end < stop and rows[end] == rows[start]:
        end += 1
    return end


@compiled
def _evaluate(machine: Machine, work: Work, first: int, count: int) -> None:
    """Fill in every layer's features for a chunk, and in the outer mode its weighted values."""
    widths, features, one = machine.widths, machine.features, machine.scalars[1]
    rows, columns, at_targets, at_sources = (
        work.rows,
        work.columns,
        work.at_targets,
        work.at_sources,
    )
    no, yes, width = np.intp(0), np.intp(1), widths[0]
    for p in range(count):
        own, other = _row(at_targets, rows[first + p]), _row(at_sources, columns[first + p])
        _add(advance(pointer(features), p * width), own, one, other, width)
    for layer in range(len(widths)):
        out, width = _row(features, layer), widths[layer]
        if layer:
            weight = advance(pointer(machine.parameters), machine.places[layer - 1])
            bias = advance(weight, widths[layer - 1] * width)
            for p in range(count):
                _add(advance(out, p * width), bias, machine.scalars[0], bias, width)
            sizes = count, width, widths[layer - 1]
            _gemm(machine, (no, no), sizes, _row(features, layer - 1), weight, out, yes)
        if machine.outer or layer < len(widths) - 1:
            slopes = _row(machine.slopes, layer)
            call_address(machine.activate, (out, count * width, slopes, no, out, out))
    for p in range(count if machine.outer else 0):
        values = advance(_row(work.values, columns[first + p]), work.start)
        out, scale = advance(pointer(machine.scaled), p * work.width), work.weights[first + p]
        for c in range(work.width):
            out[c] = scale * values[c]


@compiled
def _contract(
    machine: Machine, work: Work, first: int, count: int, sums: Array, plain: Array
) -> None:
    """Add a chunk to its targets' sums; `plain` sums the weighted values, for the last bias."""
    last, no, yes = len(machine.widths) - 1, np.intp(0), np.intp(1)
    rows, width, features = work.rows, machine.widths[last], _row(machine.features, last)
    if not machine.outer:
        for p in range(count):
            out, scale = _row(sums, rows[first + p]), work.weights[first + p]
            values = advance(_row(work.values, work.columns[first + p]), work.start)
            own, c = advance(features, p * width), 0
            while c < work.width:
                _add_product(advance(out, c), scale, own, advance(values, c), width)
                c += width
        return
    p, scaled, one = 0, pointer(machine.scaled), machine.scalars[1]
    while p < count:
        row, run = rows[first + p], _run_end(rows, first + p, first + count) - first - p
        a, b = advance(scaled, p * work.width), advance(features, p * width)
        _gemm(machine, (yes, no), (work.width, width, run), a, b, _row(sums, row), yes)
        for k in range(run):
            _add(_row(plain, row), _row(plain, row), one, advance(a, k * work.width), work.width)
        p += run


@compiled
def forward(machine: Machine, work: Work, sums: Array, plain: Array) -> None:
    """Add all pairs to `sums`: (targets, columns), or (targets, columns · features) if outer."""
    for first in range(0, len(work.rows), CHUNK):
        count = min(CHUNK, len(work.rows) - first)
        _evaluate(machine, work, first, count)
        _contract(machine, work, first, count, sums, plain)


class Gradients(NamedTuple):
    """The gradients of a block. Pair p adds to row `slots[p]` of those of the sources."""

    slots: Array
    sums: Array  # given
    plain: Array  # given
    values: Array
    at_targets: Array
    at_sources: Array
    parameters: Array


@compiled
def _undo_contraction(machine: Machine, work: Work, first: int, count: int, of: Gradients) -> None:
    """Find the gradients of a chunk's last features, and add to those of the values."""
    last, no, yes = len(machine.widths) - 1, np.intp(0), np.intp(1)
    rows, width, features = work.rows, machine.widths[last], _row(machine.features, last)
    changes, scaled = _row(machine.changes, last), pointer(machine.scaled)
    if not machine.outer:
        for k in range(count * width):
            changes[k] = 0
        for p in range(count):
            given, scale = _row(of.sums, rows[first + p]), work.weights[first + p]
            values = advance(_row(work.values, work.columns[first + p]), work.start)
            back, c = _row(of.values, of.slots[first + p]), 0
            own, change = advance(features, p * width), advance(changes, p * width)
            while c < work.width:
                _add_product(advance(back, c), scale, own, advance(given, c), width)
                _add_product(change, scale, advance(values, c), advance(given, c), width)
                c += width
        return
    p = 0
    while p < count:
        row, run = rows[first + p], _run_end(rows, first + p, first + count) - first - p
        a, b, given = (
            advance(scaled, p * work.width),
            advance(features, p * width),
            _row(of.sums, row),
        )
        change = advance(changes, p * width)
        _gemm(machine, (no, no), (run, width, work.width), a, given, change, no)
        _gemm(machine, (no, yes), (run, work.width, width), b, given, a, no)
        for k in range(run):
            back, own = _row(of.values, of.slots[first + p + k]), advance(a, k * work.width)
            _add(own, own, machine.scalars[1], _row(of.plain, row), work.width)
            _add(back, back, work.weights[first + p + k], own, work.width)
        p += run


@compiled
def _undo_layers(machine: Machine, work: Work, first: int, count: int, of: Gradients) -> None:
    """Carry the gradients of a chunk's last features back to the parameters."""
    widths, one, no, yes = machine.widths, machine.scalars[1], np.intp(0), np.intp(1)
    for layer in range(len(widths) - 1, -1, -1):
        changes, width = _row(machine.changes, layer), widths[layer]
        if machine.outer or layer < len(widths) - 1:
            slopes = _row(machine.slopes, layer)
            for k in range(count * width):
                changes[k] *= slopes[k]
        if layer:
            before, place = widths[layer - 1], machine.places[layer - 1]
            gradient = advance(pointer(of.parameters), place)
            inputs, earlier = _row(machine.features, layer - 1), _row(machine.changes, layer - 1)
            _gemm(machine, (yes, no), (before, width, count), inputs, changes, gradient, yes)
            bias = advance(gradient, before * width)
            for p in range(count):
                _add(bias, bias, one, advance(changes, p * width), width)
            weight = advance(pointer(machine.parameters), place)
            _gemm(machine, (no, yes), (count, before, width), changes, weight, earlier, no)
    for p in range(count):
        change = advance(pointer(machine.changes), p * widths[0])
        own, other = (
            _row(of.at_targets, work.rows[first + p]),
            _row(of.at_sources, of.slots[first + p]),
        )
        _add(own, own, one, change, widths[0])
        _add(other, other, one, change, widths[0])


@compiled
def backward(
    machine: Machine, work: Work, sums: Array, plain: Array, of: Gradients, deep: bool
) -> None:
    """Add to the gradients of the values and, if `deep`, of the network.

    The features are computed again. So are the outer sums, which the last layer's gradient needs.
    """
    for first in range(0, len(work.rows), CHUNK):
        count = min(CHUNK, len(work.rows) - first)
        _evaluate(machine, work, first, count)
        if deep and machine.outer:
            _contract(machine, work, first, count, sums, plain)
        _undo_contraction(machine, work, first, count, of)
        if deep:
            _undo_layers(machine, work, first, count, of)
