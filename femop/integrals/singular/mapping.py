"""Carries quadrature points between a cell, its affine frame and its reference cell."""

import math

import numpy as np

from ...mesh import CellType, find_reference
from ...runtime.arrays import Array
from ...runtime.compiled import compiled

_BELOW_APEX = 1 - 1e-9  # where a pyramid's reference coordinates still mean something


def in_space(array: Array) -> Array:
    """Return a writable copy whose last axis is filled up to three with zeros."""
    filled = np.zeros((*array.shape[:-1], 3), array.dtype)
    filled[..., : array.shape[-1]] = array
    return filled


def affine_frames(points: Array, kind: CellType, nodes: Array) -> Array:
    """Return the (cells, 4, 3) origin and axes of undistorted cells."""
    ends = [int(np.abs(kind.reference - axis).sum(axis=1).argmin()) for axis in np.eye(kind.dim)]
    frames = np.zeros((len(nodes), 4, 3))
    frames[:, : kind.dim + 1, : points.shape[1]] = points[nodes[:, [0, *ends]]]
    frames[:, 1 : kind.dim + 1] -= frames[:, :1]
    return frames


def tangent_frames(
    points: Array, kind: CellType, nodes: Array, x: Array, close: Array
) -> tuple[Array, Array]:
    """Return frames that touch distorted cells, and the cells' monomial coefficients.

    Both are relative to each cell's own x. A frame touches nearest to x if that is `close`.
    """
    reference = np.tile(kind.centre, (len(nodes), 1))
    if close.any():
        reference[close] = find_reference(points, kind, nodes[close], x[close])[0]
    offsets = in_space(points[nodes] - x[:, None])
    position = (kind.shape(reference)[:, None] @ offsets)[:, 0]
    solid = kind.to_solid(reference)
    if kind.family == "pyramid":
        reference[:, 2] = reference[:, 2].clip(max=1 - 1e-6)
    slopes = kind.gradients(reference)
    axes = np.linalg.solve(slopes @ kind.to_solid(kind.reference), slopes @ offsets)
    frames = np.zeros((len(nodes), 4, 3))
    frames[:, 0], frames[:, 1 : kind.dim + 1] = position - (solid[:, None] @ axes)[:, 0], axes
    return frames, kind.coefficients @ offsets


def dual_axes(frames: Array, dim: int) -> Array:
    """Return (cells, 3, 3) rows that take an offset from a frame's origin to its coordinates."""
    a, b, c = np.moveaxis(frames[:, 1:], 1, 0)
    if dim == 1:
        return frames[:, 1:] / np.sum(a * a, axis=1)[:, None, None]
    if dim == 2:
        c = np.cross(a, b)
    duals = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b) * (dim == 3)], axis=1)
    return duals / np.sum(a * duals[:, 0], axis=1)[:, None, None]


@compiled
def weigh_monomials(
    frames: Array, duals: Array, cells: Array, x: Array, rows: Array, ends: Array, dim: int,
    tapered: bool, shapes: Array, shape_powers: Array, powers: Array, out: Array, weighted: Array,
) -> None:  # fmt: skip
    """Fill `weighted` with each point's weight times the monomials of its reference coordinates.

    If there are `shapes`, the points of `out` first move from their frames onto the true cells,
    and their weights take the density there.
    """
    here, table, bent = np.empty(3), np.ones((3, 5)), np.empty((4, 3))
    start = 0
    for pair in range(len(ends)):
        cell, row = cells[pair], rows[pair]
        for k in range(start, ends[pair]):
            for i in range(3):
                total = 0.0
                for j in range(3):
                    total += duals[cell, i, j] * (out[j, k] + (x[row, j] - frames[cell, 0, j]))
                here[i] = total
            shrink = 1 / (1 - min(here[2], _BELOW_APEX)) if tapered else 1.0
            here[0], here[1] = here[0] * shrink, here[1] * shrink
            for i in range(3):  # table[i, 1 + p] is the power p
                table[i, 2], table[i, 3] = here[i], here[i] * here[i]
                table[i, 4] = table[i, 3] * here[i]
            if len(shapes):
                for j in range(3):
                    bent[0, j] = bent[1, j] = bent[2, j] = bent[3, j] = 0.0
                for term in range(len(shape_powers)):
                    p, q, r = shape_powers[term, 0], shape_powers[term, 1], shape_powers[term, 2]
                    a, b, c = table[0, p + 1], table[1, q + 1], table[2, r + 1]
                    for j in range(3):
                        factor = shapes[cell, term, j]
                        bent[3, j] += factor * (a * b * c)
                        bent[0, j] += factor * (p * table[0, p] * b * c)
                        bent[1, j] += factor * (q * a * table[1, q] * c)
                        bent[2, j] += factor * (r * a * b * table[2, r])
                length = area = volume = distance = 0.0
                for j in range(3):
                    p, q = (j + 1) % 3, (j + 2) % 3
                    normal = bent[0, p] * bent[1, q] - bent[0, q] * bent[1, p]
                    length += bent[0, j] * bent[0, j]
                    area += normal * normal
                    volume += normal * bent[2, j]
                    distance += out[j, k] * out[j, k]
                density = abs(volume) if dim == 3 else math.sqrt(area if dim == 2 else length)
                out[3, k] *= density * shrink * shrink
                if distance > 1e-14 * length:  # any nearer, the frame is the more accurate
                    for j in range(3):
                        out[j, k] = bent[3, j]
            for term in range(len(powers)):
                p, q, r = powers[term, 0], powers[term, 1], powers[term, 2]
                weighted[term, k] = out[3, k] * table[0, p + 1] * table[1, q + 1] * table[2, r + 1]
        start = ends[pair]
