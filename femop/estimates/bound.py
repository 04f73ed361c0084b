"""The a-priori bound on the discretization error, layer by layer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..fields import reconstruct
from ..kernels import as_kernel
from ..mesh import Mesh
from ..neural import (
    ACTIVATIONS,
    Affine,
    Function,
    Layer,
    NeuralOperator,
    as_operator,
    sample_functions,
)
from ..partitions import Partition
from ..runtime.arrays import Array, as_points
from .constants import (
    ACTIVATION_CONSTANTS,
    BoundError,
    Constants,
    given_constants,
    map_constants,
    norm_of,
)
from .kernel_constants import Setting, kernel_constants, refuse_discontinuous
from .regions import (
    Region,
    reconstruction_reach,
    region_of_mesh,
    region_of_points,
    region_of_values,
    transport,
)


class Stage(NamedTuple):
    """Bounds on one field: its sup-norm error, and the exact field's sup and Lipschitz constant."""

    name: str
    error: float
    sup: float
    lipschitz: float


@dataclass(frozen=True, repr=False)
class ErrorBound:
    """A bound on the sup-norm distance between a realization and the continuum operator.

    Attributes:
        stages: the bounds after the lift, each layer and the projection.
        constants: by part, its `sup`, `lipschitz`, `lipschitz_y` and `source`.
    """

    stages: tuple[Stage, ...]
    constants: Mapping[str, Constants]

    @property
    def value(self) -> float:
        """The bound on the output's error."""
        return self.stages[-1].error

    @property
    def rigorous(self) -> bool:
        """False if a constant was found by sampling, which makes `value` only an estimate."""
        return all(each.source != "sampled" for each in self.constants.values())

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        if self.rigorous:
            return f"bound: error <= {self.value:.3g}"
        sampled = [name for name, each in self.constants.items() if each.source == "sampled"]
        return f"estimate, not a bound: {self.value:.3g} (sampled: {', '.join(sampled)})"

    def __str__(self) -> str:
        rows = [f"{'after':<12}{'error':>11}{'sup':>11}{'Lipschitz':>11}"]
        rows += [f"{name:<12}{e:11.3g}{m:11.3g}{slope:11.3g}" for name, e, m, slope in self.stages]
        return "\n".join([*rows, repr(self)])


def error_bound(
    G: Any,
    a: Function,
    part: Partition,
    *,
    sampling: str = "raw",
    reconstruction: str | None = None,
    at: ArrayLike | Mesh | None = None,
    constants: Mapping[str, Sequence[float]] | None = None,
) -> ErrorBound:
    """Bound the sup-norm error of `G` on `part` against its continuum limit, without running it.

    Args:
        G: a `NeuralOperator`, a `Layer` or a single kernel.
        a: one input, a function from (n, d) points to (n,) or (n, c) values.
        part: a partition of a mesh.
        sampling: "raw" for `G(a, part)`, or "finite" for `G(a(part.tags), part)`.
        reconstruction: the method for finite sampling: "nodal", "mean" or "shepard".
        at: the output domain, a `Mesh` or (m, d) points; by default the partition's mesh.
        constants: bounds that replace femop's own. "input", "lift", "projection",
            "layers[0].bias" and "layers[0].activation" take (sup, lipschitz), and
            "layers[0].kernel" takes (sup, lipschitz in x, lipschitz in y).

    Raises:
        BoundError: if a part of the operator jumps, is singular or is infinitely steep.
    """
    operator = as_operator(G)
    if not isinstance(part, Partition) or part.mesh is None:
        raise TypeError("the bound needs the cells around the tags: pass partition(mesh)")
    if not callable(a) or np.ndim(a(part.tags[:2].copy())) > 2:
        raise TypeError("a must be one function from (n, d) points to (n,) or (n, c) values")
    if sampling not in ("raw", "finite"):
        raise ValueError(f'sampling must be "raw" or "finite", not {sampling!r}')
    if sampling == "raw" and reconstruction is not None:
        raise ValueError('a reconstruction applies only to sampling="finite"')
    outputs = None if at is None or isinstance(at, Mesh) else as_points(at, "the query points `at`")
    if outputs is not None and not len(outputs):
        raise ValueError("the bound needs at least one query point, but `at` is empty")
    queries = at.points if isinstance(at, Mesh) else part.tags if outputs is None else outputs
    inputs = sample_functions([a], part.tags[:7].copy())
    operator.channels(inputs, part.tags, queries)

    domain = target = region_of_mesh(part.mesh)
    if at is not None:
        target = region_of_mesh(at) if isinstance(at, Mesh) else region_of_points(queries)
    reach = (0.0, False)
    if sampling == "finite" and operator.reconstructs:
        reach = _reach(operator, part, part.mesh, reconstruction)
    walk = _Walk(operator, constants or {}, domain, part.weights.sum(), transport(part, part.mesh))
    return walk.run(a, inputs[0], target, *reach)


def _reach(G: NeuralOperator, part: Partition, mesh: Mesh, method: Any) -> tuple[float, bool]:
    if any(layer.needs_input for layer in G.layers):
        raise BoundError('a kernel that reads the input has a bound only with sampling="raw"')
    if callable(method) or method == "linear":
        raise BoundError('the bound needs the reconstruction "nodal", "mean" or "shepard"')
    return reconstruction_reach(mesh, reconstruct(np.zeros(len(part.tags)), part, method).method)


class _Walk:
    """Carries the bounds on the error, the size and the slope of a field through an operator."""

    def __init__(
        self,
        operator: NeuralOperator,
        given: Mapping[str, Any],
        domain: Region,
        volume: float,
        transport: float,
    ) -> None:
        self._operator, self._domain = operator, domain
        self._volume, self._transport = float(volume), transport
        names = {"input": 2} | {n: 2 for n in ("lift", "projection") if getattr(operator, n)}
        for t, layer in enumerate(operator.layers):
            for part, count in (("kernel", 3), ("bias", 2), ("activation", 2)):
                if callable(getattr(layer, part)):
                    names[f"layers[{t}].{part}"] = count
        if unknown := [name for name in given if name not in names]:
            raise ValueError(f"constants has {unknown[0]!r}, but the parts are {', '.join(names)}")
        self._found = {name: given_constants(name, given[name], names[name]) for name in given}
        self._error = self._sup = self._slope = 0.0
        self._values: Array = np.zeros((1, 1))  # stand-ins, for their channels and their type

    def run(
        self, a: Function, samples: Array, target: Region, reach: float, overshoots: bool
    ) -> ErrorBound:
        layers = self._operator.layers
        # From the last layer without a local term on, fields are needed only at the queries.
        first = max((t for t, layer in enumerate(layers) if layer.integral_only), default=0)
        last = max((t for t, layer in enumerate(layers) if layer.kernel is not None), default=0)
        apart = first == last and layers[last].integral_only and not layers[last].needs_input
        everywhere = self._domain if apart or target is self._domain else self._domain | target

        given, box = self._map("input", a, everywhere, samples.shape[1])
        self._error, self._sup, self._slope = reach * given.lipschitz, given.sup, given.lipschitz
        self._values = samples
        self._apply(
            "lift", self._operator.lift, box + np.array([[-1], [1]]) * self._error * overshoots
        )
        stages = [self._stage("lift")]
        for t, layer in enumerate(layers):
            targets = target if apart and t >= last else everywhere
            name = f"layers[{t}]"
            self._layer(layer, name, Setting(targets, self._domain, f"{name}.kernel", given, box))
            stages.append(self._stage(name))
        self._apply("projection", self._operator.projection)
        return ErrorBound((*stages, self._stage("projection")), MappingProxyType(self._found))

    def _stage(self, name: str) -> Stage:
        return Stage(name, float(self._error), float(self._sup), float(self._slope))

    def _map(
        self, name: str, function: Callable[[Array], Any], region: Region, channels: int
    ) -> tuple[Constants, Array]:
        if name in self._found:
            sup = self._found[name].sup
            return self._found[name], np.outer([-sup, sup], np.ones(channels))
        self._found[name], box = map_constants(function, region, name)
        return self._found[name], box

    def _layer(self, layer: Layer, name: str, setting: Setting) -> None:
        local = 0.0 if layer.local is None else norm_of(layer.local)
        parameters, channels = [layer.local], self._values.shape[1]
        if layer.local is not None and layer.local.ndim:
            channels = len(layer.local)
        kernel = Constants(0.0, 0.0)
        if layer.kernel is not None:
            function = as_kernel(layer.kernel)
            refuse_discontinuous(function, setting)
            if setting.name not in self._found:
                self._found[setting.name] = kernel_constants(function, setting)
            kernel, expansion = self._found[setting.name], function.expansion(*setting.dims)
            channels = expansion.shape[0] if expansion.shape else channels
            parameters.append(1j if expansion.is_complex else 0)
        offset = 0.0 if layer.bias is None else layer.bias
        if callable(offset):
            bias, _ = self._map(f"{name}.bias", offset, setting.targets, channels)
            offset = np.reshape(offset(setting.targets.pairs()[0, :1].copy()), -1)
            if bias.source != "given":  # one column is added to every channel
                bias = bias.scaled(math.sqrt(channels / len(offset)))
        else:
            bias = Constants(norm_of(np.broadcast_to(offset, channels)), 0.0)

        error, sup, slope = self._error, self._sup, self._slope
        gain = local + self._volume * kernel.sup
        self._error = gain * error + self._transport * (
            kernel.lipschitz_y * sup + kernel.sup * slope
        )
        self._slope = local * slope + self._volume * kernel.lipschitz * sup + bias.lipschitz
        self._sup = gain * sup + bias.sup
        is_complex = any(map(np.iscomplexobj, (*parameters, offset, self._values)))
        self._values = np.zeros((1, channels), complex if is_complex else float)
        self._apply(f"{name}.activation", layer.activation)

    def _apply(self, name: str, function: Any, box: Array | None = None) -> None:
        """Pass the field through a pointwise map. `box` holds the exact and the discrete values."""
        if function is None or (isinstance(function, str) and function == "identity"):
            return
        channels, ceiling, origin = self._values.shape[1], math.inf, None
        if name in self._found:
            ceiling, gain = self._found[name][:2]
            origin = self._size_at_zero(function) if ceiling == math.inf else None
        elif isinstance(function, Affine):
            gain, origin = norm_of(function.matrix), norm_of(function.offset)
        elif self._values.dtype.kind == "c":
            advice = "" if isinstance(function, str) else f": give constants={{{name!r}: ...}}"
            raise BoundError(f"{name} acts on complex values, where its slope is unknown{advice}")
        elif isinstance(function, str):
            gain, each = ACTIVATION_CONSTANTS[function]
            function, ceiling = ACTIVATIONS[function], each * math.sqrt(channels)
            origin = self._size_at_zero(function)
        else:
            radius = self._sup + self._error
            box = np.outer([-radius, radius], np.ones(channels)) if box is None else box
            # An axis of no width would hide its slope.
            box = box + np.array([[-1], [1]]) * np.spacing(np.abs(box).max(axis=0))
            ceiling, gain = self._map(name, function, region_of_values(box), channels)[0][:2]
        self._sup = ceiling if origin is None else min(ceiling, origin + gain * self._sup)
        self._error, self._slope = gain * self._error, gain * self._slope
        with np.errstate(all="ignore"):
            self._values = np.reshape(function(self._values.copy()), (len(self._values), -1))

    def _size_at_zero(self, function: Callable[[Array], Any]) -> float:
        return norm_of(np.ravel(function(np.zeros_like(self._values[:1]))))
