"""Seeded random operators, scaled to a domain."""

import numpy as np

from .. import kernels
from ..mesh import Mesh, require_mesh
from ..runtime.arrays import as_count
from .layers import Affine, Layer
from .operator import NeuralOperator

# For each family: its constructor, then its length or radius, and its integral along a line, both
# as shares of the domain's size.
_FAMILIES = {"gaussian": (kernels.gaussian, 0.3, 0.75), "wendland": (kernels.wendland, 0.6, 0.4)}


def size_of(mesh: Mesh) -> float:
    """Return the longest side of the box around `mesh`."""
    return float(np.ptp(mesh.points, axis=0).max())


def random_operator(
    domain: Mesh | None = None,
    *,
    seed: int = 0,
    layers: int = 3,
    channels: int = 8,
    activation: str = "tanh",
    kernel: str = "gaussian",
    input_channels: int = 1,
    output_channels: int = 1,
) -> NeuralOperator:
    """Return an untrained operator whose local and integral terms are all of order one.

    Each layer's kernel is a random matrix times one scalar kernel: "gaussian", which is smooth,
    or "wendland", which has a radius. Lengths follow the size of `domain` and amplitudes its
    measure, so that moving or rescaling the domain leaves the output unchanged. Without a
    domain the scales are those of the unit square. The result holds no mesh.
    """
    if kernel not in _FAMILIES:
        raise ValueError(f"kernel must be one of {', '.join(_FAMILIES)}, not {kernel!r}")
    if domain is not None:
        require_mesh(domain, "domain")
    family, reach, breadth = _FAMILIES[kernel]
    sides = np.ones(2) if domain is None else np.ptp(domain.points, axis=0)
    size, measure = sides.max(), 1.0 if domain is None else domain.volumes.sum()
    # Roughly the kernel's integral: its mean is 1 across a thin side and falls along a long one.
    mass = measure / np.prod(np.hypot(1, sides / (breadth * size)))
    width = as_count(channels, "channels", 1)
    generator = np.random.default_rng(as_count(seed, "seed"))

    def matrix(rows: int, columns: int) -> np.ndarray:
        return generator.standard_normal((rows, columns)) / np.sqrt(columns)

    def offset(rows: int) -> np.ndarray:
        return 0.1 * generator.standard_normal(rows)

    def layer() -> Layer:
        scalar = family(reach * size * generator.uniform(0.8, 1.25))
        mixing = matrix(width, width) / mass
        return Layer(mixing * scalar, 0.7 * matrix(width, width), offset(width), activation)

    lift = Affine(0.7 * matrix(width, as_count(input_channels, "input_channels", 1)), offset(width))
    stack = [layer() for _ in range(as_count(layers, "layers", 1))]
    outputs = as_count(output_channels, "output_channels", 1)
    return NeuralOperator(stack, lift, Affine(matrix(outputs, width), offset(outputs)))
