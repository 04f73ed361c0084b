"""Linear operators that combine with sparse matrices, and their transposes."""

import abc
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from ..runtime.arrays import Array
from ..runtime.memory import require_memory


class Composable(LinearOperator):
    """An operator that takes sparse matrices as operands, as do its sums and multiples."""

    def dot(self, x: Any) -> Any:
        return _composable(super().dot(self._densified(x)))

    def matmat(self, X: Any) -> Any:
        return super().matmat(self._densified(X))

    def rmatmat(self, X: Any) -> Any:
        return super().rmatmat(self._densified(X))

    def __rmul__(self, x: Any) -> Any:
        return self.T.dot(x.T).T if sparse.issparse(x) else _composable(super().__rmul__(x))

    def __add__(self, x: Any) -> Any:
        return _composable(super().__add__(aslinearoperator(x) if sparse.issparse(x) else x))

    __radd__ = __add__

    def __rsub__(self, x: Any) -> Any:
        return (-self).__add__(x)

    def __neg__(self) -> Any:
        return self * -1

    def __truediv__(self, x: Any) -> Any:
        return _composable(super().__truediv__(x))

    def _transpose(self) -> Any:
        return _composable(super()._transpose())

    def _adjoint(self) -> Any:
        return _composable(super()._adjoint())

    def _rmatvec(self, vector: Array) -> Array:
        return self._rmatmat(vector.reshape(-1, 1))

    def _densified(self, x: Any) -> Any:
        if not sparse.issparse(x):
            return x
        require_memory(
            32.0 * sum(self.shape) * (x.shape[1] if x.ndim == 2 else 1),
            f"the dense product with a sparse matrix of shape {x.shape}",
            "wrap that matrix in scipy.sparse.linalg.aslinearoperator, to compose the two",
        )
        return x.toarray()


class _Composed(Composable):
    def __init__(self, inner: LinearOperator) -> None:
        super().__init__(inner.dtype, inner.shape)
        self._inner = inner

    def _matmat(self, block: Array) -> Array:
        return self._inner.matmat(block)

    def _rmatmat(self, block: Array) -> Array:
        return self._inner.rmatmat(block)


def _composable(result: Any) -> Any:
    return _Composed(result) if isinstance(result, LinearOperator) else result


class Explicit(Composable, abc.ABC):
    """An operator that can list its entries."""

    @abc.abstractmethod
    def toarray(self) -> Array:
        """Return the dense matrix, or raise MemoryError. Its entries are exact, whatever `tol`."""

    @abc.abstractmethod
    def tosparse(self) -> sparse.csr_array:
        """Return the nonzero entries, or raise MemoryError. It suits a kernel with a radius."""

    @abc.abstractmethod
    def diagonal(self) -> Array:
        """Return the main diagonal, without forming the matrix."""

    def _transpose(self) -> "Explicit":
        return Flipped(self, conjugated=False)

    def _adjoint(self) -> "Explicit":
        return Flipped(self, conjugated=True)


class Flipped(Explicit):
    """diag(left) · Aᵀ · diag(right), with A conjugated or not."""

    def __init__(
        self, inner: Explicit, conjugated: bool, left: Any = 1.0, right: Any = 1.0
    ) -> None:
        super().__init__(inner.dtype, inner.shape[::-1])
        self._inner, self._conjugated = inner, conjugated
        real = np.finfo(self.dtype).dtype
        self._left, self._right = (
            np.broadcast_to(np.asarray(scale, real), size)[:, None]
            for scale, size in zip((left, right), self.shape, strict=True)
        )

    def _matmat(self, block: Array) -> Array:
        return self._left * self._through(self._inner._rmatmat, self._right * np.asarray(block))

    def _rmatmat(self, block: Array) -> Array:
        return self._right * self._through(self._inner._matmat, self._left * np.asarray(block))

    def _through(self, product: Any, block: Array) -> Array:
        return product(block) if self._conjugated else product(block.conj()).conj()

    def toarray(self) -> Array:
        matrix = self._inner.toarray().T
        matrix *= self._left
        matrix *= self._right.T
        return np.conjugate(matrix, matrix) if self._conjugated else matrix

    def tosparse(self) -> sparse.csr_array:
        matrix = (self._inner.tosparse().T * self._left * self._right.T).tocsr()
        return matrix.conj() if self._conjugated else matrix

    def diagonal(self) -> Array:
        size = min(self.shape)
        entries = self._inner.diagonal() * self._left[:size, 0] * self._right[:size, 0]
        return entries.conj() if self._conjugated else entries
