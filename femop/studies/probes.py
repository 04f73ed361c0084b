"""What a study feeds an operator, and where and how it measures the output."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..fields import Field
from ..kernels import as_kernel
from ..mesh import Mesh
from ..neural import Affine, Function, NeuralOperator, size_of
from ..partitions import Partition, partition
from ..runtime.arrays import Array, as_count, as_points, frozen
from .norms import Norm, norm_named

_INTERIOR_QUERIES = 768
_NODE_QUERIES = 256


def smooth_inputs(mesh: Mesh, count: int = 3, channels: int = 1, seed: int = 0) -> list[Function]:
    """Return seeded functions from (n, d) points to (n, channels) values of order one.

    Each is a sum of three plane waves, with wavelengths of one to three times the mesh's size.
    """
    generator = np.random.default_rng(as_count(seed, "seed"))
    origin, shape = mesh.points.min(axis=0), (as_count(channels, "channels", 1), 3)

    def draw() -> Function:
        directions = generator.standard_normal((len(origin), *shape))
        lengths = size_of(mesh) * generator.uniform(1, 3, shape)
        waves = 2 * np.pi * directions / (np.linalg.norm(directions, axis=0) * lengths)
        return functools.partial(_waves, origin, waves, generator.uniform(0, 2 * np.pi, shape))

    return [draw() for _ in range(as_count(count, "count", 1))]


def _waves(origin: Array, waves: Array, phases: Array, points: Array) -> Array:
    return 0.8 * np.cos(np.tensordot(points - origin, waves, 1) + phases).sum(axis=2)


def input_channels(operator: NeuralOperator, tag_dim: int, query_dim: int) -> int:
    """Return the channels that the operator's first matrix takes, or 1 if none says."""
    if operator.lift is not None:
        return operator.lift.matrix.shape[1] if isinstance(operator.lift, Affine) else 1
    for layer in operator.layers:
        shape = np.shape(layer.local)
        if not shape and layer.kernel is not None:
            later = operator.layers[operator.layers.index(layer) + 1 :]
            dim = tag_dim if any(each.kernel is not None for each in later) else query_dim
            shape = as_kernel(layer.kernel).shape(dim, tag_dim)
        if shape:
            return shape[1]
    return 1


@dataclass(frozen=True)
class Gauge:
    """Query points, and a norm over them. A finite power needs weights."""

    points: Array
    weights: Array | None
    norm: Norm

    def read(self, field: Field) -> Array:
        """Return a batch of fields as the (batch, m, k) numbers that the norm is taken of."""
        values = field(self.points)
        return self.joined(values, field.gradient(self.points)) if self.norm.sobolev else values

    @staticmethod
    def joined(values: Array, gradients: Array) -> Array:
        """Return (batch, m, c) values followed by their (batch, m, c, d) gradients."""
        return np.concatenate([values, gradients.reshape(*values.shape[:2], -1)], axis=2)

    def each(self, values: Array) -> Array:
        """Return the norm of each member of a (batch, m, k) batch; channels are Euclidean."""
        lengths = np.hypot.reduce(np.abs(values), axis=2, dtype=np.float64)
        largest = lengths.max(axis=1)
        if self.weights is None:
            return largest
        shares = lengths / np.where(largest > 0, largest, 1)[:, None]
        return largest * (shares**self.norm.power @ self.weights) ** (1 / self.norm.power)

    def __call__(self, values: Array) -> float:
        """Return the largest norm in a batch."""
        return float(self.each(values).max())


def gauge_for(at: ArrayLike | Mesh | Partition | None, mesh: Mesh, norm: str, seed: int) -> Gauge:
    """Return the gauge at the user's points, or at seeded points all over `at` or `mesh`."""
    chosen = norm_named(norm)
    weighted = np.isfinite(chosen.power)
    domain = mesh if at is None else at.mesh if isinstance(at, Partition) else at
    if chosen.sobolev and isinstance(domain, Mesh) and domain.dim < domain.points.shape[1]:
        raise ValueError(
            f"the {chosen.label} norm needs a domain that fills its space, but this one is "
            f"{domain.dim}D in {domain.points.shape[1]}D: use sup or l2"
        )
    if isinstance(at, Partition):
        return Gauge(at.tags, at.weights if weighted else None, chosen)
    if isinstance(domain, Mesh):
        points, weights = _interior_points(domain, seed)
        if not (weighted or chosen.sobolev):  # a reconstruction has no gradient at a node
            points = np.concatenate([points, _nodes(domain)])
        return Gauge(frozen(points), weights if weighted else None, chosen)
    if weighted:
        raise ValueError(
            f"the {chosen.label} norm needs weights: give `at` as a Partition or a Mesh, or None"
        )
    points = as_points(np.asanyarray(at), "the query points `at`")
    if not len(points):
        raise ValueError("a study needs at least one query point, but `at` is empty")
    return Gauge(frozen(points), None, chosen)


def _interior_points(mesh: Mesh, seed: int) -> tuple[Array, Array]:
    """Return a stratified random rule. Tags or nodes alone would flatter an interpolant."""
    draws = -(-_INTERIOR_QUERIES // len(mesh.volumes))
    # Seeds that differ from those of the study's own random tags.
    seeds = np.random.default_rng(seed).integers(1 << 31, size=draws).tolist()
    parts = [partition(mesh, "random", seed=each) for each in seeds]
    points = np.concatenate([part.tags for part in parts])
    weights = np.concatenate([part.weights for part in parts]) / draws
    if len(points) <= 2 * _INTERIOR_QUERIES:
        return points, weights
    step = weights.sum() / _INTERIOR_QUERIES
    marks = step * (np.arange(_INTERIOR_QUERIES) + 0.5)
    chosen, hits = np.unique(np.searchsorted(np.cumsum(weights), marks), return_counts=True)
    return points[chosen], step * hits


def _nodes(mesh: Mesh) -> Array:
    """Return some of the nodes, with the outermost: errors often peak on the boundary."""
    spread = np.linspace(0, len(mesh.points) - 1, _NODE_QUERIES).astype(int)
    outermost = [mesh.points.argmin(axis=0), mesh.points.argmax(axis=0)]
    return mesh.points[np.unique(np.concatenate([spread, *outermost]))]
