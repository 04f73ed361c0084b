import numpy as np
import pytest
from reference import relative_error
from scipy import special
from scipy.spatial.distance import cdist

import femop
from femop import kernels

RANDOM = np.random.default_rng(1)
L = np.array([[0.3, 0.0], [0.1, 0.5]])


def matern(order):
    def formula(r):
        s = np.sqrt(2 * order) * r / 0.4
        return 2 ** (1 - order) / special.gamma(order) * s**order * special.kv(order, s)

    return kernels.matern(0.4, order), 3, formula


RADIAL = [
    (kernels.gaussian(0.3), 2, lambda r: np.exp(-(r**2) / 0.18)),
    (kernels.exponential(0.3), 3, lambda r: np.exp(-r / 0.3)),
    *map(matern, [0.3, 0.5, 1, 1.5, 2.5, 3.2, 40.5]),
    (kernels.wendland(2.0, 0), 2, lambda r: (1 - r / 2) ** 2),
    (kernels.wendland(0.5), 3, lambda r: np.maximum(1 - 2 * r, 0) ** 4 * (8 * r + 1)),
    (kernels.wendland(2.0, 4), 2, lambda r: (1 - r / 2) ** 6 * (35 * r**2 / 4 + 9 * r + 3) / 3),
    (
        kernels.wendland(2.0, 6),
        2,
        lambda r: (1 - r / 2) ** 8 * (4 * r**3 + 6.25 * r**2 + 4 * r + 1),
    ),
    (kernels.laplace(), 2, lambda r: -np.log(r) / (2 * np.pi)),
    (kernels.laplace(), 3, lambda r: 1 / (4 * np.pi * r)),
    (kernels.laplace(dim=3), 2, lambda r: 1 / (4 * np.pi * r)),
    (kernels.yukawa(0.5), 2, lambda r: special.kv(0, 2 * r) / (2 * np.pi)),
    (kernels.yukawa(0.5), 3, lambda r: np.exp(-2 * r) / (4 * np.pi * r)),
    (kernels.helmholtz(5), 2, lambda r: 0.25j * special.hankel1(0, 5 * r)),
    (kernels.helmholtz(5), 3, lambda r: np.exp(5j * r) / (4 * np.pi * r)),
    (kernels.power_law(1.4), 3, lambda r: r**-1.4),
    (kernels.power_law(3), 3, lambda r: r**-3.0),
]


@pytest.mark.parametrize(("kernel", "dim", "formula"), RADIAL, ids=[repr(k[0]) for k in RADIAL])
def test_formula(kernel, dim, formula):
    x, y = RANDOM.random((2, 20, dim))
    matrix = femop.integrate(kernel, np.eye(20), femop.Partition(y, np.ones(20)), at=x)
    assert relative_error(matrix, formula(cdist(x, y))) < 1e-13


@pytest.mark.parametrize("order", [0.3, 1, 2.5, 300.2])
def test_matern_is_one_at_zero_and_vanishes_far_away(order):
    values = kernels.matern(1.0, order)([[0.0]], [[0.0], [1e3]])
    np.testing.assert_allclose(values, [[1, 0]], atol=1e-14)


@pytest.mark.parametrize(("length", "root"), [([0.3, 0.5], np.diag([0.3, 0.5])), (L, L)])
def test_anisotropic_gaussian(length, root):
    x, y = RANDOM.random((2, 20, 2))
    distances = cdist(x, y, "mahalanobis", VI=np.linalg.inv(root @ root.T))
    assert relative_error(kernels.gaussian(length)(x, y), np.exp(-(distances**2) / 2)) < 1e-14


@pytest.mark.parametrize("build", [kernels.gaussian, kernels.matern, kernels.wendland])
@pytest.mark.parametrize("length", [0, -1, np.nan, np.inf])
def test_bad_length(build, length):
    with pytest.raises(ValueError, match=r"length|radius"):
        build(length)


@pytest.mark.parametrize("origin", [0.0, 6e6])
def test_fourier_kernel_is_the_fft_layer_on_a_periodic_grid(origin):
    shape, period = (16, 8), np.array([2.0, 3.0])
    grid = np.stack(np.indices(shape), -1).reshape(-1, 2) * period / shape + origin
    modes = np.array([(a, b) for a in range(-3, 4) for b in range(3)])
    weights = RANDOM.normal(size=(len(modes), 2, 3)) + 1j * RANDOM.normal(size=(len(modes), 2, 3))
    values = RANDOM.normal(size=(*shape, 3))
    spectrum = np.zeros((16, 5, 2), complex)
    kept = np.fft.rfftn(values, axes=(0, 1))[*modes.T]
    spectrum[*modes.T] = np.einsum("koi,ki->ko", weights, kept)
    expected = np.fft.irfftn(spectrum, shape, axes=(0, 1)).reshape(-1, 2)
    part = femop.Partition(grid, np.full(len(grid), period.prod() / len(grid)))
    result = femop.integrate(kernels.fourier(modes, weights, period), values.reshape(-1, 3), part)
    assert relative_error(result, expected) < 1e-13


@pytest.mark.parametrize("channels", [False, True])
def test_low_rank(channels):
    def phi(x):
        return np.stack([np.sin(x), x**2], 1) if channels else np.sin(x)

    def psi(y):
        return np.cos(y)[:, :, None] * y[:, None, :] if channels else np.cos(y)

    x, y, middle = RANDOM.random((11, 2)), RANDOM.random((700, 3)), RANDOM.normal(size=(2, 3))
    kernel, part = kernels.low_rank(phi, psi, middle), femop.Partition(y, y[:, 0])
    pattern = "mor,rs,nsi,n,ni->mo" if channels else "mr,rs,ns,n,ni->mi"
    expected = np.einsum(pattern, phi(x), middle, psi(y), y[:, 0], y)
    assert relative_error(femop.integrate(kernel, y, part, at=x), expected) < 1e-13
    assert femop.IntegralOperator(kernel, part, at=x).method == "factored"
