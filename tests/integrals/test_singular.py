import itertools

import numpy as np
import pytest
from oracles import PROBLEMS, function_of, kernel_of
from scipy import special
from scipy.spatial.distance import cdist
from shapes import TYPES, box, from_corners, lifted, mixed, moved

import femop
from femop import kernels
from femop.integrals import IntegralOperator, integrate, integrate_gradient
from femop.mesh import cell_type

NEWTON = kernels.power_law(1.0)
RULES = [{"tags": rule} for rule in ("centroid", "vertex", "corner", "random", "nested")]
RULES += [{"degree": degree} for degree in (1, 2, 5)]


def one(points):
    return np.ones(len(points))


def wave(points):
    return 2 + np.sin(points @ [2.0, 1.0, -1.5][: points.shape[1]])


def distance(x, y):
    return np.linalg.norm(x - y)


def box_potential(points, dim):
    """The closed form of ∫ 1/r over the unit cube, or over the unit square in its plane."""
    total = 0
    for corner in itertools.product((0, 1), repeat=dim):
        sides = (corner - points[:, :dim]).T + 1e-100
        if dim == 2:
            a, b = sides
            value = a * np.arcsinh(b / abs(a)) + b * np.arcsinh(a / abs(b))
        else:
            r = np.linalg.norm(sides, axis=0)
            value = sum(
                a * b * np.arcsinh(c / np.hypot(a, b)) - c * c / 2 * np.arctan(a * b / (c * r))
                for a, b, c in (np.roll(sides, k, axis=0) for k in range(3))
            )
        total = total + (-1) ** (dim - sum(corner)) * value
    return total


def over_box(integrand, x):
    """Integrate `integrand(y - x, y)` over the unit box, by signed cones from x to its faces."""
    s, w = special.roots_sh_legendre(40)
    s, w = s**4, 4 * s**3 * w
    t, *across = (grid.ravel() for grid in np.meshgrid(*[s] * len(x), indexing="ij"))
    weights = np.prod(np.meshgrid(*[w] * len(x), indexing="ij"), axis=0).ravel() * t ** (len(x) - 1)
    total = 0
    for corner, axis in itertools.product(itertools.product((0, 1), repeat=len(x)), range(len(x))):
        sides = corner - x
        if volume := np.prod(sides) * (-1) ** (len(x) - sum(corner)):
            offsets = t[:, None] * np.roll([np.ones_like(t), *across], axis, axis=0).T * sides
            total = total + volume * np.tensordot(weights, integrand(offsets, x + offsets), 1)
    return total


def power(exponent, density=one):
    return lambda offsets, y: np.linalg.norm(offsets, axis=1) ** -exponent * density(y)


def hard_points(mesh, count=6):
    """Tags, nodes, points just beside both, and points on and outside the boundary."""
    random = np.random.default_rng(0)
    dim = mesh.points.shape[1]
    special_points = np.vstack([random.choice(p, count) for p in (mesh.centroids, mesh.points)])
    beside = [special_points + gap * random.normal(size=(2 * count, dim)) for gap in (1e-7, 1e-15)]
    rim = random.random((4, dim))
    rim[:, 0] = 0, -1e-7, 1e-3, 1.05
    return np.vstack([special_points, *beside, rim, np.eye(dim), random.random((count, dim))])


def order_of(errors):
    return -np.polyfit(np.arange(len(errors)), np.log2(errors), 1)[0]


@pytest.mark.parametrize(
    ("name", "cell", "divisions"),
    [
        ("log_square", "triangle", (4, 8, 16, 32, 64)),
        ("inverse_distance_square", "triangle", (4, 8, 16, 32, 64)),
        ("newton_cube", "tetra", (3, 6, 12)),
    ],
)
def test_reference_problems_converge_at_second_order(name, cell, divisions):
    problem = PROBLEMS[name]
    kernel, values = femop.Kernel(kernel_of(problem["kernel"])), function_of(problem["input"])
    sums = [
        integrate(kernel, values, femop.partition(box(cell, n)), problem["query_points"])
        for n in divisions
    ]
    errors = np.abs(np.subtract(sums, problem["values"])).max(axis=1)
    assert (errors < 0.04 / np.square(divisions)).all()
    assert order_of(errors) > 1.8


@pytest.mark.parametrize(
    ("cell", "exponent", "divisions"),
    [
        ("triangle", 1.0, (8, 16, 32, 64)),
        ("triangle", 0.5, (8, 16, 32)),
        ("quad", 1.0, (8, 16, 32, 64)),
        ("tetra", 1.0, (3, 6, 12)),
        ("tetra", 2.0, (4, 8, 16)),
    ],
)
def test_centroids_have_order_two_on_a_varying_density(cell, exponent, divisions):
    dim = cell_type(cell).dim
    at = np.random.default_rng(1).uniform(0.1, 0.9, (12 if dim == 2 else 4, dim))
    exact = [over_box(power(exponent, wave), x) for x in at]
    kernel = kernels.power_law(exponent)
    sums = [integrate(kernel, wave, femop.partition(box(cell, n)), at) for n in divisions]
    assert order_of(np.linalg.norm(np.subtract(sums, exact), axis=1)) > 1.75


@pytest.mark.parametrize("tol", [0, 1e-5])
def test_newton_potential_of_a_cube_at_every_point(tol):
    mesh = box("tetra", 9, bend=0.05)
    part = femop.partition(mesh)
    random = np.random.default_rng(0).uniform(-0.1, 1.1, (1000, 3))
    at = np.vstack([part.tags, mesh.points, part.tags[::5] + 1e-7, random, hard_points(mesh)])
    sums = integrate(NEWTON, one, part, at, tol)
    np.testing.assert_allclose(sums, box_potential(at, 3), rtol=4e-4)


@pytest.mark.parametrize("name", [name for name in TYPES if cell_type(name).dim > 1])
def test_every_cell_type_bent_or_not(name):
    dim = cell_type(name).dim
    for bend in (0, 0.06):
        mesh = box(name, 6 if dim == 2 else 2, bend)
        at = hard_points(mesh, 1)
        sums = integrate(NEWTON, one, femop.partition(mesh), at)
        np.testing.assert_allclose(sums, box_potential(at, dim), rtol=1e-3 if dim == 2 else 3e-3)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_every_tag_rule_on_mixed_cells(rule):
    part = femop.partition(mixed(2, bend=0.05).refined(2), **rule)
    at = np.vstack([part.tags[:40], part.tags[:40] + 1e-9, hard_points(part.mesh)])
    np.testing.assert_allclose(integrate(NEWTON, one, part, at), box_potential(at, 2), rtol=5e-4)


@pytest.mark.parametrize("name", ["triangle", "quad9", "tetra", "wedge", "pyramid"])
@pytest.mark.parametrize(("rule", "error"), [({"tags": "vertex"}, 2e-3), ({"degree": 4}, 1e-4)])
def test_vertex_and_gauss_tags_integrate_a_linear_density(name, rule, error):
    def density(y):
        return 1 + 3 * y[:, 0] - y[:, 1]

    mesh = box(name, 3, 0.03 * (name in ("triangle", "wedge")))
    at = np.array([[0.3, 0.8, 0.6], [0.0, 0.5, 1.0]])[:, : mesh.dim]
    sums = integrate(NEWTON, density, femop.partition(mesh, **rule), at)
    np.testing.assert_allclose(sums, [over_box(power(1, density), x) for x in at], rtol=error)


def test_one_cell_alone_is_integrated_accurately():
    part = femop.partition(box("quad", 4))
    at = np.vstack([part.tags, [[0.25, 0.25], [0.1, 0.26]]])
    sums = integrate(NEWTON, (part.tags < 0.25).all(axis=1) * 1.0, part, at)
    np.testing.assert_allclose(sums, box_potential(4 * at, 2) / 4, rtol=3e-4)


def test_collapsed_and_non_convex_quads():
    corners = [[[0, 0], [1, 0], [0.3, 0.3], [0, 1]], [[1, 0], [1, 1], [0.3, 0.3], [0.3, 0.3]]]
    corners += [[[1, 1], [0, 1], [0.3, 0.3], [0.3, 0.3]]]
    mesh = from_corners([("quad", np.array(corners))])
    for rule in RULES:
        sums = integrate(NEWTON, one, femop.partition(mesh, **rule), at := hard_points(mesh))
        np.testing.assert_allclose(sums, box_potential(at, 2), rtol=5e-4)


@pytest.mark.parametrize("name", ["line", "line3", "line4"])
@pytest.mark.parametrize("exponent", [0.3, 0.95])
def test_powers_on_an_interval(name, exponent):
    part = femop.partition(box(name, 8, 0.05))
    x = np.concatenate([part.tags[:, 0], part.tags[:, 0] + 1e-7, [0, 1, 1e-7]])
    exact = (x ** (1 - exponent) + (1 - x) ** (1 - exponent)) / (1 - exponent)
    sums = integrate(kernels.power_law(exponent), one, part, x[:, None])
    np.testing.assert_allclose(sums, exact, rtol=1e-6)


@pytest.mark.parametrize(("cell", "exponent"), [("triangle", 1.75), ("tetra", 2.5)])
def test_strong_singularities_beside_a_tag(cell, exponent):
    part = femop.partition(box(cell, 5))
    tag = part.tags[len(part.tags) // 2]
    at = tag + np.array([0, 1e-15, 1e-7, 1e-4])[:, None]
    sums = integrate(kernels.power_law(exponent), one, part, at)
    np.testing.assert_allclose(sums, [over_box(power(exponent), x) for x in at], rtol=5e-4)


def test_graded_and_stretched_meshes():
    square = box("triangle", 12)
    for points in (square.points**4, square.points ** [5, 1]):
        part = femop.partition(moved(square, points))
        at = np.vstack([part.tags, part.tags * (1 + 1e-9), points])
        np.testing.assert_allclose(
            integrate(NEWTON, one, part, at), box_potential(at, 2), rtol=3e-4
        )


@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0), (10, 5e6)])
@pytest.mark.parametrize("stationary", [True, False])
@pytest.mark.parametrize("cell", ["triangle", "quad"])
def test_nanometres_and_map_coordinates(scale, origin, stationary, cell):
    def kernel(x, y):
        return (1 if stationary else 1 + (y[0] - origin) / scale) / distance(x, y)

    unit = box(cell, 6, 0.05)
    at = hard_points(unit)
    far = femop.partition(moved(unit, origin + scale * unit.points))
    exact = [over_box(power(1, lambda y: 1 + y[:, 0] * (not stationary)), x) for x in at]
    sums = integrate(kernel, one, far, origin + scale * at)
    np.testing.assert_allclose(sums / scale, exact, rtol=3e-4)


def test_on_and_off_a_tilted_plate():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    square = box("triangle", 8)
    part = femop.partition(moved(square, square.points @ turn[:2] + 7))
    flat = hard_points(square, 2)
    for height in (0, 1e-7, 1e-2):
        exact = [
            over_box(lambda z, _, h=height: 1 / np.sqrt(np.sum(z * z, axis=1) + h * h), x)
            for x in flat
        ]
        sums = integrate(NEWTON, one, part, flat @ turn[:2] + height * turn[2] + 7)
        np.testing.assert_allclose(sums, exact, rtol=2e-4)


def test_single_layers_of_a_curved_sphere_and_circle():
    shell = box("hexahedron27", 4).boundary()
    points = shell.points - 0.5
    sphere = moved(shell, points / np.linalg.norm(points, axis=1, keepdims=True))
    at = np.vstack([sphere.centroids[:9], *(sphere.points[:9] * s for s in (1, 0.99, 1.001, 0.3))])
    exact = 1 / np.maximum(np.linalg.norm(at, axis=1), 1)
    sums = integrate(kernels.laplace(), one, femop.partition(sphere), at)
    np.testing.assert_allclose(sums, exact, rtol=1e-3)
    rim = box("quad9", 16).boundary()
    points = rim.points - 0.5
    circle = femop.partition(moved(rim, 2 * points / np.linalg.norm(points, axis=1, keepdims=True)))
    np.testing.assert_allclose(integrate(kernels.laplace(), one, circle), -2 * np.log(2), rtol=1e-5)


def stokeslet(x, y):
    return np.outer(x - y, x - y) / distance(x, y) ** 2 - np.eye(2) * np.log(distance(x, y))


def stokeslet_block(x, y):
    z, r = x[:, None] - y, cdist(x, y)[..., None, None]
    return z[..., None] * z[..., None, :] / r**2 - np.eye(2) * np.log(r)


def varying_block(x, y):
    return np.exp(1j * x[:, :1] * y[:, 1]) * cdist(x, y) ** -0.7


def tilted(x, y):
    return (np.exp(x[0] * y[1]) / np.sqrt(distance(x, y)) + np.log(distance(x, y))) * (2 + y[0])


@pytest.mark.parametrize(
    "kernel",
    [
        femop.Kernel(tilted),
        femop.Kernel(stokeslet),
        femop.Kernel(stokeslet_block, block=True) @ np.array([[1.0, 2], [0, 1]]),
        femop.Kernel(varying_block, block=True),
        kernels.helmholtz(2.0, dim=3),
        kernels.yukawa(0.3),
    ],
)
def test_kernels_of_every_form(kernel):
    part = femop.partition(box("triangle", 8))
    at = np.vstack([part.tags[50], part.tags[70] + 1e-7, [0, 0.3], [1.02, 0.5]])
    exact = [
        over_box(lambda _, y, x=x: np.nan_to_num(kernel(x[None], y)[0], posinf=0, neginf=0), x)
        for x in at
    ]
    values = np.ones((len(part.tags), 2)) * [1, -2]
    exact = np.dot(exact, [1, -2]) if kernel.shape(2) else np.outer(exact, [1, -2])
    sums = integrate(kernel, values, part, at)
    np.testing.assert_allclose(sums, exact, atol=3e-4 * np.abs(exact).max())


def test_planar_helmholtz_converges_at_second_order():
    kernel, x = kernels.helmholtz(2.0), np.array([0.3, 0.6])
    exact = over_box(lambda z, y: kernel(np.zeros((1, 2)), z)[0] * wave(y), x)
    sums = [integrate(kernel, wave, femop.partition(box("triangle", n)), [x]) for n in (5, 10, 20)]
    assert order_of(np.abs(np.ravel(sums) - exact)) > 1.8


def test_smooth_terms_keep_the_plain_sum():
    part = femop.partition(box("triangle", 4))
    terms = NEWTON, kernels.gaussian(0.3), femop.Kernel(NEWTON, 0.3), kernels.fourier([[1, 0]], [1])
    separate = sum(integrate(term, wave, part) for term in terms)
    np.testing.assert_allclose(integrate(sum(terms), wave, part), separate, rtol=1e-12)


@pytest.mark.parametrize("cell", ["triangle", "tetra"])
@pytest.mark.parametrize(
    ("radius", "cut"), [(1e-3, False), (0.05, False), (0.2, True), (0.4, True)]
)
def test_kernel_with_a_radius(cell, radius, cut):
    part = femop.partition(box(cell, 8))
    dim = part.mesh.dim
    at = np.vstack([np.random.default_rng(0).uniform(0.4, 0.6, (8, dim)), np.full(dim, 0.5)])
    sums = integrate(femop.Kernel(NEWTON, radius), one, part, at, cut_cells=cut)
    np.testing.assert_allclose(sums, 2 * np.pi * radius ** (dim - 1), rtol=2e-3)


@pytest.mark.parametrize("cell", ["triangle", "tetra"])
@pytest.mark.parametrize("length", [1e-2, 1e-5])
def test_kernel_that_decays_within_one_cell(cell, length):
    part = femop.partition(box(cell, 6, 0.05))
    at = np.random.default_rng(0).uniform(0.4, 0.6, (10, part.mesh.dim))
    np.testing.assert_allclose(
        integrate(kernels.yukawa(length), one, part, at), length**2, rtol=1e-3
    )


def test_tol_is_measured_against_the_corrected_sum():
    part = femop.partition(box("triangle", 70))
    at = part.tags + 1e-7 * (np.arange(len(part.tags)) % 3 == 0)[:, None]
    kernel, values = kernels.power_law(1.5), np.random.default_rng(0).normal(size=len(at))
    fast, exact = IntegralOperator(kernel, part, at, 1e-5), IntegralOperator(kernel, part, at)
    assert "hierarchical" in fast.method
    for one_way, other in ((fast, exact), (fast.T, exact.T)):
        assert np.linalg.norm((one_way - other) @ values) < 1e-5 * np.linalg.norm(other @ values)


def test_single_precision_survives_the_cancellation():
    part = femop.partition(box("triangle", 6))
    at, kernel = part.tags + 1e-7, kernels.power_law(1.8)
    sums = integrate(kernel, wave, part, at, dtype=np.float32)
    assert sums.dtype == np.float32
    np.testing.assert_allclose(sums, integrate(kernel, wave, part, at), rtol=1e-6)


@pytest.mark.parametrize(
    ("mesh", "kernel"),
    [
        (box("line"), NEWTON),
        (box("triangle"), kernels.power_law(2)),
        (lifted(box("quad")), kernels.power_law(2.5)),
        (box("tetra"), lambda x, y: (x[0] - y[0]) * y[1] / distance(x, y) ** 4),
        (box("triangle"), lambda x, y: np.exp(1 / distance(x, y))),
    ],
)
def test_kernels_that_are_not_integrable_are_refused(mesh, kernel):
    for build in (lambda part: integrate(kernel, one, part), lambda p: IntegralOperator(kernel, p)):
        with pytest.raises(kernels.KernelError, match="not integrable"):
            build(femop.partition(mesh))


@pytest.mark.parametrize(
    ("cell", "exponent"), [("tetra", 1), ("triangle", 0.5), ("triangle", -0.5)]
)
def test_gradients_of_singular_integrals(cell, exponent):
    part = femop.partition(box(cell, 6))
    at = np.vstack([part.tags[40], part.tags[9] + 1e-7, np.array([0, 0.3, 0.4])[: part.mesh.dim]])
    exact = [
        over_box(lambda z, y: exponent * z * power(exponent + 2)(z, y)[:, None], x) for x in at
    ]
    gradient = integrate_gradient(kernels.power_law(exponent), one, part, at)
    np.testing.assert_allclose(gradient, exact, atol=5e-4 * np.abs(exact).max())


def test_the_field_of_a_charged_plate_exists_only_off_it():
    square = box("triangle", 6)
    part = femop.partition(moved(square, square.points @ [[1, 0, 0], [0, 0.6, 0.8]]))
    normal = np.array([0, -0.8, 0.6])
    field = integrate_gradient(kernels.laplace(), one, part, part.tags[20:24] + 1e-7 * normal)
    np.testing.assert_allclose(field @ normal, -0.5, rtol=1e-4)
    with pytest.raises(kernels.KernelError, match="not integrable"):
        integrate_gradient(kernels.laplace(), one, part)


def test_queries_far_away_or_absent():
    part = femop.partition(box("triangle"))
    np.testing.assert_allclose(integrate(NEWTON, one, part, [[0.5, 1e4 + 0.5]]), 1e-4, rtol=1e-7)
    assert integrate(NEWTON, one, part, np.empty((0, 2))).shape == (0,)


def test_kernel_that_is_singular_on_part_of_the_mesh():
    part = femop.partition(femop.sample_mesh("square").refined())
    at = part.tags[np.argmax(part.tags[:, 0])][None] + 1e-7

    def partly(x, y):
        return np.where(x[0] > 0.9, 1 / np.linalg.norm(x - y), 0)

    results = [
        femop.integrate(k, lambda p: 1, part, at) for k in (partly, femop.kernels.power_law())
    ]
    np.testing.assert_allclose(*results, rtol=1e-3)
