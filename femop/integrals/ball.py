"""Quadrature over the parts of simplices that lie in a ball around the origin.

A simplex that the sphere crosses is cut flat between the points where its edges meet the sphere.
The gap between that cut and the sphere, seen from the centre, is a cap with a rule of its own.
The pieces of a conforming mesh then tile the ball, so no error comes from its shape.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..mesh import reference_rule
from ..runtime.arrays import Array

SIMPLICES = {1: "line", 2: "triangle", 3: "tetra"}
_LONGEST_EDGE = {1: 0.25, 2: 0.25, 3: 0.5}  # of a piece, in radii
_GENERIC_DIRECTION = np.sqrt([2.0, 3.0, 5.0])


class Patches(NamedTuple):
    """Rules on p patches: (p,) simplices that own them, (p, q, d) points and (p, q) weights."""

    owners: Array
    points: Array
    weights: Array


def ball_rules(simplices: Array, degree: int) -> Iterator[Patches]:
    """Yield rules that together cover the (n, d + 1, d) `simplices` within the unit ball."""
    dim = simplices.shape[2]
    pieces, owners = _bisected(simplices)
    outside = _squares(pieces) > 1
    order = np.argsort(outside, axis=1, kind="stable")
    pieces = np.take_along_axis(pieces, order[:, :, None], axis=1)
    counts = dim + 1 - outside.sum(axis=1)
    for inside in np.unique(counts[counts > 0]):
        chosen, whose = pieces[counts == inside], owners[counts == inside]
        inner, outer = chosen[:, :inside, None], chosen[:, None, inside:]
        crossings = _crossings(inner, outer - inner)
        corners = np.concatenate([inner, crossings], axis=2)
        for rows, columns in _staircases(*corners.shape[1:3]):
            yield Patches(whose, *_solid_rule(corners[:, rows, columns], degree))
        if inside <= dim and dim > 1:
            for rows, columns in _staircases(*crossings.shape[1:3]):
                # A cut through the edges' midpoints has the same orientation, and is never flat.
                outward = _determinants((inner + outer)[:, rows, columns] / 2 - chosen[:, :1])
                yield Patches(whose, *_cap_rule(crossings[:, rows, columns], outward, degree))


def may_touch(simplices: Array) -> Array:
    """Return which (n, d + 1, d) simplices are not clearly outside the unit ball."""
    centres = simplices.mean(axis=1)
    return np.einsum("nvd,nd->nv", simplices, centres).min(axis=1) <= np.sqrt(_squares(centres))


def _squares(vectors: Array) -> Array:
    return np.einsum("...d,...d->...", vectors, vectors)


def _determinants(rows: Array) -> Array:
    if rows.shape[1] == 3:
        return np.einsum("nd,nd->n", rows[:, 0], np.cross(rows[:, 1], rows[:, 2]))
    if rows.shape[1] == 2:
        return rows[:, 0, 0] * rows[:, 1, 1] - rows[:, 0, 1] * rows[:, 1, 0]
    return rows[:, 0, 0]


def _bisected(pieces: Array) -> tuple[Array, Array]:
    """Halve longest edges until all are short, and return the pieces with their simplices."""
    dim = pieces.shape[2]
    starts, ends = np.triu_indices(dim + 1, 1)
    owners, done = np.arange(len(pieces)), []
    while True:
        near = may_touch(pieces)
        pieces, owners = pieces[near], owners[near]
        middles = (pieces[:, starts] + pieces[:, ends]) / 2
        lengths = _squares(pieces[:, starts] - pieces[:, ends])
        # Neighbours must break ties alike, to split their common face in the same way.
        lengths *= 1 + 1e-7 * np.tanh(middles @ _GENERIC_DIRECTION[:dim])
        long = lengths.max(axis=1) > _LONGEST_EDGE[dim] ** 2
        done.append((pieces[~long], owners[~long]))
        if not long.any():
            break
        edges, rows = lengths[long].argmax(axis=1), np.arange(long.sum())
        first, second = pieces[long], pieces[long]
        first[rows, starts[edges]] = second[rows, ends[edges]] = middles[long, edges]
        pieces, owners = np.concatenate([first, second]), np.tile(owners[long], 2)
    return np.concatenate([p for p, _ in done]), np.concatenate([o for _, o in done])


def _crossings(starts: Array, edges: Array) -> Array:
    """Return where edges that start in the ball leave it."""
    length, along = _squares(edges), np.einsum("...d,...d->...", starts, edges)
    root = np.sqrt(np.maximum(along**2 + length * (1 - _squares(starts)), 0))
    return starts + ((root - along) / length)[..., None] * edges


@functools.cache
def _staircases(height: int, width: int) -> list[tuple[Array, Array]]:
    """Split a product of two simplices, its corners in a table, along paths through the table."""
    steps = np.arange(height + width - 2)
    descents = itertools.combinations(steps, height - 1)
    rows = [np.cumsum([0, *np.isin(steps, down)]) for down in descents]
    return [(row, np.arange(len(row)) - row) for row in rows]


def _solid_rule(corners: Array, degree: int) -> tuple[Array, Array]:
    points, weights = reference_rule(SIMPLICES[corners.shape[2]], degree)
    edges = corners[:, 1:] - corners[:, :1]
    return corners[:, :1] + points @ edges, np.outer(np.abs(_determinants(edges)), weights)


def _cap_rule(facets: Array, outward: Array, degree: int) -> tuple[Array, Array]:
    count, dim, _ = facets.shape
    across = reference_rule(SIMPLICES[dim - 1], degree + 2)
    along = reference_rule("line", max(degree - 1, 3))
    feet = facets[:, :1] + across.points @ (facets[:, 1:] - facets[:, :1])
    gaps = (1 / np.sqrt(_squares(feet)) - 1)[..., None]
    stretch = 1 + gaps * along.points[:, 0]
    weights = gaps * stretch ** (dim - 1) * np.outer(across.weights, along.weights)
    cones = _determinants(facets) * np.sign(outward)
    points = feet[:, :, None] * stretch[..., None]
    return points.reshape(count, -1, dim), weights.reshape(count, -1) * cones[:, None]
