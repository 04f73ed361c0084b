"""Kernels that factor into features of x and features of y: low-rank and Fourier kernels."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import Array, as_numbers, frozen
from .cores import Core
from .errors import KernelError
from .expansion import Expansion
from .expression import Evaluator, Node
from .kernel import Kernel, single, some_points
from .snapshot import snapshot

Features = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Factored(Core):
    """κ(x, y) = Σ φ(x) · middle · ψ(y).

    Features map n points to (n, rank, c). `middle` has axes (group, rank of φ, c_out, rank of ψ,
    c_in), and each group of features meets only its own. On either side the channels sit on the
    features or on `middle`, and the other has a 1 there.
    """

    target_features: Features
    middle: Array
    source_features: Features
    shape: tuple[int, ...]
    is_complex: bool = False
    radius = None

    def values(self, x: Array, y: Array) -> Array:
        groups, rank, _, source_rank, _ = self.middle.shape
        phi = self.target_features(x).reshape(len(x), groups, rank, -1)
        psi = self.source_features(y).reshape(len(y), groups, source_rank, -1)
        left = np.einsum("mgao,gaobi->mgboi", phi, self.middle)
        block = np.einsum("mgboi,ngbi->mnoi", left, psi, optimize=True)
        return block.reshape(len(x), len(y), *self.shape)

    def transposed(self) -> "Factored":
        middle = self.middle.transpose(0, 3, 4, 1, 2)
        return Factored(
            self.source_features, middle, self.target_features, self.shape[::-1], self.is_complex
        )


def from_products(products: list[tuple[Node, Node]]) -> Factored:
    """Return the core Σ f(x)·g(y) of traced expressions."""
    targets, sources = (
        functools.partial(_traced_features, Evaluator(side)) for side in zip(*products, strict=True)
    )
    return Factored(targets, np.ones((len(products), 1, 1, 1, 1)), sources, ())


def _traced_features(evaluate: Evaluator, points: Array) -> Array:
    return np.stack(np.broadcast_arrays(points[:, 0], *evaluate(points, points))[1:], 1)[..., None]


class LowRankKernel(Kernel):
    """κ(x, y) = φ(x) A ψ(y), summed in O(N · rank), as in DeepONet and low-rank neural operators.

    `phi` maps (m, dx) points to (m, r) or (m, c_out, r), and `psi` maps (n, dy) points to (n, s)
    or (n, s, c_in). `matrix` is A, (r, s), and defaults to the identity. The kernel is scalar if
    neither function has channels.
    """

    def __init__(self, phi: Features, psi: Features, matrix: ArrayLike | None = None) -> None:
        self.phi, self.psi = snapshot(phi), snapshot(psi)
        self.matrix = None if matrix is None else frozen(as_numbers(matrix, "matrix"))

    def _expand(self, dx: int, dy: int) -> Expansion:
        probes = np.asarray(self.phi(some_points(5, dx))), np.asarray(self.psi(some_points(5, dy)))
        targets = functools.partial(_user_features, self.phi, "phi")
        sources = functools.partial(_user_features, self.psi, "psi")
        _, rank, c_out = targets(some_points(5, dx)).shape
        _, source_rank, c_in = sources(some_points(5, dy)).shape
        matrix = np.eye(rank) if self.matrix is None else self.matrix
        if matrix.shape != (rank, source_rank):
            raise KernelError(
                f"phi has rank {rank} and psi rank {source_rank}, but the matrix between them "
                f"has shape {matrix.shape}"
            )
        shape = (c_out, c_in) if any(probe.ndim == 3 for probe in probes) else ()
        is_complex = any(map(np.iscomplexobj, (matrix, *probes)))
        return single(Factored(targets, matrix[None, :, None, :, None], sources, shape, is_complex))


def _user_features(function: Features, name: str, points: Array) -> Array:
    features = np.asarray(function(points.copy()))
    if features.ndim not in (2, 3) or len(features) != len(points):
        raise KernelError(
            f"{name} returned shape {features.shape} for {len(points)} points, but must return "
            "one row of features per point"
        )
    if features.ndim == 2:
        return features[:, :, None]
    return features.swapaxes(1, 2) if name == "phi" else features


class FourierKernel(Kernel):
    """The kernel of an FNO layer, κ(x, y) = Σₖ Rₖ exp(2πi k·(x - y)/period) / |box|.

    `modes` are integer vectors k, (M, d), and `coefficients` their Rₖ, (M,) or (M, c_out, c_in).
    Each mode brings its conjugate at -k, so the kernel is real; if both are listed, the conjugate
    of one is averaged with the other, as `irfftn` does. `period` is a number or one per axis.
    """

    def __init__(self, modes: ArrayLike, coefficients: ArrayLike, period: Any = 1.0) -> None:
        wavenumbers = as_numbers(modes, "modes")
        if wavenumbers.ndim != 2 or not wavenumbers.size or (wavenumbers % 1).any():
            raise KernelError(f"modes must be integers of shape (M, d), not {wavenumbers.shape}")
        self.modes = frozen(wavenumbers.astype(np.int64))
        if len(np.unique(self.modes, axis=0)) < len(self.modes):
            raise KernelError("a mode is listed twice")
        self.coefficients = frozen(as_numbers(coefficients, "coefficients").astype(complex))
        if self.coefficients.ndim not in (1, 3) or len(self.coefficients) != len(self.modes):
            raise KernelError(
                f"{len(self.modes)} modes need coefficients of shape (M,) or (M, c_out, c_in), "
                f"not {self.coefficients.shape}"
            )
        sides = as_numbers(period, "period")
        if sides.shape not in ((), self.modes.shape[1:]) or (sides <= 0).any():
            raise KernelError(f"period must be a positive number or one per axis, not {period}")
        self.period = frozen(np.broadcast_to(sides, self.modes.shape[1:]).astype(float))

    def _expand(self, dx: int, dy: int) -> Expansion:
        if not dx == dy == len(self.period):
            raise KernelError(f"the modes have dimension {len(self.period)}, the points {dx}, {dy}")
        listed = set(map(tuple, self.modes.tolist()))
        copies = [1 if tuple(-k for k in mode) in listed else 2 for mode in self.modes.tolist()]
        shape = self.coefficients.shape[1:]
        scaled = self.coefficients.reshape(-1, *(shape or (1, 1))) / self.period.prod()
        scaled = scaled * np.reshape(copies, (-1, 1, 1))
        # Re(R·e^{iα}·e^{-iβ}), on the features (cos α, sin α) and (cos β, sin β).
        rotation = np.array([[scaled.real, scaled.imag], [-scaled.imag, scaled.real]])
        waves = functools.partial(plane_waves, self.modes, self.period)
        return single(Factored(waves, rotation.transpose(2, 0, 3, 1, 4), waves, shape))


def plane_waves(modes: Array, period: Array, points: Array) -> Array:
    """Return the cosine and sine of every mode, as products of one-dimensional waves."""
    turns = np.fmod(points, period) / period  # fmod is exact, however far from the origin
    product: Any = 1
    for axis, column in enumerate(modes.T):
        distinct, which = np.unique(column, return_inverse=True)
        product = product * np.exp(2j * np.pi * np.outer(turns[:, axis], distinct)).take(which, 1)
    return product.view(float)[:, :, None]
