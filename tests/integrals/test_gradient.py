import numpy as np
import pytest
from scipy import special

import femop
from femop import kernels
from femop.integrals import integrate, integrate_gradient

RANDOM = np.random.default_rng(0)
PART = femop.Partition(RANDOM.random((40, 2)), RANDOM.uniform(0.5, 1, 40))
AT = np.vstack([RANDOM.random((6, 2)), PART.tags[:3]])
MIX = RANDOM.standard_normal((3, 2))


def distance(x, y):
    return np.linalg.norm(x - y)


def differences(kernel, values, at=AT, step=1e-6):
    sides = [
        [integrate(kernel, values, PART, at + sign * shift) for shift in step * np.eye(at.shape[1])]
        for sign in (1, -1)
    ]
    return np.moveaxis(np.subtract(*sides), 0, -1) / (2 * step)


def waves(points):
    return np.column_stack([np.sin(points @ [1.0, 2.0]), points[:, 0] ** 2, np.ones(len(points))])


KERNELS = {
    "gaussian": kernels.gaussian(0.3),
    "matern": kernels.matern(0.3, 1.5),
    "bessel matern": kernels.matern(0.3, 1.7),
    "cone": kernels.exponential(0.3),
    "wendland": kernels.wendland(0.4),
    "cut off": femop.Kernel(kernels.gaussian(0.3), radius=0.4),
    "power": lambda x, y: distance(x, y) ** 1.7,
    "thin plate": lambda x, y: np.where(
        distance(x, y) > 0, distance(x, y) ** 2 * np.log(distance(x, y)), 0
    ),
    "special": lambda x, y: special.erf(x[0] * y[1]) * special.j0(distance(x, y)) + np.tan(x[1]),
    "kinks": lambda x, y: np.maximum(x[0], 0.3 * y[1]) * abs(x[1] - 0.5) / np.hypot(x[0], y[0]),
    "complex": lambda x, y: np.exp(2j * (x @ y)),
    "of y alone": lambda x, y: y[0],
    "matrix": lambda x, y: MIX * np.sin(x[0] * y[1]) + np.outer([1, 2, 3], x - y),
    "mixed": MIX * kernels.gaussian(0.3),
    "fourier": kernels.fourier([[1, 0], [2, -1]], [1 + 2j, 0.5j], [1.0, 2.0]),
    "fourier matrix": 2 * kernels.fourier([[1, 2]], [MIX * (1 + 1j)]),
    "fourier cut off": femop.Kernel(kernels.fourier([[1, 2]], [1j]), radius=0.5),
    "mlp": kernels.random_mlp(2, 2, (8, 8), radius=0.6, mollifier="half_cos"),
    "mlp matrix": kernels.random_mlp(2, (3, 2), (8,), form="matrix", frequencies=[1.0, 3.0]),
    "mlp of y": kernels.random_mlp(2, 1, (8,), form="scalar", inputs=["y"], activation="tanh"),
    "low rank": kernels.low_rank(waves, waves),
    "low rank matrix": kernels.low_rank(
        lambda p: waves(p)[:, None] * [[1], [2j]], lambda p: waves(p)[:, :, None] * [1, 3]
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_gradient_matches_differences_also_at_tags(name):
    values = np.random.default_rng(1).standard_normal((40, 2))
    exact = differences(KERNELS[name], values)
    gradient = integrate_gradient(KERNELS[name], values, PART, AT)
    np.testing.assert_allclose(
        gradient, exact, atol=1e-7 * max(np.abs(exact).max(), 1), strict=True
    )


@pytest.mark.parametrize("shape", [(40,), (40, 3), (4, 40, 3)])
def test_gradient_adds_one_axis(shape):
    values = np.random.default_rng(2).standard_normal(shape)
    gradient = integrate_gradient(KERNELS["gaussian"], values, PART, AT)
    exact = differences(KERNELS["gaussian"], values)
    np.testing.assert_allclose(gradient, exact, atol=1e-7, strict=True)


def test_gradient_in_another_space_and_precision():
    def kernel(x, y):
        return np.sin(x[0] * y[0] + x[2] * y[1])

    at, values = np.random.default_rng(3).random((5, 3)), np.ones(40)
    gradient = integrate_gradient(kernel, values, PART, at, dtype=np.float32)
    assert gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, differences(kernel, values, at), atol=1e-5)


def test_bare_points_drop_the_singular_term():
    gaps = PART.tags[:, None] - PART.tags
    squares = np.sum(gaps**2, axis=2) + np.eye(40)
    exact = np.einsum("mnd,mn,n->md", gaps, -1 / (2 * np.pi * squares), PART.weights)
    np.testing.assert_allclose(integrate_gradient(kernels.laplace(), np.ones(40), PART), exact)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (femop.Kernel(lambda x, y: x @ y.T, block=True), "block kernel"),
        (lambda x, y: special.dawsn(x[0] - y[0]), "dawsn"),
        (kernels.random_mlp(2, radius=0.5, normalize=True), "more than two points"),
        (kernels.low_rank(lambda p: np.interp(p, [0, 1], [1, 2]), np.cos), "phi cannot be traced"),
    ],
)
def test_what_cannot_be_differentiated_is_refused(kernel, cause):
    with pytest.raises(kernels.KernelError, match=cause):
        integrate_gradient(kernel, np.ones(40), PART)
