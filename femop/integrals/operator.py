"""The Riemann sum as a SciPy linear operator."""

import functools

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse.linalg import LinearOperator

from ..kernels import KernelLike
from ..partitions import Partition
from ..runtime.arrays import Array, as_numbers
from ..sums import Assembly, Request, assemble, checked_sum
from .problem import Problem, as_precision, as_tol

_EXPECTED_PRODUCTS = 10


class IntegralOperator(LinearOperator):
    """The matrix ωⱼ κ(xᵢ, ξⱼ), set up once for many products.

    Its shape is (m, n), or (m·c_out, n·c_in) for a matrix kernel, with each point's channels
    together. With `tol` above 0 it is a fixed approximation, whose relative 2-norm error is
    checked on seeded random vectors. The arguments are those of `integrate`.
    """

    def __init__(
        self,
        kernel: KernelLike,
        part: Partition,
        at: ArrayLike | None = None,
        tol: float = 0.0,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self._problem = problem = Problem(kernel, part, at)
        self._precision = as_precision(dtype)
        expansion, geometry = problem.expansion, problem.geometry
        c_out, c_in = expansion.shape or (1, 1)
        m, n = len(geometry.targets), len(geometry.sources)
        request = Request(as_tol(tol), self._precision, products=_EXPECTED_PRODUCTS)
        if request.tol:
            self._assembly, _ = checked_sum(expansion, geometry, request, _probes(n, c_in))
        else:
            self._assembly = assemble(expansion, geometry, request)
        kind = np.result_type(dtype, np.complex64) if expansion.is_complex else dtype
        super().__init__(kind, (m * c_out, n * c_in))

    @property
    def method(self) -> str:
        """The summation methods in use: dense, sparse, factored, grid or hierarchical."""
        return self._assembly.method

    @functools.cached_property
    def _transposed(self) -> Assembly:
        return self._assembly.transposed()

    def _matmat(self, block: Array) -> Array:
        return self._multiply(self._assembly, block)

    def _rmatmat(self, block: Array) -> Array:
        return self._multiply(self._transposed, block.conj()).conj()

    def _rmatvec(self, vector: Array) -> Array:
        return self._rmatmat(vector.reshape(-1, 1))

    def _multiply(self, assembly: Assembly, block: Array) -> Array:
        columns = as_numbers(block, "the vector")
        (m, n), count = assembly.sizes, columns.shape[1]
        c_out, c_in = assembly.shape or (1, 1)
        if not columns.size:
            return np.zeros((m * c_out, count), self.dtype)
        sums = assembly.apply(columns.reshape(n, c_in, count).swapaxes(1, 2))
        return self._problem.finished(sums, self._precision).swapaxes(1, 2).reshape(-1, count)


def _probes(count: int, channels: int) -> Array:
    """Return one random input of mixed signs, whose sums cancel, and one whose sums do not."""
    random = np.random.default_rng(0)
    return np.stack(
        [random.standard_normal((count, channels)), random.random((count, channels))], 1
    )
