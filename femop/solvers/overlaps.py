"""Compiled loops that integrate over the overlap of one shifted simplex with another."""

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compiled import compiled

_STACK = 20  # each of at most 4 faces splits a piece at most 4 times over


@compiled
def overlap_points(
    axes: tuple[int, ...],
    corners: Array,
    slopes: Array,
    pairs: Array,
    bonds: Array,
    rule: Array,
    coordinates: Array,
    shares: Array,
    chosen: Array,
    stops: Array,
) -> int:
    """Place a rule on {x in the first cell: x + z in the second}, for each pair and bond z.

    `axes` has d entries, which fixes the loops' lengths when they are compiled. `slopes` are the
    gradients of the cells' barycentric coordinates, and a row of `rule` is such coordinates and a
    weight. Each point gets its `coordinates` in both cells, its share of the first cell and the
    index of its bond. Returns how many pairs found room; pair p's points end at `stops[p + 1]`.
    """
    dim = len(axes)
    size = dim + 1
    places = np.empty((2, size, size))  # [side, corner, k]: the corner as the other cell sees it
    highest, moves = np.empty((2, size)), np.empty((2, size))
    stack, fractions = np.empty((_STACK + 1, size, size)), np.empty(_STACK + 1)
    count = stops[0] = 0
    for pair in range(len(pairs)):
        least, most = np.inf, -np.inf
        for side in range(2):
            own, other = pairs[pair, side], pairs[pair, 1 - side]
            for k in range(size):
                highest[side, k] = -np.inf
                for v in range(size):
                    place = 1.0 if k == 0 else 0.0
                    for a in range(dim):
                        place += slopes[other, k, a] * (corners[own, v, a] - corners[other, 0, a])
                    places[side, v, k] = place
                    highest[side, k] = max(highest[side, k], place)
        first, second = pairs[pair, 0], pairs[pair, 1]
        for v in range(size):
            for k in range(size):
                gap = corners[second, k, 0] - corners[first, v, 0]
                least, most = min(least, gap), max(most, gap)
        start, stop = 0, len(bonds)
        while start < stop:
            middle = (start + stop) // 2
            start, stop = (middle + 1, stop) if bonds[middle, 0] < least else (start, middle)

        for bond in range(start, len(bonds)):
            if bonds[bond, 0] > most:
                break
            margin = np.inf
            for k in range(size):
                forth = back = 0.0
                for a in range(dim):
                    forth += slopes[second, k, a] * bonds[bond, a]
                    back -= slopes[first, k, a] * bonds[bond, a]
                moves[0, k], moves[1, k] = forth, back
                margin = min(margin, min(highest[0, k] + forth, highest[1, k] + back))
            if margin <= 0:
                continue
            for v in range(size):
                for k in range(size):
                    stack[0, v, k] = places[0, v, k] + moves[0, k]
            top, fractions[0] = 0, 1.0
            while top >= 0:
                face = inner = outer = -1
                margin = np.inf
                for k in range(size):
                    low = high = 0
                    for v in range(1, size):
                        low = v if stack[top, v, k] < stack[top, low, k] else low
                        high = v if stack[top, v, k] > stack[top, high, k] else high
                    margin = min(margin, stack[top, high, k])
                    if stack[top, low, k] < -1e-14 and face < 0:
                        face, inner, outer = k, high, low
                if margin <= 0:
                    top -= 1
                elif face >= 0:  # split the piece where one of its edges crosses that face
                    depth = stack[top, inner, face]
                    t = depth / (depth - stack[top, outer, face])
                    for k in range(size):
                        for v in range(size):
                            stack[top + 1, v, k] = stack[top, v, k]
                        cut = (1 - t) * stack[top, inner, k] + t * stack[top, outer, k]
                        stack[top, inner, k] = stack[top + 1, outer, k] = 0.0 if k == face else cut
                    fractions[top + 1] = t * fractions[top]
                    fractions[top] *= 1 - t
                    top += 1
                else:
                    if count + len(rule) > len(shares):
                        return pair
                    for q in range(len(rule)):
                        for k in range(size):
                            place = 0.0
                            for v in range(size):
                                place += rule[q, v] * stack[top, v, k]
                            stack[_STACK, 0, k] = coordinates[size + k, count] = place
                        for k in range(size):
                            place = moves[1, k]
                            for v in range(size):
                                place += stack[_STACK, 0, v] * places[1, v, k]
                            coordinates[k, count] = place
                        shares[count], chosen[count] = fractions[top] * rule[q, size], bond
                        count += 1
                    top -= 1
        stops[pair + 1] = count
    return len(pairs)


@compiled(reorder=True)
def gram_matrices(shapes: Array, weights: Array, stops: Array, out: Array) -> None:
    """Set out[p, c, a, b] to the sum of weights[c] · shapes[a] · shapes[b] over pair p's points."""
    for pair in range(len(out)):
        start, stop = np.uint64(stops[pair]), np.uint64(stops[pair + 1])
        for c in range(len(weights)):
            for a in range(len(shapes)):
                for b in range(a + 1):
                    total = 0.0
                    for n in range(start, stop):
                        total += weights[c, n] * shapes[a, n] * shapes[b, n]
                    out[pair, c, a, b] = out[pair, c, b, a] = total
