"""Finds equal rows of integers in linear time: repeated cells, shared facets, shared new nodes."""

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.threads import run_ranges

_ROWS_PER_CALL = 1 << 20


def first_equal(rows: Array) -> Array:
    """Return, for each of the (n, k) int64 `rows`, the index of the first row equal to it."""
    rows = np.require(rows, np.int64, ["C", "W"])
    first = np.empty(len(rows), np.int64)
    bits = max(3 * len(rows) // 2, 1).bit_length()
    table = np.full(1 << bits, -1, np.int64)
    for start in range(0, len(rows), _ROWS_PER_CALL):
        _insert(rows, start, min(start + _ROWS_PER_CALL, len(rows)), table, bits, first)
    return first


def first_alike(nodes: Array) -> Array:
    """Return, for each of the (n, k) cells, the first one with the same nodes in any order."""
    return first_equal(sorted_rows(nodes))


def sorted_rows(nodes: Array) -> Array:
    """Return (n, k) integers with each row ascending. NumPy is slow on rows this short."""
    rows = np.array(nodes, np.int64, order="C")
    run_ranges(lambda start, stop: _sort(rows[start:stop]), len(rows), _ROWS_PER_CALL // 8)
    return rows


def find_cells(cells: Array, known: Array) -> Array:
    """Return the row of `known` that has the nodes of each of `cells`, or -1."""
    first = first_alike(np.concatenate([known, cells]))[len(known) :]
    return np.where(first < len(known), first, -1)


def number_distinct(first: Array) -> tuple[Array, Array]:
    """Return which rows are firsts, and each row's number when only the firsts are counted."""
    is_first = first == np.arange(len(first))
    return is_first, (np.cumsum(is_first) - 1)[first]


def least_per_owner(owners: Array, scores: Array, count: int) -> Array:
    """Return, for each of `count` owners, the index of its lowest score."""
    least = np.full(count, np.inf)
    np.minimum.at(least, owners, scores)
    winners = np.flatnonzero(scores == least[owners])
    chosen = np.empty(count, np.int64)
    chosen[owners[winners]] = winners
    return chosen


def fingerprints(count: int) -> Array:
    """Return (count, 2) fixed pseudo-random int64, one pair for each point.

    A sum of integer weights times these, wrapping around, identifies a combination of points
    whatever their order. Two different combinations agree with odds of about 2⁻¹⁰⁰.
    """
    return np.random.PCG64(0).random_raw((count, 2)).view(np.int64)


@compiled
def _sort(rows: Array) -> None:
    for row in range(len(rows)):
        for i in range(1, rows.shape[1]):
            moving = rows[row, i]
            for j in range(i):  # no branch depends on the data
                rows[row, j], moving = min(rows[row, j], moving), max(rows[row, j], moving)
            rows[row, i] = moving


@compiled
def _insert(rows: Array, start: int, stop: int, table: Array, bits: int, first: Array) -> None:
    mask = len(table) - 1
    for i in range(start, stop):  # apart from the probes, so that their cache misses overlap
        code = 0
        for j in range(rows.shape[1]):
            code = (code ^ (code >> 29) ^ rows[i, j]) * 0x2545F4914F6CDD1D
        first[i] = (code >> (64 - bits)) & mask
    for i in range(start, stop):
        slot = first[i]
        while table[slot] >= 0:
            differs = 0
            for j in range(rows.shape[1]):
                differs |= rows[table[slot], j] ^ rows[i, j]
            if differs == 0:
                break
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = i
        first[i] = table[slot]
