"""The Riemann sum as a SciPy linear operator."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from ..kernels import KernelError, KernelLike
from ..partitions import Partition
from ..runtime.arrays import Array, as_numbers
from ..sums import Assembly, Request
from .algebra import Explicit, Flipped
from .entries import Entries
from .problem import Problem, as_precision, as_tol

_EXPECTED_PRODUCTS = 10


class IntegralOperator(Explicit):
    """The matrix ωⱼ κ(xᵢ, ξⱼ), set up once for many products.

    Its shape is (m, n), or (m·c_out, n·c_in) for a matrix kernel, with each point's channels
    together. With `tol` above 0 it is a fixed approximation, whose relative 2-norm error is
    checked on seeded random vectors. The arguments are those of `integrate`. With an `executor`,
    a `dask.distributed.Client`, blocks of rows are set up and summed on its workers.

    `.T`, `.H` and `l2_adjoint()` share the set-up. Adding a sparse matrix gives a LinearOperator,
    and multiplying by one gives an array.
    """

    def __init__(
        self,
        kernel: KernelLike,
        part: Partition,
        at: ArrayLike | None = None,
        tol: float = 0.0,
        dtype: DTypeLike = np.float64,
        *,
        cut_cells: bool = False,
        executor: Any = None,
    ) -> None:
        self._problem = problem = Problem(kernel, part, at, cut_cells=cut_cells)
        self._precision = as_precision(dtype)
        expansion, geometry = problem.expansion, problem.geometry
        c_out, c_in = expansion.shape or (1, 1)
        m, n = len(geometry.targets), len(geometry.sources)
        request = Request(as_tol(tol), self._precision, products=_EXPECTED_PRODUCTS)
        self._composition = problem.composed()
        self._assembly: Any
        if executor is not None:
            from .remote import RemoteAssembly

            self._assembly = RemoteAssembly(executor, self._composition, request, _probes(n, c_in))
        elif request.tol:
            self._assembly = self._composition.checked(request, _probes(n, c_in)).assembly
        else:
            self._assembly = self._composition.assemble(request)
        kind = np.result_type(dtype, np.complex64) if expansion.is_complex else dtype
        super().__init__(kind, (m * c_out, n * c_in))

    @property
    def method(self) -> str:
        """The summation methods in use: dense, sparse, factored, grid, hierarchical, near field."""
        return self._assembly.method

    def l2_adjoint(self, weights: ArrayLike | None = None) -> Explicit:
        """Return K* with Σᵢ wᵢ conj(uᵢ) (Kv)ᵢ = Σⱼ ωⱼ conj(K*u)ⱼ vⱼ, which is Ω⁻¹ Kᴴ W.

        `weights` are the (m,) weights w of the points `at`. At the tags they default to ω.
        """
        geometry, m = self._problem.geometry, len(self._problem.geometry.targets)
        if weights is None and not geometry.same_points:
            raise ValueError("the L² adjoint needs the weights of the points `at`: pass weights")
        outer = as_numbers(geometry.weights if weights is None else weights, "weights")
        if outer.shape != (m,) or outer.dtype.kind == "c" or (outer <= 0).any():
            raise ValueError(f"weights must be {m} positive numbers, one for each point of `at`")
        c_out, c_in = self._problem.expansion.shape or (1, 1)
        unit = geometry.weights.max()  # keeps the weights of tiny cells within float32
        scales = np.repeat(unit / geometry.weights, c_in), np.repeat(outer / unit, c_out)
        return Flipped(self, True, *scales)

    def toarray(self) -> Array:
        return _finite(self._entries.dense(self.dtype))

    def tosparse(self) -> sparse.csr_array:
        matrix = self._entries.sparse().astype(self.dtype, copy=False)
        _finite(matrix.data)
        return matrix

    def diagonal(self) -> Array:
        return _finite(self._entries.diagonal().astype(self.dtype))

    @property
    def _entries(self) -> Entries:
        return Entries(self._composition, self._problem.expansion.is_complex)

    @functools.cached_property
    def _transposed(self) -> Assembly:
        return self._assembly.transposed()

    def _matmat(self, block: Array) -> Array:
        return self._multiply(self._assembly, block)

    def _rmatmat(self, block: Array) -> Array:
        return self._multiply(self._transposed, block.conj()).conj()

    def _multiply(self, assembly: Assembly, block: Array) -> Array:
        columns = as_numbers(block, "the vector")
        (m, n), count = assembly.sizes, columns.shape[1]
        c_out, c_in = assembly.shape or (1, 1)
        if not columns.size or not m:
            return np.zeros((m * c_out, count), self.dtype)
        sums = assembly.apply(columns.reshape(n, c_in, count).swapaxes(1, 2))
        return self._problem.finished(sums, self._precision).swapaxes(1, 2).reshape(-1, count)


def _finite(entries: Array) -> Array:
    if not np.isfinite(entries).all():
        raise KernelError(f"the kernel gives entries that are NaN or overflow {entries.dtype}")
    return entries


def _probes(count: int, channels: int) -> Array:
    """Return one random input of mixed signs, whose sums cancel, and one whose sums do not."""
    random = np.random.default_rng(0)
    return np.stack(
        [random.standard_normal((count, channels)), random.random((count, channels))], 1
    )
