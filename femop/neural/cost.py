"""How many tags an operator can afford, for default settings that must finish in seconds."""

import math

from ..kernels import KernelError, KernelLike, as_kernel
from ..kernels.mlp_network import Network
from ..mesh import Mesh
from .operator import NeuralOperator

_SECONDS = 4.0
_QUERIES = 1000
_SECONDS_PER_PAIR, _SECONDS_PER_WEIGHT = 3e-8, 6e-11
_UNIT_BALL = {1: 2.0, 2: math.pi, 3: 4 * math.pi / 3}


def affordable_tags(operator: NeuralOperator, mesh: Mesh) -> float:
    """Return about how many tags one run handles in a few seconds.

    Only MLP kernels count, since their sums never compress. Without one this is infinite.
    """
    costs = [
        _pair_seconds(layer.kernel, mesh) for layer in operator.layers if layer.kernel is not None
    ]
    square, line = sum(costs[:-1]), _QUERIES * sum(costs)
    return 2 * _SECONDS / (line + math.sqrt(line**2 + 4 * square * _SECONDS)) if line else math.inf


def _pair_seconds(kernel: KernelLike, mesh: Mesh) -> float:
    dim = mesh.points.shape[1]
    try:
        terms = as_kernel(kernel).expansion(dim, dim).terms
    except KernelError:  # it maps onto another domain
        return 0.0
    total = 0.0
    for network in (term.core for term in terms if isinstance(term.core, Network)):
        share = min(_UNIT_BALL[mesh.dim] * network.ball.reach**mesh.dim / mesh.volumes.sum(), 1)
        weights = sum(matrix.size for matrix, _ in network.later)
        total += share * (_SECONDS_PER_PAIR + _SECONDS_PER_WEIGHT * weights)
    return total
