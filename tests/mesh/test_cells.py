import itertools
import math
import pickle

import numpy as np
import pytest
from shapes import LINEAR_TYPES, TYPES

from femop.mesh import MeshError, cell_type, reference_rule


@pytest.mark.parametrize("name", TYPES)
def test_shape_functions_interpolate_polynomials_of_their_order(name):
    kind = cell_type(name)
    np.testing.assert_allclose(kind.shape(kind.reference), np.eye(kind.nodes), atol=1e-12)
    inner = reference_rule(kind.family, 3).points

    def polynomial(reference):
        return (0.3 + kind.to_solid(reference) @ [0.9, -0.4, 0.6][: kind.dim]) ** kind.order

    interpolated = kind.shape(inner) @ polynomial(kind.reference)
    np.testing.assert_allclose(interpolated, polynomial(inner), atol=1e-12)


@pytest.mark.parametrize("name", TYPES)
def test_gradients_match_differences(name):
    kind = cell_type(name)
    steps = 1e-5 * np.eye(kind.dim)
    differences = (kind.shape(kind.centre + steps) - kind.shape(kind.centre - steps)) / 2e-5
    np.testing.assert_allclose(kind.gradients(kind.centre), differences, atol=1e-7)


@pytest.mark.parametrize("name", TYPES)
def test_facets_carry_the_cell_map(name):
    kind = cell_type(name)
    values = np.random.default_rng(0).random(kind.nodes)
    for facet, local in kind.facets:
        shape = facet.shape(np.full(facet.dim, 0.3))
        inside = kind.from_solid(shape @ kind.to_solid(kind.reference)[local])
        assert shape @ values[local] == pytest.approx(kind.shape(inside) @ values, abs=1e-11)


@pytest.mark.parametrize("name", ["tetra", "hexahedron", "wedge", "pyramid"])
def test_facets_face_outward(name):
    kind = cell_type(name)
    for _, local in kind.facets:
        a, b, c = kind.reference[local[:3]]
        assert np.cross(b - a, c - a) @ (a - kind.reference.mean(axis=0)) > 0


def exact_integral(kind, power):
    if kind.family == "pyramid":
        a, b, c = power
        beta = math.factorial(a + b + 2) * math.factorial(c) / math.factorial(a + b + c + 3)
        return beta / (a + 1) / (b + 1)
    slanted, straight = power[: kind.simplex_axes], power[kind.simplex_axes :]
    simplex = math.prod(map(math.factorial, slanted)) / math.factorial(sum(slanted) + len(slanted))
    return simplex / math.prod(p + 1 for p in straight)


@pytest.mark.parametrize("name", LINEAR_TYPES)
def test_rules_are_exact_positive_and_interior(name):
    kind = cell_type(name)
    for degree in range(33 if name == "triangle" else 18 if name == "tetra" else 9):
        points, weights = reference_rule(name, degree)
        assert weights.min() > 0 and kind.margin(points).min() > 0
        solid = kind.to_solid(points)
        weights = weights * (1 - points[:, 2]) ** 2 if name == "pyramid" else weights
        for power in itertools.product(range(degree + 1), repeat=kind.dim):
            if sum(power) in (0, degree - 1, degree):
                integral = weights @ np.prod(solid**power, axis=1)
                assert abs(integral / exact_integral(kind, power) - 1) < 1e-11, (degree, power)


@pytest.mark.parametrize("name", ["triangle15", "tetra35", "pyramid30", "polygon"])
def test_other_types_are_refused_by_name(name):
    with pytest.raises(MeshError, match=name):
        cell_type(name)


def test_a_type_survives_pickling_as_itself():
    assert pickle.loads(pickle.dumps(cell_type("quad8"))) is cell_type("quad8")
