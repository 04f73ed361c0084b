"""Finds the point of a cell that is nearest to a query, in the cell's own coordinates.

Both loops take pairs of a query and a cell, and keep each query's best so far. The quick search
only accepts a query that is in the cell; the thorough one also tries faces, edges and corners.
Vectors are triples, padded with zeros.
"""

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compiled import compiled

Triple = tuple[float, float, float]

_SLACK = 1e-12  # in reference coordinates
_SINGULAR = 1e-26  # squared, relative to the cell's size
_FREE_STEPS, _MOST_STEPS = 16, 80


@compiled(inline=True)
def _row(array: Array, i: int) -> Triple:
    width = array.shape[1]
    return array[i, 0], array[i, 1] if width > 1 else 0.0, array[i, 2] if width > 2 else 0.0


@compiled(inline=True)
def _dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled(inline=True)
def _add(a: Triple, factor: float, b: Triple) -> Triple:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@compiled(inline=True)
def _mix(rows: tuple[Triple, Triple, Triple], weights: Triple) -> Triple:
    total = _add((0.0, 0.0, 0.0), weights[0], rows[0])
    return _add(_add(total, weights[1], rows[1]), weights[2], rows[2])


@compiled(inline=True)
def _clip(xi: Triple, margin: float) -> Triple:
    low, high = -margin, 1 + margin
    return max(min(xi[0], high), low), max(min(xi[1], high), low), max(min(xi[2], high), low)


@compiled
def _nearest_in_flat(
    tangents: tuple[Triple, Triple, Triple],
    offset: Triple,
    walls: Array,
    faces: Array,
    facts: Array,
    thorough: bool,
) -> tuple[Triple, float, float]:
    """Minimise |offset - Σ ξᵢ tangentᵢ|, over the reference cell if thorough, else over all ξ.

    Returns ξ, the distance, and how far the free minimum is outside (inf if it is not unique).
    """
    floor = _dot(tangents[0], tangents[0]) + _dot(tangents[1], tangents[1])
    floor = _SINGULAR * (floor + _dot(tangents[2], tangents[2]))
    best, least, excess, crossed = (0.0, 0.0, 0.0), np.inf, np.inf, -1
    for face in range(len(faces) if thorough else 1):
        if face and not facts[face, 1] & crossed:
            continue  # the minimum is in a wall that the free minimum is behind
        rank = facts[face, 0]
        xi = faces[face, 0, 0], faces[face, 0, 1], faces[face, 0, 2]
        rest = _add(offset, -1.0, _mix(tangents, xi))
        # Gram-Schmidt, since normal equations would square the aspect ratio of a thin cell.
        edge_1 = edge_2 = unit_1 = unit_2 = (0.0, 0.0, 0.0)
        regular = True
        for k in range(rank):
            edge = faces[face, k + 1, 0], faces[face, k + 1, 1], faces[face, k + 1, 2]
            image = _mix(tangents, edge)
            share = -_dot(image, unit_1)
            image, edge = _add(image, share, unit_1), _add(edge, share, edge_1)
            share = -_dot(image, unit_2)
            image, edge = _add(image, share, unit_2), _add(edge, share, edge_2)
            squared = _dot(image, image)
            regular &= squared > floor
            scale = 1 / np.sqrt(squared)
            edge_1, unit_1 = edge_2, unit_2
            edge_2, unit_2 = _add((0.0, 0.0, 0.0), scale, edge), _add((0.0, 0.0, 0.0), scale, image)
            share = _dot(rest, unit_2)
            xi, rest = _add(xi, share, edge_2), _add(rest, -share, unit_2)
        if not regular:
            continue
        behind, outside = 0, 0.0
        for wall in range(len(walls)):
            height = _dot((walls[wall, 0], walls[wall, 1], walls[wall, 2]), xi) + walls[wall, 3]
            behind |= (height < 0) << wall
            outside = max(outside, -height)
        if face == 0:
            crossed, excess = behind, outside
        # The difference of squares, factored: it stays accurate far from the cell.
        apart = _mix(tangents, _add(best, -1.0, xi))
        nearer = least == np.inf or _dot(apart, _add(apart, -2.0, rest)) > 0
        if nearer and (outside <= _SLACK or not thorough):
            best, least = xi, np.sqrt(_dot(rest, rest))
            if face == 0:
                break
    return best, least, excess


@compiled
def project_on_simplices(
    points: Array,
    cells: Array,
    shape: tuple[Array, Array, Array],
    first_cell: int,
    queries: Array,
    pairs: tuple[Array, Array, Array],
    tolerance: float,
    thorough: bool,
    best: tuple[Array, Array, Array],
) -> None:
    """Improve `best` (cell, reference coordinates, distance) from one block of straight cells."""
    walls, faces, facts = shape
    pair_queries, pair_cells, gaps = pairs
    found, reference, distances = best
    last = cells.shape[1] - 1
    for pair in range(len(gaps)):
        i, cell = pair_queries[pair], pair_cells[pair] - first_cell
        if gaps[pair] >= distances[i] or not 0 <= cell < len(cells):
            continue
        origin = _row(points, cells[cell, 0])
        tangents = (
            _add(_row(points, cells[cell, 1]), -1.0, origin),
            _add(_row(points, cells[cell, 2 if last > 1 else 0]), -1.0, origin),
            _add(_row(points, cells[cell, 3 if last > 2 else 0]), -1.0, origin),
        )
        offset = _add(_row(queries, i), -1.0, origin)
        xi, distance, excess = _nearest_in_flat(tangents, offset, walls, faces, facts, thorough)
        if not thorough:
            distance = 0.0 if excess <= _SLACK and distance <= tolerance else np.inf
        if distance < distances[i]:
            found[i], distances[i] = cell + first_cell, distance
            for axis in range(last):
                reference[i, axis] = xi[axis]


@compiled
def _descend(
    terms: Array,
    exponents: Array,
    powers: Array,
    target: Triple,
    start: Triple,
    shape: tuple[Array, Array, Array],
    thorough: bool,
    stride: float,
) -> tuple[Triple, float, bool]:
    """Gauss-Newton on a polynomial in ξ - ½.

    The thorough search stays in the cell and never lets the distance grow. That would crawl along
    a thin, curved cell, so the quick one takes full steps, which ignore the cell's proportions.
    Returns ξ, the distance, and whether a collapsed edge or face was met.
    """
    walls, faces, facts = shape
    here = trial = goal = start
    step = (0.0, 0.0, 0.0)
    squared, slope, length, collapsed = np.inf, 0.0, 1.0, False
    for attempt in range(_MOST_STEPS if thorough else _FREE_STEPS):
        for axis in range(3):
            for n in range(1, powers.shape[2]):
                powers[0, axis, n] = powers[0, axis, n - 1] * (trial[axis] - 0.5)
                powers[1, axis, n] = powers[0, axis, n - 1] * n
        rest = target
        du = dv = dw = (0.0, 0.0, 0.0)
        for term in range(len(terms)):
            a, b, c = exponents[term, 0], exponents[term, 1], exponents[term, 2]
            u, v, w = powers[0, 0, a], powers[0, 1, b], powers[0, 2, c]
            vector = terms[term, 0], terms[term, 1], terms[term, 2]
            rest = _add(rest, -u * v * w, vector)
            du = _add(du, powers[1, 0, a] * v * w, vector)
            dv = _add(dv, u * powers[1, 1, b] * w, vector)
            dw = _add(dw, u * v * powers[1, 2, c], vector)
        gain = squared - _dot(rest, rest)
        if thorough and attempt > 1 and gain < 0.5 * slope * length and length > 1e-6:
            length *= max(slope * length / (2 * slope * length - gain), 0.1)
        else:
            here, squared, tangents = trial, _dot(rest, rest), (du, dv, dw)
            offset, last_goal = _add(rest, 1.0, _mix(tangents, here)), goal
            goal, distance, excess = _nearest_in_flat(
                tangents, offset, walls, faces, facts, thorough
            )
            collapsed |= excess == np.inf
            step = _add(goal, -1.0, here)
            move = _mix(tangents, step)
            size = _dot(du, du) + _dot(dv, dv) + _dot(dw, dw)
            if _dot(move, move) <= 1e-14 * squared + 1e-28 * size:
                return goal, distance if thorough or excess <= _SLACK else np.inf, collapsed
            drift = _add(goal, -1.0, last_goal)
            if not thorough and excess > _SLACK + 2 * np.sqrt(_dot(drift, drift)):
                break
            slope, length = _dot(rest, move), stride
        trial = _clip(_add(here, length, step), 0.25)
    return here, np.sqrt(squared) if thorough else np.inf, collapsed


@compiled
def project_on_polynomials(
    points: Array,
    cells: Array,
    shape: tuple[Array, Array, Array],
    basis: tuple[Array, Array, Array],
    first_cell: int,
    queries: Array,
    pairs: tuple[Array, Array, Array],
    tolerance: float,
    thorough: bool,
    best: tuple[Array, Array, Array],
) -> None:
    """Improve `best` from one block of any other cells.

    `basis` holds the monomials' exponents, their coefficients in each node's shape function, and
    the starting points: one near each node, then the centre.
    """
    exponents, coefficients, starts = basis
    pair_queries, pair_cells, gaps = pairs
    found, reference, distances = best
    degree = 1
    for exponent in exponents.flat:
        degree = max(degree, exponent)
    terms, powers = np.empty((len(exponents), 3)), np.empty((2, 3, degree + 1))
    for axis in range(3):
        powers[0, axis, 0], powers[1, axis, 0] = 1.0, 0.0
    for pair in range(len(gaps)):
        i, cell = pair_queries[pair], pair_cells[pair] - first_cell
        if gaps[pair] >= distances[i] or not 0 <= cell < len(cells):
            continue
        origin = _row(points, cells[cell, 0])
        target = _add(_row(queries, i), -1.0, origin)
        closest, least = 0, np.inf
        for term in range(len(terms)):
            terms[term, 0] = terms[term, 1] = terms[term, 2] = 0.0
        for node in range(cells.shape[1]):
            place = _add(_row(points, cells[cell, node]), -1.0, origin)
            apart = _add(target, -1.0, place)
            if _dot(apart, apart) < least:
                closest, least = node, _dot(apart, apart)
            for term in range(len(terms)):
                terms[term, 0] += coefficients[node, term] * place[0]
                terms[term, 1] += coefficients[node, term] * place[1]
                terms[term, 2] += coefficients[node, term] * place[2]
        # Each start gets a quick run, then a thorough one from where that ended. A curved cell
        # may have other minima: it also starts from the nearest node and, if the query may be
        # inside, from its first nodes.
        runs = 2 if degree == 1 else 4 + 2 * min(len(starts) - 1, 8) * (gaps[pair] <= tolerance)
        xi, collapsed = (0.0, 0.0, 0.0), False
        for run in range(runs + 1 if thorough else 1):
            bounded, stride = run % 2 == 1, 1.0
            node = len(starts) - 1 if run == 0 else closest if run == 2 else run // 2 - 2
            start = _clip(xi, 0.0) if bounded else _row(starts, node)
            if run == runs:  # short steps keep clear of a collapsed edge, where full ones stick
                if not collapsed:
                    break
                start, bounded, stride = _row(starts, closest), True, 0.8
            xi, distance, singular = _descend(
                terms, exponents, powers, target, start, shape, bounded, stride
            )
            collapsed |= singular
            if not thorough:
                distance = 0.0 if distance <= tolerance else np.inf
            if distance < distances[i]:
                found[i], distances[i] = cell + first_cell, distance
                for axis in range(reference.shape[1]):
                    reference[i, axis] = xi[axis]
            if distances[i] <= 1e-3 * tolerance:
                break
