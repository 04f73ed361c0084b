"""A kernel's sup and Lipschitz constants: in closed form, from its expression, or sampled."""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..kernels import Kernel, KernelError, fourier, low_rank
from ..kernels.catalogue import NamedKernel
from ..kernels.cores import Core, TracedFunction
from ..kernels.diagonal import Diagonal, diagonal_of
from ..kernels.expansion import Expansion
from ..kernels.expression import (
    TARGET,
    ZERO,
    apply,
    constant,
    coordinate,
    in_order,
    rewritten,
    squared_distance,
)
from ..kernels.intervals import UnknownFunction, extent
from ..kernels.kernel import KernelSum, MixedKernel
from ..kernels.mlp_activations import activated
from ..kernels.mlp_network import MOLLIFIERS, Network
from ..runtime.arrays import Array
from .constants import (
    ACTIVATION_CONSTANTS,
    BoundError,
    Constants,
    map_constants,
    norm_of,
    steepest,
    unbounded,
)
from .regions import Region

_SAMPLES = 192
_DIPS = {"gelu": -0.17, "silu": -0.2785}  # the least value of an activation that is not monotone


class Setting(NamedTuple):
    """Where a kernel is used, its name in messages, and bounds on the operator's input."""

    targets: Region
    sources: Region
    name: str
    input: Constants
    input_box: Array

    @property
    def dims(self) -> tuple[int, int]:
        return self.targets.box.shape[1], self.sources.box.shape[1]

    @property
    def differences(self) -> Array:
        """The box of x - y."""
        return self.targets.box - self.sources.box[::-1]

    @property
    def distances(self) -> tuple[float, float]:
        """The least and the greatest |x - y|."""
        low, high = self.differences
        return norm_of(np.clip(0, low, high)), norm_of(np.maximum(-low, high))


def refuse_discontinuous(kernel: Kernel, setting: Setting) -> None:
    """Raise if the kernel is seen to be singular or to jump, whatever constants are given."""
    expansion = kernel.expansion(*setting.dims)
    for core, *_ in expansion.terms:
        if isinstance(core, Network) and (not core.linear or core.ball.normalize):
            raise BoundError(
                f"{setting.name} reads the values that it sums or is normalized by its weights, "
                "so it is no linear integral and has no a-priori bound: use evaluate_to_tolerance"
            )
    if setting.dims[0] != setting.dims[1]:
        return
    nearest, farthest = setting.distances
    points = _some(setting.sources.pairs()[0], 16)
    if not nearest and diagonal_of(expansion, points) is Diagonal.UNBOUNDED:
        raise BoundError(f"{setting.name} is singular at x = y, so it has no a-priori bound")
    for radius in {core.radius for core, left, _ in expansion.terms if core.radius and left.any()}:
        if nearest <= radius < farthest and _jumps(expansion, radius, points):
            raise BoundError(
                f"{setting.name} jumps at its radius {radius:.6g}, so it has no a-priori bound: "
                "multiply it by a factor that vanishes there, or use wendland"
            )


def _jumps(expansion: Expansion, radius: float, points: Array) -> bool:
    """Whether the terms that end at `radius` are far from zero just inside it."""
    terms = [term for term in expansion.terms if term.core.radius == radius]
    for core, *_ in terms:
        if isinstance(core, Network):
            return bool(abs(core.ball.mollified(np.ones(1), np.array([radius**2]))[0]) > 1e-12)
    steps = np.random.default_rng(0).standard_normal(points.shape)
    steps *= radius / np.linalg.norm(steps, axis=1, keepdims=True)
    ending = Expansion(expansion.shape, terms)
    *inside, edge = (
        np.abs(np.diagonal(ending.values(points, points + share * steps))).max()
        for share in (0.01, 0.5, 1 - 1e-7)
    )
    return bool(edge > 1e-4 * max(inside))


@functools.singledispatch
def kernel_constants(kernel: Kernel, setting: Setting) -> Constants:
    """Return bounds on the spectral norm of κ, and on its Lipschitz constants in x and in y."""
    expansion = kernel.expansion(*setting.dims)
    cores = [term.core for term in expansion.terms]
    alike = all(isinstance(core, TracedFunction) and core.radius == kernel.radius for core in cores)
    try:
        total = Constants(0.0, 0.0)
        for core, left, right in expansion.terms:
            if factor := norm_of(left) * (1.0 if right is None else norm_of(right)):
                total = total.plus(_of_core(core, setting).scaled(factor))
    except BoundError:
        if len(cores) == 1 or not alike:
            raise
        return _entrywise(expansion, setting)  # the summands of an entry may cancel
    if alike and len(cores) > 1 and not expansion.shape and total.source == "traced":
        return min(total, _entrywise(expansion, setting), key=lambda each: each.sup)
    return total


def _entrywise(expansion: Expansion, setting: Setting) -> Constants:
    """Bound the Frobenius norm, from the real and the imaginary part of each whole entry."""
    cores: list[Any] = [term.core for term in expansion.terms]
    factors = np.array([term.left for term in expansion.terms]).reshape(len(cores), -1)
    entries = [(0.0, 0.0, 0.0)]
    for column in (*factors.real.T, *factors.imag.T):
        formula = ZERO
        for factor, core in zip(column + 0.0, cores, strict=True):
            formula = apply(np.add, formula, apply(np.multiply, constant(factor), core.formula))
        if formula is not ZERO:
            entries.append(_traced(replace(cores[0], formula=formula), setting)[:3])
    sup, in_x, in_y = np.linalg.norm(entries, axis=0).tolist()
    return Constants(sup, in_x, in_y, "traced")


@kernel_constants.register
def _of_sum(kernel: KernelSum, setting: Setting) -> Constants:
    return functools.reduce(Constants.plus, (kernel_constants(k, setting) for k in kernel.parts))


@kernel_constants.register
def _of_mixed(kernel: MixedKernel, setting: Setting) -> Constants:
    factor = math.prod(norm_of(side) for side in (kernel.left, kernel.right) if side is not None)
    return kernel_constants(kernel.inner, setting).scaled(factor)


@kernel_constants.register
def _of_catalogue(kernel: NamedKernel, setting: Setting) -> Constants:
    given = kernel.parameters
    if kernel.name == "gaussian":
        lengths = np.asarray(given["length"])
        slope = (
            math.exp(-0.5) / (np.linalg.svdvals(lengths) if lengths.ndim == 2 else lengths).min()
        )
    elif kernel.name == "exponential":
        slope = 1 / given["length"]
    elif kernel.name == "matern" and given["order"] < 0.5:
        raise BoundError(
            f"{setting.name} is infinitely steep at x = y, so it has no a-priori bound"
        )
    elif kernel.name == "matern" and given["order"] % 1 != 0.5:
        # |dκ/ds| = κ · K_{ν-1}(s) / K_ν(s), and both factors are at most 1.
        slope = math.sqrt(2 * given["order"]) / given["length"]
    else:
        return kernel_constants.dispatch(Kernel)(kernel, setting)
    return Constants(1.0, float(slope), float(slope))


@kernel_constants.register
def _of_fourier(kernel: fourier, setting: Setting) -> Constants:
    core: Any = kernel.expansion(*setting.dims).terms[0].core
    sizes = np.linalg.norm(core.middle[:, 0, :, 0] + 1j * core.middle[:, 0, :, 1], 2, axis=(1, 2))
    slope = float(sizes @ np.linalg.norm(2 * np.pi * kernel.modes / kernel.period, axis=1))
    return Constants(float(sizes.sum()), slope, slope)


@kernel_constants.register
def _of_low_rank(kernel: low_rank, setting: Setting) -> Constants:
    phi, _ = map_constants(kernel.phi, setting.targets, setting.name)
    psi, _ = map_constants(kernel.psi, setting.sources, setting.name)
    product = phi.times(psi._replace(lipschitz=0.0, lipschitz_y=psi.lipschitz))
    return product.scaled(1.0 if kernel.matrix is None else norm_of(kernel.matrix))


def _of_core(core: Core, setting: Setting) -> Constants:
    if isinstance(core, Network):
        return _of_network(core, setting)
    try:
        return (
            _traced(core, setting) if isinstance(core, TracedFunction) else _sampled(core, setting)
        )
    except UnknownFunction:
        return _sampled(core, setting)


def _traced(core: TracedFunction, setting: Setting) -> Constants:
    """Search as few dimensions as the expression's form allows."""
    (dx, dy), square = setting.dims, squared_distance(core.dim)
    leaves = [n for n in in_order([core.root], lambda n: n is not square) if not n.args]
    root = core.root
    if dx == dy and core.stationary:
        box = setting.differences
        if not any(leaf.sides for leaf in leaves):  # a function of the distance alone
            box, r = np.array(setting.distances)[:, None], coordinate(TARGET, 0)
            root = rewritten(root, lambda n, _: apply(np.multiply, r, r) if n is square else None)
        sup, in_x, _, _ = extent([root], box, np.zeros((2, dy)))
        in_y = in_x
    else:
        sup, in_x, in_y, _ = extent([root], setting.targets.box, setting.sources.box)
    if not math.isfinite(sup + in_x + in_y):
        raise unbounded(setting.name, setting.sources)
    return Constants(sup, in_x, in_y, "traced")


def _of_network(core: Network, setting: Setting) -> Constants:
    """Multiply the layers' norms for the slopes, and pass an interval through them for the sup."""
    centre, spread, slopes = core.bias, np.zeros(len(core.bias)), {"x": 0.0, "y": 0.0}
    for name, weight in core.first.items():
        if name.startswith("a"):
            box, rate = setting.input_box, setting.input.lipschitz
        elif core.frequencies is None:
            box, rate = (setting.targets if name == "x" else setting.sources).box, 1.0
        else:
            box, rate = np.outer([-1, 1], np.ones(weight.shape[1])), norm_of(core.frequencies)
        centre = centre + weight @ box.mean(axis=0)
        spread = spread + np.abs(weight) @ (box[1] - box[0]) / 2
        slopes["x" if "x" in name else "y"] += norm_of(weight) * rate
    gain = 1.0
    for weight, bias in core.later:
        low, high = _activated_range(core.activation, centre - spread, centre + spread)
        centre, spread = weight @ (high + low) / 2 + bias, np.abs(weight) @ (high - low) / 2
        gain *= ACTIVATION_CONSTANTS[core.activation][0] * norm_of(weight)
    sizes = np.abs(centre) + spread
    sup = norm_of(sizes.reshape(core.shape)) if core.form == "matrix" else float(sizes.max())
    result = Constants(sup, gain * slopes["x"], gain * slopes["y"])
    if (radius := core.ball.radius) is None or core.ball.mollifier is None:
        if (core.radius or math.inf) < setting.distances[1]:
            raise unbounded(setting.name, setting.sources)
        return result
    profile = MOLLIFIERS.get(core.ball.mollifier, core.ball.mollifier)
    try:
        window = Kernel(functools.partial(_mollifier, profile, radius), core.radius)
        return result.times(kernel_constants(window, setting))
    except KernelError:
        window = Kernel(functools.partial(_mollifiers, profile, radius), core.radius, block=True)
        return result.times(kernel_constants(window, setting))


def _mollifier(profile: Any, radius: float, x: Any, y: Any) -> Any:
    return profile(np.minimum(np.sum((x - y) ** 2, axis=-1) / radius**2, 1))


def _mollifiers(profile: Any, radius: float, x: Array, y: Array) -> Array:
    return _mollifier(profile, radius, x[:, None], y)


def _activated_range(name: str, low: Array, high: Array) -> tuple[Array, Array]:
    ends = activated(name, np.array([low, high]))
    if name == "sin":
        reach = (high - low) / 2
        return np.maximum(ends.mean(axis=0) - reach, -1), np.minimum(ends.mean(axis=0) + reach, 1)
    return np.where(low < 0, _DIPS.get(name, ends[0]), ends[0]), ends.max(axis=0)


def _sampled(core: Core, setting: Setting) -> Constants:
    x, y = (_some(region.pairs(), _SAMPLES) for region in (setting.targets, setting.sources))

    def norms(block: Array) -> Array:
        if not np.isfinite(block).all():
            raise unbounded(setting.name, setting.sources)
        return np.linalg.norm(block, 2, axis=(2, 3)) if core.shape else np.abs(block)

    # The second point of each pair gives values near, but not on, the diagonal.
    values = core.values(x[0], y[1])
    in_x = steepest(norms(core.values(x[1], y[1]) - values).max(axis=1), x)
    in_y = steepest(norms(core.values(x[0], y[0]) - values).max(axis=0), y)
    return Constants(float(norms(values).max()), in_x, in_y, "sampled")


def _some(points: Array, count: int) -> Array:
    return points[..., :: points.shape[-2] // count + 1, :]
