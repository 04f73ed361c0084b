import numpy as np
import pytest

import femop
from femop.studies import smooth_inputs


def output(mesh, **options):
    part = femop.partition(mesh)
    G = femop.random_operator(mesh, **options)
    return G(smooth_inputs(mesh), part)(mesh.points)


@pytest.mark.parametrize("kernel", ["gaussian", "wendland"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e3, [5e5, 5.4e6])])
def test_the_output_ignores_units_and_position(kernel, scale, shift):
    mesh = femop.sample_mesh("lshape")
    moved = femop.Mesh(mesh.points * scale + shift, mesh.cells)
    np.testing.assert_allclose(
        output(moved, kernel=kernel), output(mesh, kernel=kernel), atol=1e-10
    )


@pytest.mark.parametrize("kernel", ["gaussian", "wendland"])
@pytest.mark.parametrize("domain", ["lshape", "bracket", "surface"])
def test_the_integral_term_matters_without_swamping_the_rest(domain, kernel):
    mesh = (
        femop.sample_mesh("cube").boundary() if domain == "surface" else femop.sample_mesh(domain)
    )
    layer = femop.random_operator(mesh, kernel=kernel).layers[0]
    part = femop.partition(mesh)
    integral = femop.integrate(layer.kernel, np.ones((len(part.tags), 8)), part)
    assert 0.2 < np.sqrt(np.mean(integral**2)) < 5


def test_the_seed_decides():
    mesh = femop.sample_mesh("square")
    options = {"layers": 2, "channels": 3, "output_channels": 2, "activation": "relu"}
    first = output(mesh, seed=1, **options)
    assert first.shape == (3, len(mesh.points), 2)
    np.testing.assert_array_equal(first, output(mesh, seed=1, **options))
    assert np.abs(first - output(mesh, seed=2, **options)).max() > 0.01
