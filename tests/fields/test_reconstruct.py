"""Reconstructions against linear functions, plain formulas and measured orders."""

import pickle

import numpy as np
import pytest
import shapes
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from femop.fields import reconstruct, transfer, transfer_matrix
from femop.mesh import Mesh, cell_type
from femop.partitions import Partition, partition

SLOPE = np.array([1.0, -2.0, 3.0])
CASES = [
    ("vertex", None),
    ("centroid", None),
    ("centroid", "linear"),
    ("centroid", "shepard"),
    ("vertex", "shepard"),
    ("bare", None),
]


def linear(points):
    return 0.5 + points @ SLOPE[: points.shape[1]]


def probes(mesh):
    return np.vstack([mesh.points, partition(mesh, "random", seed=1).tags])


def tagged(mesh, tags):
    if tags == "bare":
        return Partition(mesh.centroids, mesh.volumes)
    return partition(mesh, tags, degree=2 if tags == "gauss" else None)


def irregular(divisions, dim=2):
    """Return a unit box whose inner nodes are moved at random."""
    mesh = shapes.box("triangle" if dim == 2 else "tetra", divisions)
    noise = np.random.default_rng(0).uniform(-0.15, 0.15, mesh.points.shape) / divisions
    return shapes.moved(mesh, mesh.points + noise * ((mesh.points > 0) & (mesh.points < 1)))


@pytest.mark.parametrize("tags", ["vertex", "centroid", "random", "gauss"])
@pytest.mark.parametrize("name", shapes.TYPES)
def test_linear_functions_are_reproduced(name, tags):
    mesh = shapes.box(name, 2, bend=0.1)
    part, points = tagged(mesh, tags), probes(mesh)
    field = reconstruct(linear(part.tags), part, "linear")
    np.testing.assert_allclose(field(points), linear(points), atol=1e-10)
    np.testing.assert_allclose(field.gradient(points) - SLOPE[: mesh.dim], 0, atol=1e-7)


@pytest.mark.parametrize("tags", ["vertex", "centroid", "corner"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (50, 5.4e6)])
@pytest.mark.parametrize("height", [0, 0.3])
@pytest.mark.parametrize("name", ["line", "line3", "triangle", "quad9"])
def test_linear_functions_on_curves_and_surfaces(name, height, scale, shift, tags):
    unit = shapes.lifted(shapes.box(name, 5), height)
    space = unit.points.shape[1]
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(space, space))).Q
    mesh = shapes.moved(unit, scale * unit.points @ turn + shift)
    part, points = tagged(mesh, tags), probes(mesh)
    field = reconstruct(linear((part.tags - shift) / scale), part, "linear")
    noise = 1e-11 + 1e-14 * shift / scale
    np.testing.assert_allclose(field(points), linear((points - shift) / scale), 0, noise)
    if not height:
        tangential = SLOPE[:space] - turn[-1] * (turn[-1] @ SLOPE[:space])
        np.testing.assert_allclose(scale * field.gradient(points) - tangential, 0, atol=100 * noise)


@pytest.mark.parametrize("dim", [2, 3])
def test_mixed_cells(dim):
    mesh = shapes.mixed(dim, bend=0.05).refined()
    for part in (partition(mesh, "vertex"), partition(mesh)):
        matrix = transfer_matrix(part, probes(mesh), "linear")
        np.testing.assert_allclose(matrix @ linear(part.tags), linear(probes(mesh)), atol=1e-11)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(("tags", "method"), [*CASES, ("gauss", None), ("gauss", "linear")])
def test_stated_orders_are_the_measured_ones(tags, method, dim):
    wave = np.array([1.3, 0.9, -0.7])[:dim]
    errors = []
    for divisions in (12, 36) if dim == 2 else (5, 15):
        mesh = irregular(divisions, dim)
        part = tagged(mesh, tags)
        field = reconstruct(np.sin(part.tags @ wave), part, method)
        points = np.vstack([mesh.points, np.random.default_rng(0).random((500, dim))])
        slopes = np.cos(points @ wave)[:, None] * wave
        misses = field(points) - np.sin(points @ wave), field.gradient(points) - slopes
        errors.append([np.abs(miss).max() for miss in misses])
    order, gradient_order = np.log(np.divide(*errors)) / np.log(3)
    assert order == pytest.approx(field.order, abs=0.3)
    assert gradient_order > 0.7 if field.gradient_converges else gradient_order < 0.3


@pytest.mark.parametrize("method", ["mean", "shepard"])
@pytest.mark.parametrize("tags", ["centroid", "corner", "gauss"])
@pytest.mark.parametrize("name", ["line4", "triangle", "quad8", "tetra10", "pyramid"])
def test_first_order_weights_are_a_nonnegative_partition_of_unity(name, tags, method):
    mesh = shapes.box(name, 2, bend=0.1)
    matrix = transfer_matrix(tagged(mesh, tags), probes(mesh), method)
    assert matrix.min() >= 0
    np.testing.assert_allclose(matrix.sum(axis=1), 1, rtol=1e-13)


def test_mean_weighs_cells_by_volume():
    mesh = Mesh([[0.0], [1.0], [4.0]], {"line": [[0, 1], [1, 2]]})
    field = reconstruct([2, 6], partition(mesh))
    np.testing.assert_allclose(field([[0], [0.5], [1], [4]]), [2, 3.5, 5, 6])


def test_shepard_follows_its_formula_on_a_graded_mesh():
    uniform = shapes.box("triangle", 16)
    radius = uniform.points.max(axis=1, keepdims=True)
    mesh = shapes.moved(uniform, uniform.points * 1e-7 ** (1 - radius))
    part, points = partition(mesh), np.tile(probes(mesh), (2, 1))
    samples = np.random.default_rng(0).normal(size=len(part.tags))
    weights = part.weights * np.maximum(1 - cdist(points, part.tags) / mesh.diameters / 1.5, 0) ** 2
    values = reconstruct(samples, part, "shepard")(points)
    np.testing.assert_allclose(values, weights @ samples / weights.sum(axis=1), atol=1e-12)


@pytest.mark.parametrize(("tags", "method"), CASES)
@pytest.mark.parametrize("name", ["triangle", "quad9", "pyramid"])
def test_gradient_matches_differences(name, tags, method):
    mesh = shapes.box(name, 3, bend=0.1)
    part, points = tagged(mesh, tags), partition(mesh, "random").tags[::3]
    field = reconstruct(np.random.default_rng(0).normal(size=len(part.tags)), part, method)
    steps = [(field(points + e) - field(points - e)) / 2e-7 for e in 1e-7 * np.eye(mesh.dim)]
    np.testing.assert_allclose(field.gradient(points), np.transpose(steps), atol=1e-5)


@pytest.mark.parametrize("dim", [1, 2, 3, 5])
def test_bare_points_cover_their_box_and_no_more(dim):
    rng = np.random.default_rng(dim)
    tags = np.repeat(rng.random((300, dim)), 2, axis=0)
    part = Partition(tags, np.ones(len(tags)))
    field = reconstruct(np.full(len(tags), 3.0), part)
    np.testing.assert_allclose(field(rng.random((500, dim))), 3)
    far = np.full((2, dim), 5.0)
    with pytest.raises(ValueError, match="2 of 3 points are outside the support"):
        field(np.vstack([tags[:1], far]))
    field = reconstruct(linear(tags[:, :3]), part, outside="nearest")
    np.testing.assert_allclose(field(far), field(tags[cdist(far, tags).argmin(axis=1)]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128, np.int32])
@pytest.mark.parametrize(("tags", "method"), CASES)
def test_shapes_and_types_agree_with_the_matrix(tags, method, dtype):
    mesh = irregular(3)
    part, points = tagged(mesh, tags), probes(mesh)
    real, imaginary = 9 * np.random.default_rng(0).normal(size=(2, 4, len(part.tags), 3))
    samples = (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)
    matrix = transfer_matrix(part, points, method).toarray()
    gradients = reconstruct(samples, part, method).gradient(points)
    for index in (np.s_[:], np.s_[1], np.s_[1, :, 2]):
        field = reconstruct(samples[index], part, method)
        assert field(points).dtype == (np.float64 if dtype is np.int32 else dtype)
        np.testing.assert_allclose(field(points), matrix @ samples[index], atol=1e-5)
        np.testing.assert_allclose(field.gradient(points), gradients[index], atol=1e-4)
        assert field(points[:0]).size == field.gradient(points[:0]).size == 0


@pytest.mark.parametrize(("tags", "method"), CASES[:-1])
@pytest.mark.parametrize("name", ["triangle", "hexahedron"])
def test_points_outside(name, tags, method):
    part = tagged(shapes.box(name, 3), tags)
    samples = linear(part.tags)
    points = np.resize([0.3, 1.01, 0.4, 0.7, 0.2, -4, 0.9], (7, cell_type(name).dim))
    outside = (points != points.clip(0, 1)).any(axis=1)
    field = reconstruct(samples, part, method)
    expected = field(points.clip(0, 1))
    for call in (field, field.gradient, lambda at: transfer_matrix(part, at, method)):
        with pytest.raises(ValueError, match=f"{outside.sum()} of 7 points are outside the mesh"):
            call(points)
    for policy, fill in [("nearest", expected), (0, 0), (np.nan, np.nan)]:
        wanted = np.where(outside, fill, expected)
        np.testing.assert_allclose(
            transfer(samples, part, points, method, policy), wanted, 0, 1e-12
        )
        if fill is not np.nan:
            matrix = transfer_matrix(part, points, method, policy)
            np.testing.assert_allclose(matrix @ samples, wanted, atol=1e-12)


def test_transfer_between_unrelated_meshes():
    nodes = np.vstack([[[0, 0], [1, 0], [0, 1], [1, 1]], np.random.default_rng(0).random((99, 2))])
    source = Mesh(nodes, {"triangle": Delaunay(nodes).simplices})
    target = shapes.box("quad9", 70)
    matrix = transfer_matrix(source, target)
    np.testing.assert_allclose(matrix @ linear(nodes), linear(target.points), atol=1e-12)
    assert np.diff(matrix.indptr).max() == 3
    identity = transfer_matrix(source, source).toarray()
    np.testing.assert_allclose(identity, np.eye(len(nodes)), atol=1e-12)


@pytest.mark.parametrize(("tags", "method"), CASES)
def test_a_field_keeps_its_own_samples_and_can_be_pickled(tags, method):
    part = tagged(irregular(3), tags)
    samples = np.ones(len(part.tags))
    field = reconstruct(samples, part, method)
    samples[:] = 7
    np.testing.assert_allclose(field(part.tags), 1)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(field))(part.tags), 1)


def test_bad_input_is_named():
    part = partition(shapes.box("triangle", 1))
    for message, call in {
        r"shape \(2,\)": lambda: reconstruct([1, 2, 3], part),
        "finite": lambda: reconstruct([1, np.nan], part),
        "'mean', 'linear', 'shepard', not 'nodal'": lambda: reconstruct([1, 2], part, "nodal"),
        "too few tags": lambda: reconstruct([1, 2], part, "linear"),
        "not 'clip'": lambda: reconstruct([1, 2], part, outside="clip"),
        "a real number": lambda: reconstruct([1, 2], part, outside=1j),
        "only with 0": lambda: transfer_matrix(part, part, outside=np.nan),
        r"shape \(n, 2\)": lambda: reconstruct([1, 2], part)([0.5, 0.5]),
        "two different tags": lambda: reconstruct([1], Partition([[0.0]], [1])),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="Partition or a Mesh"):
        reconstruct([1, 2], part.tags)
