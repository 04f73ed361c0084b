"""Compiled loops that integrate over the overlap of one shifted simplex with another."""

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compiled import compiled
from ..runtime.simd import load, pointer, store

_STACK = 20  # each of at most 4 faces splits a piece at most 4 times over
_VERTICES = 256  # a face makes at most 5 cuts in a piece, and leaves at most 3 pieces
_SECOND = 4  # a vertex is one vector: its coordinates in the first cell, then in the second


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
    stack, fractions = np.empty((_STACK, size), np.uintp), np.empty(_STACK)
    vertices, point = np.zeros((_VERTICES, 2 * _SECOND)), np.empty(2 * _SECOND)
    pool, row = pointer(vertices), np.intp(2 * _SECOND)
    # Bit k says that a vertex lies strictly inside, or outside, face k of the second cell.
    inside, outside = np.empty(_VERTICES, np.int64), np.empty(_VERTICES, np.int64)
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
                stack[0, v], inside[v], outside[v] = v, 0, 0
                for k in range(size):
                    place = places[0, v, k] + moves[0, k]
                    vertices[v, k], vertices[v, _SECOND + k] = k == v, place
                    inside[v] |= (place > 0) << k
                    outside[v] |= (place < -1e-14) << k
            top, made, fractions[0] = 0, size, 1.0
            while top >= 0:
                reached = crossed = 0
                for v in range(size):
                    reached |= inside[stack[top, v]]
                    crossed |= outside[stack[top, v]]
                if reached != (1 << size) - 1:
                    top -= 1
                elif crossed:  # split the piece where one of its edges crosses the first such face
                    bit, face, inner, outer = crossed & -crossed, 0, 0, 0
                    for v in range(1, size):
                        face = v if bit == 1 << v else face
                        inner = v if inside[stack[top, v]] & bit else inner
                        outer = v if outside[stack[top, v]] & bit else outer
                    i, j = stack[top, inner], stack[top, outer]
                    depth = vertices[i, _SECOND + face]
                    t = depth / (depth - vertices[j, _SECOND + face])
                    cut = (1 - t) * load(pool, row * np.intp(i)) + t * load(pool, row * np.intp(j))
                    store(pool, row * made, cut)
                    reached = crossed = 0
                    for k in range(size):
                        stack[top + 1, k] = stack[top, k]
                        reached |= (vertices[made, _SECOND + k] > 0) << k
                        crossed |= (vertices[made, _SECOND + k] < -1e-14) << k
                    inside[made] = reached & ~bit
                    outside[made] = crossed & ~bit & (outside[i] | outside[j])
                    stack[top, inner] = stack[top + 1, outer] = made
                    fractions[top + 1] = t * fractions[top]
                    fractions[top] *= 1 - t
                    top, made = top + 1, made + 1
                else:
                    if count + len(rule) > len(shares):
                        return pair
                    for q in range(len(rule)):
                        total = rule[q, 0] * load(pool, row * np.intp(stack[top, 0]))
                        for v in range(1, size):
                            total = total + rule[q, v] * load(pool, row * np.intp(stack[top, v]))
                        store(pointer(point), 0, total)
                        n = np.uintp(count)
                        for k in range(size):
                            coordinates[k, n], coordinates[size + k, n] = (
                                point[k],
                                point[_SECOND + k],
                            )
                        shares[n], chosen[n] = fractions[top] * rule[q, size], bond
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
