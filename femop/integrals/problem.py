"""Checks a kernel against its points and values, before any long work starts."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..kernels import KernelError, KernelLike, as_kernel
from ..kernels.cores import BlockFunction, PairFunction, TracedFunction
from ..kernels.derivative import GradientKernel
from ..kernels.diagonal import Diagonal, diagonal_of
from ..kernels.expansion import Expansion, Term
from ..kernels.expression import TARGET, in_order
from ..partitions import Partition
from ..runtime.arrays import Array, all_finite, as_numbers, as_points
from ..runtime.memory import require_memory
from ..sums import Geometry
from .parts import Composition, Correction, Part
from .strength import exponent_of

_UNDEFINED = (
    "the kernel is NaN at x = y but bounded nearby, like sin(r)/r: give its limit, as in "
    "np.where(r > 0, np.sin(r) / r, 1.0)"
)


class Problem:
    """A kernel between the points `at` and the tags of a partition."""

    def __init__(
        self,
        kernel: KernelLike,
        part: Partition,
        at: ArrayLike | None,
        given: tuple[ArrayLike, ArrayLike] | None = None,
        cut_cells: bool = False,
    ) -> None:
        if not isinstance(part, Partition):
            raise TypeError(
                f"expected a Partition, not {type(part).__name__}: make one with "
                "femop.partition(mesh) or femop.Partition(tags, weights)"
            )
        self.part, self.kernel = part, as_kernel(kernel)
        y = part.tags
        x = y if at is None else as_points(at, "at")
        if x is not y:
            x = y if x.shape == y.shape and np.array_equal(x, y) else x.copy()
        self.expansion = self._whole = self.kernel.expansion(x.shape[1], y.shape[1])
        if len(x) == y.shape[1] < x.shape[1] > 3 and _ignores_axes(self.expansion, x.shape[1]):
            raise ValueError(
                f"at has shape {x.shape}, and the kernel does not read that many coordinates: "
                "give one row per point, as in at.T"
            )
        self.geometry = Geometry(x, y, part.weights, self._inputs(given, len(x), len(y)))
        self.diagonal = Diagonal.FINITE
        if self.geometry.same_space:
            self.diagonal = diagonal_of(self.expansion, y)
        if self.diagonal is Diagonal.UNDEFINED and x is y:
            raise KernelError(_UNDEFINED)
        if self.diagonal is Diagonal.UNBOUNDED:
            self.expansion = self.expansion.without_diagonal
        self._cut_cells = cut_cells

    def composed(self) -> Composition:
        """Return the plain sum or, where a mesh allows better, sums and their corrections."""
        mesh, shape, x = self.part.mesh, self.expansion.shape, self.geometry.targets
        if self._cut_cells and mesh is None:
            raise ValueError("cut cells need a mesh: use femop.partition(mesh), not bare points")
        if self._cut_cells and not any(term.core.radius for term in self.expansion.terms):
            raise ValueError("cut cells need a kernel with a radius: use femop.Kernel(f, radius)")
        singular = self._singular_terms() if mesh is not None and len(x) else {}
        if mesh is None or not len(x) or not (singular or self._cut_cells):
            return Composition([Part(self.expansion, self.geometry)], [], self.geometry, shape)
        taken = [term.core for terms in singular.values() for term in terms]
        others = (term for term in self._whole.terms if _apart(term).core not in taken)
        regular = Expansion(shape, others)
        parts, corrections = [Part(regular, self.geometry)] if regular.terms else [], []
        if self._cut_cells and any(term.core.radius for term in regular.terms):
            from .cut import cut_correction

            whole = BlockFunction(regular.values, shape, regular.is_complex)
            matrix = cut_correction(regular, self.part, x)
            corrections.append(Correction(Term(whole, np.ones(())), matrix))
        for terms in singular.values():
            from .singular import singular_parts

            far, near = singular_parts(Expansion(shape, terms), self.part, mesh, x, self._cut_cells)
            parts.append(far)
            corrections += near
        return Composition(parts, corrections, self.geometry, shape)

    def _singular_terms(self) -> dict[float | None, list[Term]]:
        """Return the terms that need accurate near cells, by radius and without their diagonal."""
        found: dict[float | None, list[Term]] = {}
        unbounded, y = self.diagonal is Diagonal.UNBOUNDED, self.part.tags
        # A derivative is 0 at x = y by convention, which says nothing of its size nearby.
        hidden = isinstance(self.kernel, GradientKernel) and self.geometry.same_space
        for term in self._whole.terms if unbounded or hidden else ():
            if not isinstance(term.core, PairFunction) or not term.left.any():
                continue
            alone = Expansion(self._whole.shape, [term])
            if (unbounded and diagonal_of(alone, y) is not Diagonal.FINITE) or (
                hidden
                and exponent_of(alone, y, min(self._cell_size, term.core.radius or np.inf)) > -0.01
            ):
                found.setdefault(term.core.radius, []).append(_apart(term))
        return found

    @functools.cached_property
    def _cell_size(self) -> float:
        mesh: Any = self.part.mesh
        return float(mesh.volumes.max() ** (1 / mesh.dim))

    def _inputs(self, given: Any, m: int, n: int) -> tuple[Array, Array] | None:
        if not self.kernel.needs_input:
            return None
        if given is None:
            raise KernelError(
                "this kernel reads the input a: pass given=(a at `at`, a at the tags)"
            )
        at_targets, at_tags = (
            as_batch(values, count, "given") for values, count in zip(given, (m, n), strict=True)
        )
        return at_targets, at_tags

    def check_channels(self, batch: int, channels: int) -> None:
        """Raise unless so many values fit the kernel, and their sums fit in memory."""
        c_out, c_in = self.expansion.shape or (channels, channels)
        if channels != c_in:
            raise ValueError(
                f"the kernel has shape {self.expansion.shape}, so it takes {c_in} channels, "
                f"but the values have {channels}"
            )
        m, n = len(self.geometry.targets), len(self.geometry.sources)
        require_memory(
            24.0 * batch * (m * c_out + n * c_in),
            f"a sum of {batch} × {channels} channels from {n:,} to {m:,} points",
            "pass fewer inputs or points at a time",
        )

    def finished(self, sums: Array, precision: Any) -> Array:
        """Cast (points, ...) sums to `precision`, and explain any that are not finite."""
        is_complex = self.expansion.is_complex or sums.dtype.kind == "c"
        with np.errstate(over="ignore"):
            result = sums.astype(_complex(precision) if is_complex else precision, copy=False)
        if all_finite(result):
            return result
        rows = np.flatnonzero(~np.isfinite(sums.reshape(len(sums), -1)).all(axis=1))
        x, y = self.geometry.targets, self.geometry.sources
        if len(rows) and len(sums) == len(x) and not self.kernel.needs_input:
            for start in range(0, len(y), 1 << 12):
                values = self.expansion.values(x[rows[:1]], y[start : start + (1 << 12)])[0]
                for index in np.argwhere(~np.isfinite(values))[:1]:
                    source = y[start + index[0]]
                    if self.diagonal is Diagonal.UNDEFINED and (source == x[rows[0]]).all():
                        raise KernelError(_UNDEFINED)
                    raise KernelError(
                        f"the kernel is {values[tuple(index)]} at x = {x[rows[0]].tolist()}, "
                        f"y = {source.tolist()}, so {len(rows)} sums are not finite"
                    )
        raise KernelError(f"the sums are not finite: they overflow {result.dtype}")


def _ignores_axes(kernel: Expansion, dim: int) -> bool:
    """Whether a traced kernel leaves some of the `dim` coordinates of x unread."""
    roots = [term.core.root for term in kernel.terms if isinstance(term.core, TracedFunction)]
    read = {node.value for node in in_order(roots) if node.sides == TARGET and not node.args}
    return len(roots) == len(kernel.terms) and len(read) < dim


def _apart(term: Term) -> Term:
    core = term.core
    return term._replace(core=core.without_diagonal()) if isinstance(core, PairFunction) else term


@functools.cache
def _complex(precision: Any) -> Any:
    return np.result_type(precision, np.complex64)


def as_batch(values: ArrayLike, count: int, name: str = "values") -> Array:
    """Return (n,), (n, c) or (batch, n, c) values at `count` points as (batch, n, c)."""
    array = as_numbers(values, name)
    if (
        not 1 <= array.ndim <= 3
        or array.shape[array.ndim // 3] != count
        or (count and not array.size)
    ):
        raise ValueError(
            f"{name} must have shape ({count},), ({count}, c) or (batch, {count}, c), one row "
            f"for each point, not {array.shape}. Values at a mesh's nodes go with vertex tags"
        )
    return array[None, :, None] if array.ndim == 1 else array[None] if array.ndim == 2 else array


def as_precision(dtype: DTypeLike) -> Any:
    """Return float32 or float64, for that type or its complex partner."""
    kind = np.dtype(dtype)
    if kind.char not in "fdFD":
        raise ValueError(f"dtype must be float32, float64, complex64 or complex128, not {kind}")
    return np.float32 if kind.char in "fF" else np.float64


def precision_for(values: Array, dtype: DTypeLike | None) -> Any:
    """Return the precision of `dtype`, or without one float32 only for float32 values."""
    if dtype is None:
        dtype = values.dtype if values.dtype.char in "fF" else np.float64
    return as_precision(dtype)


def as_tol(tol: Any) -> float:
    if not isinstance(tol, int | float | np.number) or not 0 <= tol < 1:
        raise ValueError(f"tol must be a relative error, at least 0 and below 1, not {tol!r}")
    return float(tol)
