"""The families cover the mesh's own domain, with the densities that they claim."""

import numpy as np
import pytest
from shapes import LINEAR_TYPES, box, lifted, mixed, moved

import femop
from femop.audits.families import families_of

MESHES = {
    **{name: lambda name=name: box(name, bend=0.1) for name in LINEAR_TYPES},
    "mixed": lambda: mixed(3),
    "curved surface": lambda: lifted(box("quad9")),
    "curve": lambda: lifted(box("line3")),
    "hole": lambda: femop.sample_mesh("plate"),
    "graded": lambda: femop.sample_mesh("lshape_graded"),
    "finer than the budget": lambda: femop.sample_mesh("square").refined(4),
}


@pytest.mark.parametrize("name", MESHES)
def test_families_are_quadrature_rules_of_the_domain(name):
    mesh = MESHES[name]()

    def integral(part):
        return part.weights @ np.exp(part.tags.sum(axis=1) / 2)

    exact = integral(femop.partition(mesh, degree=6))
    for parts in families_of(mesh, 1500, 0).values():
        assert 1000 < len(parts[-1].tags) <= 1024
        assert integral(parts[-1]) == pytest.approx(exact, rel=2e-3)
        for part in parts:
            assert part.weights.sum() == pytest.approx(mesh.volumes.sum(), rel=1e-12)
            assert (mesh.locate(part.tags) >= 0).all()


def test_densities_differ_and_do_not_follow_the_mesh():
    families = families_of(femop.sample_mesh("lshape_graded"), 2048, 0)
    contrast = {
        name: np.divide(*np.quantile(parts[-2].weights, [0.95, 0.05]))
        for name, parts in families.items()
    }
    assert contrast["uniform"] < 1.1
    assert min(contrast["graded"], contrast["banded"]) > 2.5


def test_position_and_units_do_not_matter():
    mesh = femop.sample_mesh("lshape")
    here = families_of(mesh, 512, 0)["banded"][0]
    there = families_of(moved(mesh, 1e3 * mesh.points + 5e6), 512, 0)["banded"][0]
    assert np.allclose(np.sort(here.tags, 0), np.sort((there.tags - 5e6) / 1e3, 0), atol=1e-6)
