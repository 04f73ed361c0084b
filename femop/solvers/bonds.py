"""A quadrature rule for the bond z = y - x, over the ball in which a kernel lives.

The bonds lie on rings, spaced to suit the cells. Their radii are Gauss points for the kernel's
own profile as the weight, so singular, narrow and constant kernels are served alike.
"""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from ..integrals.cut_terms import paired_values
from ..kernels import KernelError
from ..kernels.expansion import Expansion
from ..mesh import Mesh, reference_rule
from ..runtime.arrays import Array

_SPACING = {1: 0.1, 2: 0.4, 3: 0.6}  # between bonds, in cell diameters
_FEW_CELLS = {1: 2000, 2: 2000, 3: 100}  # fewer cells than this can afford closer bonds
_MOST_RINGS = {1: 200, 2: 24, 3: 6}  # more come only near the centre, on graded meshes
_DEEPEST_GRADING = {1: 64, 2: 16, 3: 4}
_OCTAVES = 80
_SPHERE_ORDERS = {50: 11, 86: 15, 110: 17, 146: 19, 194: 23, 302: 29, 434: 35, 590: 41}

Profile = Callable[[Array], Array]


def bond_rule(
    kernel: Expansion, radius: float, mesh: Mesh, degree: int, power: int
) -> tuple[Array, Array]:
    """Return (k, d) bonds, sorted along the first axis, and their (k,) weights.

    The rule holds -z with each z. It is meant for the kernel times a function that vanishes like
    |z| ** `power`, and is made of polynomials of `degree` on the cells.
    """
    dim = mesh.dim
    radius = min(radius, float(np.linalg.norm(np.ptp(mesh.points, axis=0))))
    spacing = _SPACING[dim] * min(len(mesh.volumes) / _FEW_CELLS[dim], 1) ** (0.6 / dim)
    spacing /= 1 + abs(degree - 1) / 2  # jumps and higher degrees both need more
    count = max(degree + 2, 3 if dim == 3 else 4)
    profile, closest = _profile(kernel, mesh, radius)
    extent = mesh.volumes.sum() ** (1 / dim)
    bonds: list[Array] = []
    weights: list[Array] = []
    for low, high in _panels(kernel, radius, mesh, count, spacing):
        for r, weight in _rings(profile, low, high, count, dim - 1 + power, closest):
            # The boundary puts kinks into the integrand, the more so the longer the bond.
            fewest = 40 * r / radius * math.sqrt(min(2 * radius / extent, 2))
            steps = max(math.pi * r * count / (high - low), fewest if dim == 2 else fewest / 2)
            directions, shares = _half_sphere(dim, steps, seed=len(bonds))
            bonds += [r * directions, -r * directions]
            weights += [weight / r**power * shares] * 2
    order = np.argsort(np.concatenate(bonds)[:, 0], kind="stable")
    return np.concatenate(bonds)[order], np.concatenate(weights)[order]


def _panels(
    kernel: Expansion, radius: float, mesh: Mesh, count: int, spacing: float
) -> list[tuple[float, float]]:
    """Return intervals of r for `count` rings each. Short bonds must resolve the small cells."""
    typical = np.average(mesh.diameters, weights=mesh.volumes)
    widest = count * max(spacing * typical, radius / _MOST_RINGS[mesh.dim])
    narrowest = widest * max(mesh.diameters.min() / typical, 1 / _DEEPEST_GRADING[mesh.dim])
    edges = [radius]
    while edges[-1] > 1.01 * narrowest:
        edges.append(edges[-1] - min(widest, edges[-1] / 2))
    jumps = {min(term.core.radius or radius, radius) for term in kernel.terms}
    edges = [edge for edge in edges if all(abs(edge - jump) > 0.1 * narrowest for jump in jumps)]
    return list(itertools.pairwise(sorted({0.0, *edges, *jumps})))


def _profile(kernel: Expansion, mesh: Mesh, radius: float) -> tuple[Profile, float]:
    """Return a map from (n,) distances to (n, samples) values, and the least distance for it."""
    directions = np.random.default_rng(0).standard_normal((6, mesh.dim))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = mesh.centroids[np.linspace(0, len(mesh.centroids) - 1, len(directions)).astype(int)]
    points = 0 * points if kernel.stationary else points

    def profile(r: Array) -> Array:
        values = paired_values(kernel, points, points[:, None] + r[:, None] * directions[:, None])
        # A kernel need not be defined outside the mesh.
        values = np.where(np.isnan(values) & (not kernel.stationary), 0, values)
        return values.swapaxes(0, 1).reshape(len(r), -1)

    return profile, max(radius * 2.0**-_OCTAVES, 1e-12 * float(np.abs(points).max()))


def _rings(
    profile: Profile, low: float, high: float, count: int, power: int, closest: float
) -> Iterator[tuple[float, float]]:
    """Yield the radii and weights of a rule for ∫ r ** power · κ(r) · polynomial(r) dr."""
    edges = np.linspace(low, high, 65)
    if not low:
        octaves = max(int(math.log2(edges[1] / closest)), 2)
        edges = np.concatenate([edges[1] * 0.5 ** np.arange(octaves, 0, -1), edges[1:]])
    r, widths = _composite(edges, 6)
    values = profile(r)
    masses = widths * r**power * np.abs(values).mean(axis=1)
    if not np.isfinite(masses).all():
        raise KernelError(
            f"the kernel is not finite at a distance of {r[~np.isfinite(masses)][-1]}"
        )
    signs = np.sign(values.real)
    changes_sign = (np.maximum.accumulate(signs) * np.minimum.accumulate(signs) < 0).any(axis=1)
    if not low and masses[:6].sum() > 2e-3 * masses.sum():
        raise KernelError(
            f"the kernel grows too fast toward x = y: this form needs less than r^-{power + 1}"
        )
    if not low and changes_sign.any():
        middle = r[changes_sign.argmax()] / 2
        yield from _rings(profile, 0, middle, count, power, closest)
        low = middle
    elif np.count_nonzero(masses) > count and not changes_sign.any():
        radii, weights = _gauss(r, masses, count)
        sizes = np.abs(profile(radii)).mean(axis=1)
        if sizes.all():
            yield from zip(radii, weights / sizes, strict=True)
            return
    r, widths = _composite(np.array([low, high]), 3 * count)
    yield from zip(r, widths * r**power, strict=True)


def _composite(edges: Array, count: int) -> tuple[Array, Array]:
    points, weights = reference_rule("line", 2 * count - 1)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * points[:, 0]).ravel(), (widths * weights).ravel()


def _gauss(points: Array, masses: Array, count: int) -> tuple[Array, Array]:
    """Return the Gauss rule of a discrete measure, by the method of Golub and Welsch."""
    scaled = points / np.average(points, weights=masses) - 1
    powers = np.vander(scaled, count, increasing=True) * np.sqrt(masses)[:, None]
    orthonormal = np.linalg.qr(powers).Q
    nodes, vectors = np.linalg.eigh((orthonormal.T * points) @ orthonormal)
    return nodes, masses.sum() * vectors[0] ** 2


def _half_sphere(dim: int, steps: float, seed: int) -> tuple[Array, Array]:
    """Return one of each pair of opposite directions, about π / `steps` apart, with weights."""
    if dim == 1:
        return np.ones((1, 1)), np.ones(1)
    if dim == 2:
        count = 2 * math.ceil(max(steps, 12) / 2)
        angles = (np.arange(count) + 0.5) * np.pi / count
        return np.column_stack([np.cos(angles), np.sin(angles)]), np.full(count, np.pi / count)
    from scipy.integrate import lebedev_rule

    size = min(_SPHERE_ORDERS, key=lambda size: abs(size - 4 * steps**2 / np.pi))
    directions, weights = lebedev_rule(_SPHERE_ORDERS[size])
    # Each ring is turned differently, or all would line up with the cells of a regular mesh.
    directions = directions.T @ np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3))).Q
    upper = directions[:, 0] > 0
    return directions[upper], weights[upper]
