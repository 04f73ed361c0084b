"""Reconstructions that interpolate one value for each node of a mesh."""

import numpy as np
from scipy import sparse

from ..mesh import Mesh
from ..partitions import Partition
from ..runtime.arrays import Array
from ..runtime.threads import run_ranges
from .recovery import linear_fits, weighted_means
from .scheme import Receiver, Scheme

_BATCH = 1 << 13


class Nodal(Scheme):
    """Interpolates samples at the nodes."""

    method = "nodal"
    order = 2
    gradient_converges = True
    domain = "the mesh"
    corners_only = False

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self.coefficient_count = len(mesh.points)

    def weigh(self, points: Array, nearest: bool, gradient: bool, receive: Receiver) -> Array:
        locator = self._mesh.locator
        location = locator.find(points, nearest)

        def batch(start: int, stop: int) -> None:
            rows = np.arange(start, stop)
            receive(rows, locator.weights(location.take(rows), gradient, self.corners_only))

        run_ranges(batch, len(points), _BATCH)
        return location.cells < 0

    def evaluate(
        self, coefficients: Array, points: Array, nearest: bool, gradient: bool
    ) -> tuple[Array, Array]:
        if gradient:
            return super().evaluate(coefficients, points, nearest, gradient)
        locator = self._mesh.locator
        values, outside = locator.evaluate(coefficients, points, nearest, self.corners_only)
        return values[:, None], outside


class Mean(Nodal):
    """Gives each node the weighted mean of the samples in its cells."""

    method = "mean"
    order = 1
    gradient_converges = False
    corners_only = True  # a curved cell's own shape functions go negative

    def __init__(self, mesh: Mesh, part: Partition) -> None:
        super().__init__(mesh)
        self.to_coefficients = weighted_means(mesh, part)


class Linear(Nodal):
    """Gives each node the value of a linear fit to the samples around it."""

    method = "linear"

    def __init__(self, mesh: Mesh, part: Partition) -> None:
        super().__init__(mesh)
        self.to_coefficients: sparse.csr_array = linear_fits(mesh, part)
