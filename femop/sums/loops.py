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
    VECTOR_BYTES,
    WIDE_BYTES,
    advance,
    call_address,
    full_like,
    lane_count,
    load,
    pointer,
    scratch,
    store,
    total,
)

_BLOCK_VECTORS = 4 * TILE_BYTES // VECTOR_BYTES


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


@compiled(inline=True)
def _contract_channels(
    block: Any, width: int, index: Array, count: int, charges: Any, channels: int
) -> Any:
    """Return four rows of `block` times one vector of channels of each source's `charges`."""
    a = b = c = d = full_like(load(block, 0), 0.0)
    for j in range(count):
        q = load(charges, np.intp(index[np.uintp(j)]) * channels)
        a, b = a + q * block[j], b + q * block[width + j]
        c, d = c + q * block[2 * width + j], d + q * block[3 * width + j]
    return a, b, c, d


@compiled(inline=True)
def _mirror_channels(
    block: Any, width: int, count: int, charges: Any, rows: Any, back: Any, channels: int
) -> None:
    """Add to each source's `back` its column of `block` times the charges of the four `rows`."""
    a, b = load(charges, rows[0] * channels), load(charges, rows[1] * channels)
    c, d = load(charges, rows[2] * channels), load(charges, rows[3] * channels)
    for j in range(count):
        upper = load(back, j * channels) + a * block[j] + b * block[width + j]
        store(back, j * channels, upper + c * block[2 * width + j] + d * block[3 * width + j])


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
    q = np.empty((channels, size), y.dtype)
    back = np.empty((channels, size), y.dtype)
    # Whole vectors of channels run across the lanes. For the others, the sources do.
    lanes = VECTOR_BYTES // y.itemsize
    whole = channels // lanes * lanes
    vector = load(pointer(packed), 0)
    out, staged = scratch(vector, _BLOCK_VECTORS), scratch(vector, 4)
    row = column = 0
    for group in range(len(groups)):
        first, last = groups[group, 0], groups[group, 1]
        place, done = offsets[group], 0
        while place < offsets[group + 1]:
            place, done, count, width = _pack(
                ranges, place, done, offsets[group + 1], y, index, packed
            )
            for c in range(whole, channels):
                for j in range(width):
                    q[c, j] = charges[index[j], c] if j < count else 0
                    back[c, j] = 0
            effects = advance(pointer(mirrored), column * channels)
            for j in range(count * channels if mirror and whole else 0):
                effects[j] = 0
            for i in range(first, last, 4):
                height = min(4, last - i)
                targets = advance(pointer(x), i * x.shape[1])
                call_address(tile, (targets, height, pointer(packed), width, pointer(numbers), out))
                for j in range(height * width, 4 * width):
                    out[j] = 0
                rows = i, min(i + 1, last - 1), min(i + 2, last - 1), min(i + 3, last - 1)
                totals = advance(pointer(sums), (row + i - first) * channels)
                for c in range(0, whole, lanes):
                    some = advance(pointer(charges), c)
                    vectors = _contract_channels(out, width, index, count, some, channels)
                    for k in range(4):
                        store(staged, k * lanes, vectors[k])
                        for lane in range(lanes):
                            totals[k * channels + c + lane] += staged[k * lanes + lane]
                    if mirror:
                        _mirror_channels(
                            out, width, count, some, rows, advance(effects, c), channels
                        )
                for c in range(whole, channels):
                    own = q[c, 0], q[c, 0], q[c, 0], q[c, 0]
                    if mirror:
                        own = (
                            charges[rows[0], c], charges[rows[1], c],
                            charges[rows[2], c], charges[rows[3], c],
                        )  # fmt: skip
                    some, other = advance(pointer(q), c * size), advance(pointer(back), c * size)
                    four = _contract(out, width, some, mirror, own, other)
                    for k in range(4):
                        totals[k * channels + c] += four[k]
            if mirror:
                for c in range(whole, channels):
                    for j in range(count):
                        effects[j * channels + c] = back[c, j]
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
