"""Neural operators, and the fields that they return."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..fields import Field, reconstruct
from ..integrals.problem import as_batch, as_tol, precision_for
from ..kernels import as_kernel
from ..partitions import Partition
from ..runtime.arrays import Array, as_points, frozen
from .binding import Binding, SummingBinding, in_precision
from .calculus import fixed, gradients_of
from .gradients import Dual, dual_recursion
from .inputs import Function, functions_in, sample_functions, stacked
from .layers import Affine, ChannelError, Layer
from .recursion import Sites

Reconstructor = str | Callable[[Array, Partition], Function] | None

_REHEARSAL_POINTS = 7


@dataclasses.dataclass(frozen=True, eq=False)
class NeuralOperator:
    """A lift, layers and a projection. It holds parameters only, and runs on any partition.

    `lift` and `projection` are None, functions from (n, c) to (n, c') arrays, `Affine` maps, or
    (c', c) matrices.
    """

    layers: Sequence[Layer]
    lift: Any = None
    projection: Any = None

    def __post_init__(self) -> None:
        layers = (self.layers,) if isinstance(self.layers, Layer) else tuple(self.layers)
        if not layers:
            raise ValueError("a neural operator needs at least one layer")
        for t, layer in enumerate(layers):
            if not isinstance(layer, Layer):
                raise TypeError(f"layers[{t}] must be a Layer, not {type(layer).__name__}")
        object.__setattr__(self, "layers", layers)
        for name in ("lift", "projection"):
            if (pointwise := getattr(self, name)) is not None and not callable(pointwise):
                object.__setattr__(self, name, Affine(pointwise))

    @property
    def reconstructs(self) -> bool:
        """Whether the output depends on the input between the tags, so samples need a field."""
        return not self.layers[0].integral_only or any(each.needs_input for each in self.layers)

    def __call__(
        self,
        a: Any,
        part: Partition,
        tol: float = 0.0,
        dtype: DTypeLike | None = None,
        *,
        reconstruction: Reconstructor = None,
    ) -> "OutputField":
        """Return the output field for the input `a`, with every integral summed over `part`.

        a: a function from (n, d) points to (n,), (n, c) or (batch, n, c) values, or a list of
            functions: the raw rule. Or an array of such values at the tags: finite sampling.
        tol: the relative error allowed in each layer's sum; 0 is exact.
        dtype: float32 or float64. By default the input's values choose.
        reconstruction: how samples become a field: a method of `reconstruct`, or a function of
            (samples, part) that returns a field. It is skipped unless `reconstructs` is true.
        """
        if not isinstance(part, Partition):
            raise TypeError(
                f"part must be a Partition, such as partition(mesh), not {type(part).__name__}"
            )
        tol = as_tol(tol)
        own = self._snapshot()
        count = len(part.tags)
        if functions := functions_in(a):
            if reconstruction is not None:
                raise ValueError(
                    "a reconstruction applies to samples, but the input is a function: "
                    "pass its values at part.tags"
                )
            members = [function(part.tags) for function in functions]
            batched = not callable(a) or np.ndim(members[0]) == 3
            at_tags = stacked(members, count, "the input")
            precision = np.dtype(precision_for(at_tags, dtype))
            functions = [_fixed(function) for function in functions if own.reconstructs]
        else:
            batched, at_tags = np.ndim(a) == 3, as_batch(a, count, "the samples")
            precision = np.dtype(precision_for(at_tags, dtype))
            if own.reconstructs:
                functions = [_field_from(frozen(at_tags), part, reconstruction)]
                at_tags = sample_functions(functions, part.tags)
        at_tags = frozen(in_precision(at_tags, precision))
        return OutputField(own, functions, at_tags, part, tol, batched)

    def channels(self, inputs: Array, tags: Array, queries: Array) -> list[int]:
        """Return the channels of each hidden field that is kept, then those of the output.

        This checks all shapes and sums nothing. `inputs` has shape (batch, n, c), and only a few
        rows of it, of `tags` and of `queries` are read.
        """
        hidden, output_at = self._snapshot()._rehearse(inputs, tags)
        return [values.shape[2] for values in (*hidden, output_at(queries))]

    def _snapshot(self) -> "NeuralOperator":
        """Return a copy that later changes to captured variables cannot reach."""
        layers = [
            Layer(
                None if layer.kernel is None else as_kernel(layer.kernel),
                layer.local,
                _fixed(layer.bias),
                _fixed(layer.activation),
            )
            for layer in self.layers
        ]
        return NeuralOperator(layers, _fixed(self.lift), _fixed(self.projection))

    def _rehearse(self, inputs: Array, tags: Array) -> tuple[list[Array], Callable[[Array], Array]]:
        """Return stand-ins for the hidden fields, and a function that gives one for the output."""
        rows = np.arange(_REHEARSAL_POINTS)
        values = np.take(inputs[:1], rows, axis=1, mode="wrap")

        def few(points: Array) -> Sites:
            return Sites(np.take(points, rows, axis=0, mode="wrap"), lambda _: values)

        @np.errstate(all="ignore")
        def output_at(queries: Array) -> Array:
            self._check_dimension(queries.shape[1], tags.shape[1])
            return recursion.output(hidden, few(queries))

        binding = Binding(few(tags), np.dtype(precision_for(values, None)))
        recursion = binding.recursion(self.lift, self.layers, self.projection)
        with np.errstate(all="ignore"):
            hidden = recursion.hidden(binding.tags)
        return hidden, output_at

    @property
    def _may_change_domain(self) -> bool:
        integrating = [layer for layer in self.layers if layer.kernel is not None]
        return any(last.integral_only and not last.needs_input for last in integrating[-1:])

    def _check_dimension(self, of_queries: int, of_tags: int) -> None:
        if of_queries != of_tags and not self._may_change_domain:
            raise ValueError(
                f"the query points have {of_queries} coordinates and the tags {of_tags}: to map "
                "onto another domain, the last layer must have no local term, and a kernel that "
                "does not depend on the input"
            )


class OutputField(Field):
    """The output of a neural operator. Its last layer runs only at the points asked for."""

    def __init__(
        self,
        operator: NeuralOperator,
        functions: Sequence[Function],
        at_tags: Array,
        part: Partition,
        tol: float,
        batched: bool,
    ) -> None:
        self._functions, self._batched = functions, batched
        self.tags = Sites(part.tags, lambda _: at_tags)
        self._precision = at_tags.real.dtype
        binding = SummingBinding(self.tags, self._precision, part, tol)
        parameters = operator.lift, operator.layers, operator.projection
        self.recursion = binding.recursion(*parameters)
        self._dual_recursion = dual_recursion(binding, *parameters)
        _, self._rehearse = operator._rehearse(at_tags, part.tags)
        self.hidden: list[Array] | None = None
        self._dim = self._output_dimension(operator)
        if self._dim:
            self.hidden = self.recursion.hidden(self.tags)

    def __call__(self, points: ArrayLike) -> Array:
        """Return the output at (m, d) points: shape (m, c), or (batch, m, c) for a batch."""
        points = frozen(as_points(points, "the query points"))
        if not len(points):
            shaped = self._rehearse(self._stand_in(points.shape[1]))
            values = np.empty((len(self.tags.inputs), 0, shaped.shape[2]), shaped.dtype)
        elif np.array_equal(points, self.tags.points):
            values = self.recursion.output_at_tags(self._hidden_for(points), self.tags)
        else:
            values = self.recursion.output(self._hidden_for(points), Sites(points, self._input_at))
        return values if self._batched else values[0]

    def gradient(self, points: ArrayLike) -> Array:
        """Return the derivatives by the query point: (m, c, d), or (batch, m, c, d) for a batch.

        They are those of the sums on this partition, by the chain rule. Plain functions are
        traced for it; one that cannot be is refused unless it is a `Differentiable`.
        """
        points = frozen(as_points(points, "the query points"))
        if not len(points):
            return np.repeat(self(points)[..., None], points.shape[1], axis=-1)
        dual = self._dual_recursion.output(self._hidden_for(points), Sites(points, self._dual_at))
        slopes = np.ascontiguousarray(np.moveaxis(dual.slopes, 0, -1))
        return slopes if self._batched else slopes[0]

    def _hidden_for(self, points: Array) -> list[Array]:
        if points.shape[1] != self._dim:
            self._rehearse(points)
        if self.hidden is None:
            self.hidden = self.recursion.hidden(self.tags)
        return self.hidden

    def _dual_at(self, points: Array) -> Dual:
        slopes = gradients_of(self._functions, points)
        return Dual(self._input_at(points), in_precision(slopes, self._precision))

    def _input_at(self, points: Array) -> Array:
        return in_precision(sample_functions(self._functions, points), self._precision)

    def _stand_in(self, dim: int) -> Array:
        tags = self.tags.points
        return tags if dim == tags.shape[1] else np.full((1, dim), 0.5)

    def _output_dimension(self, operator: NeuralOperator) -> int | None:
        """Return a number of query coordinates with which all shapes fit, if one is found.

        Only a query tells the dimension of another domain. If no usual one fits, the hidden
        layers wait for that query, whose rehearsal then reports the cause before any long work.
        """
        own = self.tags.points.shape[1]
        if not operator._may_change_domain:
            self._rehearse(self.tags.points)
            return own
        mismatches = []
        for dim in dict.fromkeys((own, 1, 2, 3)):
            with contextlib.suppress(Exception):
                try:
                    self._rehearse(self._stand_in(dim))
                    return dim
                except ChannelError as error:
                    mismatches.append(error)
        if mismatches:
            raise mismatches[0]
        return None


def as_operator(model: Any) -> NeuralOperator:
    """Return a `NeuralOperator`, its PyTorch twin, a `Layer` or a kernel as an operator."""
    if isinstance(model, NeuralOperator):
        return model
    if hasattr(model, "to_operator"):  # a trainable module
        return model.to_operator()
    if not (isinstance(model, Layer) or callable(model)):
        raise TypeError(
            f"the model must be a NeuralOperator, a Layer or a kernel, not {type(model).__name__}"
        )
    return NeuralOperator([model if isinstance(model, Layer) else Layer(model)])


def _fixed(part: Any) -> Any:
    """Return a copy of a function and what it captures, and anything immutable as it is."""
    return fixed(part) if callable(part) and not isinstance(part, Affine) else part


def _field_from(samples: Array, part: Partition, reconstruction: Reconstructor) -> Function:
    if callable(reconstruction):
        return reconstruction(samples, part)
    return reconstruct(samples, part, method=reconstruction)
