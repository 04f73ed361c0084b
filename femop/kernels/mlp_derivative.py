"""The derivative of an MLP kernel with respect to the query point, in forward mode."""

import functools

import numpy as np

from ..runtime.arrays import Array
from .cores import BlockFunction, Core
from .derivative import derivative, differentiated
from .errors import KernelError
from .expression import Evaluator
from .mlp_activations import activated_with_slopes
from .mlp_network import MOLLIFIERS, Network, embedded
from .tracing import trace


@differentiated.register
def _network(core: Network, axis: int, dim: int) -> Core:
    ball = core.ball
    if (
        not core.linear
        or ball.normalize
        or core.unit_weights_only
        or core.first.keys() - {"x", "y"}
    ):
        raise KernelError(
            "this MLP kernel has no gradient, because it depends on more than two points (on "
            "values, or on the weights in its ball)"
        )
    mollifier = None
    if ball.mollifier is not None and (radius := ball.radius):
        profile = MOLLIFIERS[ball.mollifier] if isinstance(ball.mollifier, str) else ball.mollifier
        root = trace(lambda x, y: profile(np.sum((x - y) ** 2) / radius**2), dim, dim)[0].item()
        mollifier = Evaluator([root, derivative(root, axis)])
    slopes = functools.partial(_slopes, core, axis, mollifier)
    return BlockFunction(slopes, core.shape, False, core.radius)


def _slopes(core: Network, axis: int, mollifier: Evaluator | None, x: Array, y: Array) -> Array:
    origins = {"x": x[0], "y": y[0]}
    block = core.position_term("x", x, origins, float)[:, None]
    block = block + core.position_term("y", y, origins, float)
    slopes = np.zeros(1)
    if "x" in core.first and core.frequencies is None:
        slopes = core.first["x"][:, axis]
    elif "x" in core.first and (rates := core.frequencies) is not None:
        waves = embedded(x[:, axis, None], rates, float).reshape(len(x), -1, 2)
        turned = (waves[..., ::-1] * np.outer(rates, [1, -1])).reshape(len(x), 1, -1)
        slopes = turned @ np.split(core.first["x"], x.shape[1], axis=1)[axis].T
    for weight, bias in core.later:
        block, steepness = activated_with_slopes(core.activation, block)
        block, slopes = block @ weight.T + bias, (steepness * slopes) @ weight.T
    if mollifier:
        factor, rate = (np.asarray(each)[..., None] for each in mollifier(x[:, None], y))
        slopes = factor * slopes + rate * block
    if core.form == "diagonal":
        return slopes[:, :, None] * np.eye(core.shape[0])
    return slopes.reshape(len(x), len(y), *core.shape)
