"""Right and wrong models, each written as a reduction over the pairs of queries and tags."""

import functools

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from femop.neural import size_of


class Pairs:
    """Distances in units of a reach, and the kernels that most models share."""

    def __init__(self, x, y):
        self.r = cdist(x, y)
        self.gauss, self.ball = np.exp(-0.5 * self.r**2), (self.r <= 1).astype(float)


@functools.lru_cache(maxsize=15)  # the partitions of one audit
def _pairs(x, y, dim):
    return Pairs(*(np.frombuffer(points).reshape(-1, dim) for points in (x, y)))


class Sample:
    """One call's arguments, on a domain scaled to size 1."""

    def __init__(self, mesh, reach, tags, weights, values, queries):
        origin, size = mesh.points.min(axis=0), size_of(mesh)
        self.y, self.x, self.v = (tags - origin) / size, (queries - origin) / size, values
        self.w, self.n, self.dim = weights / mesh.volumes.sum(), len(tags), mesh.dim
        self.reach, self.h = reach, self.w ** (1 / self.dim)
        pairs = _pairs((self.x / reach).tobytes(), (self.y / reach).tobytes(), tags.shape[1])
        self.r, self.gauss, self.ball = pairs.r, pairs.gauss, pairs.ball

    def integral(self, kernel):
        return kernel @ (self.w * self.v)

    def mean(self, kernel, weights):
        return kernel @ (weights * self.v) / np.maximum(kernel @ weights, 1e-300)

    def blend(self, kernel, share):
        """The integral, with a share of it summed under equal weights."""
        return kernel @ (((1 - share) * self.w + share / self.n) * self.v)

    def nearest(self, count):
        return self.v[KDTree(self.y).query(self.x, [*range(1, count + 1)])[1]].mean(axis=1)

    def two_layers(self, inner_weights):
        modes = np.cos(3 * self.y)
        hidden = np.maximum(self.v + modes @ (modes.T @ (inner_weights * self.v)), 0)
        return self.gauss @ (self.w * hidden)

    def attention(self, weights):
        return self.mean(self.gauss, np.exp(self.v) * weights)

    def standardised(self, weights):
        centred = self.v - np.average(self.v, weights=weights)
        return self.gauss @ (self.w * centred) / np.average(centred**2, weights=weights) ** 0.5


def _single(s):
    return s.gauss.astype(np.float32) @ (s.w * s.v).astype(np.float32)


def _noise(s):
    return np.random.default_rng().standard_normal(len(s.x))


ZOO = {
    "invariant": {
        "Gaussian integral": lambda s: s.integral(s.gauss),
        "in float32": _single,
        "complex output": lambda s: s.gauss @ (s.w * np.cos(s.v)) + 1j * s.integral(s.gauss),
        "exponential kernel": lambda s: s.integral(np.exp(-s.r)),
        "hard cut-off": lambda s: s.integral(s.ball),
        "mollified cut-off": lambda s: s.integral(np.maximum(1 - s.r**2, 0) ** 2),
        "volume-normalised mean": lambda s: s.mean(s.ball, s.w),
        "weighted attention": lambda s: s.attention(s.w),
        "two ReLU layers": lambda s: s.two_layers(s.w),
        "weighted standardisation": lambda s: s.standardised(s.w),
        "weakly singular kernel": lambda s: s.integral(s.r ** (-0.4 * s.dim)),
        "nearest sample": lambda s: s.nearest(1),
        "mean of 8 nearest": lambda s: s.nearest(8),
        "thresholded input": lambda s: s.gauss @ (s.w * (s.v > 0.2)),
        "measure of a level set": lambda s: s.w @ (s.v > 0.2),
        "bias of order 1": lambda s: s.gauss @ (s.w * s.v * (1 + 0.5 * s.h)),
        "bias of order 1/2": lambda s: s.gauss @ (s.w * s.v * (1 + 0.1 * s.h**0.5)),
        "bias of order 1/4": lambda s: s.gauss @ (s.w * s.v * (1 + 0.05 * s.h**0.25)),
    },
    "mesh-dependent": {
        "equal weights": lambda s: s.blend(s.gauss, 1),
        "mean over a ball": lambda s: s.mean(s.ball, np.ones(s.n)),
        "plain attention": lambda s: s.attention(np.ones(s.n)),
        "normalised root of weights": lambda s: s.mean(s.gauss, s.w**0.5),
        "plain mean in a hidden layer": lambda s: s.two_layers(1 / s.n),
        "plain standardisation": lambda s: s.standardised(None),
        "equal weights, offset 1000": lambda s: 1000 + s.blend(s.gauss, 1),
        "one small channel wrong": lambda s: np.c_[s.blend(s.gauss, 0), 1e-4 * s.blend(s.gauss, 1)],
        "10% equal weights": lambda s: s.blend(s.gauss, 0.1),
        "1% equal weights": lambda s: s.blend(s.gauss, 0.01),
        "0.1% equal weights": lambda s: s.blend(s.gauss, 0.001),
        "10% equal weights, cut-off": lambda s: s.blend(s.ball, 0.1),
    },
    "diverges": {
        "plain sum": lambda s: s.ball @ s.v,
        "sum over root of count": lambda s: s.gauss @ s.v / s.n**0.5,
        "diameters as weights": lambda s: s.gauss @ (s.w ** (1 / max(s.dim, 2)) * s.v),
        "logarithm of a plain sum": lambda s: np.log(s.gauss @ np.exp(s.v)),
        "kernel not integrable": lambda s: (s.r + s.h / s.reach) ** -s.dim @ (s.w * np.exp(s.v)),
        "a millionth of a plain sum": lambda s: s.gauss @ ((s.w + 1e-6) * s.v),
    },
    # Traps: nothing can be concluded, though the outputs may look as if they settle.
    "inconclusive": {
        "weights applied twice": lambda s: s.gauss @ (s.w**2 * s.v),
        "zero": lambda s: np.zeros(len(s.x)),
        "NaN": lambda s: np.log(s.v.min() - 1 + s.x[:, 0] / 9),
        "dropout": lambda s: s.integral(s.gauss) * (1 + 0.001 * _noise(s)),
        "saturated plain sum": lambda s: np.tanh(s.gauss @ np.exp(s.v) / 5),
        "first 30 points": lambda s: s.gauss[:, :30] @ s.v[:30],
        "oscillates with the count": lambda s: (
            s.integral(s.gauss) * (1 + np.sin(s.n * s.reach) / 20)
        ),
        "radius below the cell size": lambda s: s.x[:, 0] + s.blend(s.r < 2e-5 ** (1 / s.dim), 1),
    },
}


def bound(reduction, mesh, seed=0):
    """Return the reduction as a model(tags, weights, values, queries), with a seeded reach."""
    reach = np.random.default_rng(seed).uniform(0.15, 0.3)
    return lambda *arguments: reduction(Sample(mesh, reach, *arguments))
