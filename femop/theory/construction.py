"""Encode, map, decode: the neural operator behind the universal approximation theorems."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..kernels import Kernel, KernelError
from ..kernels.cores import Core
from ..kernels.derivative import differentiated
from ..kernels.expansion import Expansion
from ..kernels.factored import Factored
from ..kernels.kernel import single
from ..neural import Function, Inputs, Layer, NeuralOperator, functions_in
from ..partitions import Partition
from ..runtime.arrays import Array, frozen
from .modes import Modes

Truth = Callable[[Function, Array], ArrayLike]


def _ones(points: Array) -> Array:
    return np.ones((len(points), 1, 1))


def _values(modes: Modes, points: Array) -> Array:
    return modes(points)[:, :, None]


def _slopes(modes: Modes, axis: int, points: Array) -> Array:
    return modes.gradient(points)[:, :, axis, None]


class _Decoding(Factored):
    """A factored core whose target features are modes, which know their own gradient."""


@differentiated.register
def _decoding_slope(core: _Decoding, axis: int, dim: int) -> Core:
    features: Any = core.target_features
    return replace(core, target_features=functools.partial(_slopes, features.args[0], axis))


class _ModalKernel(Kernel):
    def __init__(self, modes: Modes) -> None:
        if not isinstance(modes, Modes):
            raise TypeError(
                f"expected Modes, such as laplace_modes(mesh, 8), not {type(modes).__name__}"
            )
        self.modes, self._features = modes, functools.partial(_values, modes)

    def _require_dimension(self, dim: int) -> None:
        if dim != (own := self.modes.mesh.points.shape[1]):
            raise KernelError(f"the modes take points with {own} coordinates, not {dim}")


class _Encoder(_ModalKernel):
    """κ(x, y) = the column of eᵢ(y)."""

    def _expand(self, dx: int, dy: int) -> Expansion:
        self._require_dimension(dy)
        count = self.modes.count
        middle = np.eye(count).reshape(1, 1, count, count, 1)
        return single(Factored(_ones, middle, self._features, (count, 1)))


class _Decoder(_ModalKernel):
    """κ(x, y) = the row of fₖ(x), over the measure of the domain of y."""

    def __init__(self, modes: Modes, measure: float) -> None:
        super().__init__(modes)
        self._measure = measure

    def _expand(self, dx: int, dy: int) -> Expansion:
        self._require_dimension(dx)
        count = self.modes.count
        middle = np.eye(count).reshape(1, count, 1, 1, count) / self._measure
        return single(_Decoding(self._features, middle, _ones, (1, count)))


def encode_map_decode(
    encoder: Modes, finite_map: Sequence[Layer] | ArrayLike, decoder: Modes
) -> NeuralOperator:
    """Return the operator a ↦ Σₖ ψ̂(⟨a, e₁⟩, ..., ⟨a, eₘ⟩)ₖ fₖ, which runs on any partition.

    encoder, decoder: the m modes e on the input's domain, and the p modes f on the output's.
    finite_map: ψ̂, as a (p, m) matrix, or as layers without kernels and with constant biases, such
        as `fit_finite_map` returns.
    """
    given: Any = finite_map
    layers = [given] if isinstance(given, Layer) else given
    if not (isinstance(layers, list | tuple) and all(isinstance(each, Layer) for each in layers)):
        layers = [Layer(None, given)]
    if any(layer.kernel is not None or callable(layer.bias) for layer in layers):
        raise ValueError("the layers of a finite map have no kernel, and a constant bias")
    first = Layer(_Encoder(encoder))
    last = Layer(_Decoder(decoder, float(encoder.mesh.volumes.sum())))
    operator = NeuralOperator([first, *layers, last])
    operator.channels(np.ones((1, 1, 1)), encoder.rule.tags, decoder.rule.tags)
    return operator


@dataclass(frozen=True, eq=False)
class ConstructionErrors:
    """L² errors of an encode-map-decode operator G against the truth G†, one for each input.

    Πₘ and Πₚ project onto the modes, c holds the input's coefficients, and ψ(c) those of G†Πₘa.
    """

    input_truncation: Array
    """‖G†a − G†Πₘa‖"""
    output_truncation: Array
    """‖G†Πₘa − ΠₚG†Πₘa‖"""
    finite_map: Array
    """‖ψ(c) − ψ̂(c)‖"""
    discretization: Array
    """What summing over the partition adds: ‖Ĝa − Ga‖."""
    actual: Array
    """‖G†a − Ĝa‖, from running the operator."""

    @property
    def bound(self) -> Array:
        """The sum of the four terms, which `actual` cannot exceed."""
        truncation = self.input_truncation + self.output_truncation
        return truncation + self.finite_map + self.discretization

    def __str__(self) -> str:
        rows = {**vars(self), "bound": self.bound}
        lines = [
            f"{name.replace('_', ' '):17}  {each.max():9.3e}  {np.mean(each**2):11.3e}"
            for name, each in rows.items()
        ]
        return "\n".join([f"{'L² error':17}  {'worst':>9}  mean square", *lines])


def construction_errors(
    G: NeuralOperator, truth: Truth, inputs: Inputs, part: Partition | None = None
) -> ConstructionErrors:
    """Measure each source of error of an operator that `encode_map_decode` built.

    truth: `truth(a, points)` gives the true output for a function `a`. It is also called on
        the inputs' projections, so those must be inputs that it accepts.
    part: the partition to run `G` on; by default the encoder's own rule, which adds no error.
    """
    kernels = [layer.kernel for layer in getattr(G, "layers", [])]
    if not (kernels and isinstance(kernels[0], _Encoder) and isinstance(kernels[-1], _Decoder)):
        raise TypeError("G must be an operator from encode_map_decode")
    encoder, decoder = kernels[0].modes, kernels[-1].modes
    functions = as_inputs(inputs)
    codes, rule = encoder.coefficients(functions), decoder.rule
    # The finite map is pointwise, so it can take each input's coefficients as one point's values.
    middle = NeuralOperator(G.layers[1:-1] or [Layer(None, 1)])
    predicted = middle(lambda c: c, Partition(codes, np.ones(len(codes))))(codes)

    def norm(values: Array) -> float:
        return float(np.sqrt(values**2 @ rule.weights))

    def errors(a: Function, code: Array, guess: Array) -> list[float]:
        outputs = [functools.partial(truth, each) for each in (a, encoder.combination(code))]
        true, truncated = decoder.sampled(outputs, "the true output")
        target = truncated * rule.weights @ decoder.table
        realized = G(a, part or encoder.rule)(rule.tags)[:, 0]
        return [
            norm(true - truncated),
            norm(truncated - decoder.table @ target),
            float(np.linalg.norm(target - guess)),
            norm(realized - decoder.table @ guess),
            norm(true - realized),
        ]

    return ConstructionErrors(*frozen(np.transpose(list(map(errors, functions, codes, predicted)))))


def as_inputs(inputs: Inputs, name: str = "inputs") -> list[Function]:
    """Return a function, or a list of them, as a list."""
    if not (functions := functions_in(inputs)):
        raise TypeError(f"{name} must be a function of points, or a list of them")
    return functions
