"""Runs the audited model, whatever its kind, to an (inputs, queries, channels) array."""

import contextlib
import inspect
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..kernels import Kernel
from ..neural import Function, Layer, NeuralOperator, as_operator
from ..partitions import Partition
from ..runtime.arrays import Array, as_numbers

# The relative error of an operator's sums, well under the least change that an audit heeds.
_TOL = 1e-7


def operator_in(model: Any) -> NeuralOperator | None:
    """Return `model` as an operator, or None if it is a function of samples."""
    if isinstance(model, NeuralOperator | Layer | Kernel) or hasattr(model, "to_operator"):
        return as_operator(model)
    if callable(model):
        try:
            signature = inspect.signature(model)
        except ValueError:  # compiled functions may have none
            return None
        takes = [count for count in range(5) if _accepts(signature, count)]
        if takes[:1] == [2]:
            return as_operator(model)
        if 4 in takes:
            return None
    raise TypeError(
        "the model must be a NeuralOperator, a Layer, a kernel(x, y) or a function "
        f"model(tags, weights, values, queries), not {model!r}"
    )


def _accepts(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


class OperatorSubject:
    """A neural operator, under the raw rule. Its sums never hold all pairs in memory."""

    peak_bytes = 0

    def __init__(self, operator: NeuralOperator, inputs: Sequence[Function], queries: Array):
        self._operator, self._inputs, self._queries = operator, list(inputs), queries

    def __call__(self, part: Partition) -> Array:
        return self._operator(self._inputs, part, _TOL)(self._queries)


class FunctionSubject:
    """A function of samples. It gets fresh arrays in every call, and may overwrite them."""

    def __init__(self, model: Callable[..., Any], inputs: Sequence[Function], queries: Array):
        self._model, self._inputs, self._queries = model, inputs, queries
        self._channels: int | None = None
        self.peak_bytes = 0
        """The most that Python and NumPy allocated in the latest call."""

    def __call__(self, part: Partition) -> Array:
        # The first call may import and compile, which tracing would slow.
        with self._watching_memory() if self._channels else contextlib.nullcontext():
            return np.stack([self._run(function, part) for function in self._inputs])

    @contextlib.contextmanager
    def _watching_memory(self) -> Iterator[None]:
        if tracemalloc.is_tracing():  # the user's own trace is not ours to reset
            yield
            return
        tracemalloc.start()
        try:
            yield
            self.peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def _run(self, function: Function, part: Partition) -> Array:
        values, count = _samples(function, part.tags), len(self._queries)
        output = self._call(part, values, self._queries)
        shaped = np.full(count, output) if not output.ndim else output
        if shaped.ndim == 3 and len(shaped) == 1:
            shaped = shaped[0]
        channels = shaped.size // count
        if self._channels is None:
            self._channels = channels
            if channels == count > 1:  # true channels stay when a query goes
                self._channels = self._call(part, values, self._queries[1:]).shape[-1]
        if shaped.shape not in ((count,), (count, channels)) or not 0 < channels == self._channels:
            advice = "Check that no (n,) array is broadcast against an (n, 1) one"
            if shaped.shape[:1] == (len(part.tags),):
                advice = "It must be evaluated at the queries, not at the tags"
            raise ValueError(
                f"the model must return shape ({count},) or ({count}, c), with the same c in every "
                f"call, but gave {output.shape} for {_shapes(part, values, self._queries)}. "
                f"{advice}"
            )
        return shaped.reshape(count, channels)

    def _call(self, part: Partition, values: Array, queries: Array) -> Array:
        arguments = map(np.array, (part.tags, part.weights, values, queries))
        try:
            with np.errstate(all="ignore"):  # coarse levels leave neighbourhoods empty
                return _as_array(self._model(*arguments))
        except Exception as error:
            error.add_note(f"The model was given NumPy arrays: {_shapes(part, values, queries)}.")
            raise


def _shapes(part: Partition, values: Array, queries: Array) -> str:
    return (
        f"tags {part.tags.shape}, weights {part.weights.shape}, values {values.shape} "
        f"and queries {queries.shape}"
    )


def _samples(function: Function, tags: Array) -> Array:
    values = as_numbers(_as_array(function(tags), "an input"), "an input's values")
    values = np.full(len(tags), values) if not values.ndim else values
    if values.ndim > 2 or len(values) != len(tags):
        raise ValueError(
            f"an input must map {len(tags)} points to shape ({len(tags)},) or ({len(tags)}, c), "
            f"not {values.shape}"
        )
    return values


def _as_array(result: Any, source: str = "the model") -> Array:
    """Return a copy in floating point: a model may write every result to one buffer."""
    if hasattr(result, "detach"):  # a PyTorch tensor, maybe with a gradient or on a device
        result = result.detach().cpu().numpy()
    array = np.asarray(result)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{source} must return an array of numbers, not {type(result).__name__}")
    if np.ma.is_masked(result):
        array = np.where(result.mask, np.nan, array)
    return array.astype(array.dtype if array.dtype.kind in "fc" else float)
