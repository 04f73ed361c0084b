"""The compiled loops that drive a kernel's tile function over interaction lists.

They are compiled once and reach each kernel through its address. Sources are packed into a
tile that stays in the first-level cache while a group's targets pass over it, four at a time.
"""

from typing import Any

import numpy as np

from ..kernels.codegen import TILE_BYTES
from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.simd import (
    WIDE_BYTES,
    advance,
    call_address,
    full_like,
    lane_count,
    load,
    pointer,
    store,
    total,
)


@compiled(inline=True)
def _pack(
    ranges: Array, place: int, done: int, last: int, y: Array, index: Array, packed: Array
) -> tuple[int, int, int, int]:
    """Fill the tile with the next sources, starting `done` into `ranges[place]`.

    Returns the new place and progress, the count, and the count padded to whole vectors.
    """
    count = 0
    while place < last and count < len(index):
        start = ranges[place, 0] + done
        more = min(ranges[place, 1] - start, len(index) - count)
        for j in range(more):
            index[np.uintp(count + j)] = start + j
        count += more
        done += more
        if start + more == ranges[place, 1]:
            place, done = place + 1, 0
    step = WIDE_BYTES // y.itemsize
    padded = (count + step - 1) // step * step
    for j in range(count, padded):
        index[j] = index[count - 1]
    for feature in range(y.shape[1]):
        for j in range(padded):
            packed[feature, j] = y[index[j], feature]
    return place, done, count, padded


@compiled(inline=True)
def _contract(block: Any, width: int, charges: Any, mirror: bool, own: Any, back: Any) -> Any:
    """Return four rows of `block` times `charges`; if `mirror`, add `own` times them to `back`."""
    a = b = c = d = full_like(load(block, 0), 0.0)
    for j in range(0, width, lane_count(a)):
        q = load(charges, j)
        ka, kb = load(block, j), load(block, width + j)
        kc, kd = load(block, 2 * width + j), load(block, 3 * width + j)
        a, b, c, d = a + ka * q, b + kb * q, c + kc * q, d + kd * q
        if mirror:
            store(back, j, load(back, j) + ka * own[0] + kb * own[1] + kc * own[2] + kd * own[3])
    return total(a), total(b), total(c), total(d)


@compiled
def multiply(
    tile: int,
    numbers: Array,
    x: Array,
    y: Array,
    groups: Array,
    offsets: Array,
    ranges: Array,
    charges: Array,
    sums: Array,
    mirrored: Array,
) -> None:
    """Add each group's sums to `sums`, and write its effect on its sources to `mirrored`.

    Both are filled in the order of the lists. `sums` has three spare rows; an empty `mirrored`
    means that none is wanted.
    """
    size, channels = TILE_BYTES // y.itemsize, charges.shape[1]
    mirror = len(mirrored) > 0
    index = np.empty(size, np.uintp)
    packed = np.empty((y.shape[1] + 1, size), y.dtype)
    block = np.empty((4, size), y.dtype)
    q = np.empty((channels, size), y.dtype)
    back = np.empty((channels, size), y.dtype)
    row = column = 0
    for group in range(len(groups)):
        first, last = groups[group, 0], groups[group, 1]
        place, done = offsets[group], 0
        while place < offsets[group + 1]:
            place, done, count, width = _pack(
                ranges, place, done, offsets[group + 1], y, index, packed
            )
            for c in range(channels):
                for j in range(width):
                    q[c, j] = charges[index[j], c] if j < count else 0
                    back[c, j] = 0
            for i in range(first, last, 4):
                rows = min(4, last - i)
                targets = advance(pointer(x), i * x.shape[1])
                out = pointer(block)
                call_address(tile, (targets, rows, pointer(packed), width, pointer(numbers), out))
                for j in range(rows * width, 4 * width):
                    out[j] = 0
                for c in range(channels):
                    own = q[0, 0], q[0, 0], q[0, 0], q[0, 0]
                    if mirror:
                        own = (
                            charges[i, c],
                            charges[min(i + 1, last - 1), c],
                            charges[min(i + 2, last - 1), c],
                            charges[min(i + 3, last - 1), c],
                        )
                    start = c * size
                    four = _contract(
                        out, width, advance(pointer(q), start), mirror, own,
                        advance(pointer(back), start),
                    )  # fmt: skip
                    for k in range(4):
                        sums[np.uintp(row + i - first + k), c] += four[k]
            if mirror:
                for c in range(channels):
                    for j in range(count):
                        mirrored[np.uintp(column + j), c] = back[c, j]
                column += count
        row += last - first


@compiled
def collect(
    groups: Array, offsets: Array, ranges: Array, sums: Array, mirrored: Array, result: Array
) -> None:
    """Add what `multiply` left in `sums` and `mirrored` to the rows of `result`."""
    channels = result.shape[1]
    row = column = 0
    for group in range(len(groups)):
        first, last = groups[group, 0], groups[group, 1]
        out, part = advance(pointer(result), first * channels), advance(pointer(sums), row)
        for k in range((last - first) * channels):
            out[k] += part[k]
        row += (last - first) * channels
        for place in range(offsets[group], offsets[group + 1] if len(mirrored) else 0):
            start, stop = ranges[place, 0], ranges[place, 1]
            out, back = (
                advance(pointer(result), start * channels),
                advance(pointer(mirrored), column),
            )
            for k in range(max(last - start, 0) * channels, (stop - start) * channels):
                out[k] += back[k]
            column += (stop - start) * channels


@compiled
def fill(
    tile: int,
    numbers: Array,
    x: Array,
    y: Array,
    groups: Array,
    offsets: Array,
    ranges: Array,
    widths: Array,
    values: Array,
) -> None:
    """Write each group's matrix of kernel values to `values`, one after another."""
    size = TILE_BYTES // y.itemsize
    index = np.empty(size, np.uintp)
    packed = np.empty((y.shape[1] + 1, size), y.dtype)
    line = np.empty(size, y.dtype)
    start = 0
    for group in range(len(groups)):
        first, last = groups[group, 0], groups[group, 1]
        place, done, column = offsets[group], 0, 0
        while place < offsets[group + 1]:
            place, done, count, width = _pack(
                ranges, place, done, offsets[group + 1], y, index, packed
            )
            for i in range(first, last):
                target = advance(pointer(x), i * x.shape[1])
                call_address(
                    tile, (target, 1, pointer(packed), width, pointer(numbers), pointer(line))
                )
                out = advance(pointer(values), start + (i - first) * widths[group] + column)
                for j in range(count):
                    out[j] = line[j]
            column += count
        start += (last - first) * widths[group]
