import pickle

import numpy as np
import pytest
from shapes import LINEAR_TYPES, TYPES, box, lifted, mixed, moved

from femop.mesh import Mesh, cell_type, find_reference
from femop.partitions import Partition, partition

ONE_TAG = ("centroid", "corner", "random", "nested")


def gaps_to_own_cell(part):
    gaps = np.full(len(part.tags), np.inf)
    for kind, nodes, cells in part.mesh.pieces:
        tags, rows = np.nonzero(part.cells[:, None] == cells)
        _, distances = find_reference(part.mesh.points, kind, nodes[rows], part.tags[tags])
        np.minimum.at(gaps, tags, distances)
    return gaps


def check_all_rules(mesh):
    for part in [*(partition(mesh, tags) for tags in ONE_TAG), partition(mesh, degree=2)]:
        assert part.weights.min() > 0 and (np.diff(part.cells) >= 0).all()
        np.testing.assert_allclose(np.bincount(part.cells, part.weights), mesh.volumes, 1e-12)
        assert gaps_to_own_cell(part).max() < 1e-7, part.rule
    vertex = partition(mesh, "vertex")
    assert vertex.tags is mesh.points and vertex.cells is None and vertex.weights.min() > 0
    assert vertex.weights.sum() == pytest.approx(mesh.volumes.sum(), rel=1e-12)


@pytest.mark.parametrize("name", TYPES)
def test_tags_lie_in_their_cells_and_weights_sum_to_the_measure(name):
    mesh = box(name, 1, bend=0.1)
    check_all_rules(mesh.refined() if mesh.dim == 3 else lifted(mesh).refined())


def test_mixed_and_awkward_cells():
    check_all_rules(mixed(3, 2, bend=0.1))
    dart = Mesh([[0, 0], [4, 0], [0.5, 0.5], [0, 4]], {"quad": [range(4)]})
    check_all_rules(dart)
    check_all_rules(dart.refined())
    check_all_rules(Mesh(cell_type("wedge").reference, {"hexahedron": [[0, 1, 2, 2, 3, 4, 5, 5]]}))


@pytest.mark.parametrize("name", LINEAR_TYPES)
def test_rules_are_exact_on_warped_cells(name):
    mesh = box(name, 2, bend=0.1)
    rules = [(1, partition(mesh)), (1, partition(mesh, "vertex"))]
    for degree, part in rules + [(p, partition(mesh, degree=p)) for p in range(7)]:
        for seed in range(4):
            power = np.random.default_rng(seed).multinomial(degree, [1 / mesh.dim] * mesh.dim)
            integral = part.weights @ np.prod(part.tags**power, axis=1)
            assert integral == pytest.approx(1 / np.prod(power + 1), rel=1e-12), part


def measured_order(name, **options):
    mesh = box(name, 2, bend=0.1).refined(3 - cell_type(name).dim)
    errors = []
    for each in (mesh, mesh.refined()):
        part = partition(each, **options)
        errors.append(part.weights @ np.exp(part.tags.sum(axis=1)) - (np.e - 1) ** mesh.dim)
    return np.log2(abs(errors[0] / errors[1]))


@pytest.mark.parametrize("name", TYPES)
def test_measured_orders(name):
    assert measured_order(name) == pytest.approx(2, abs=0.25)
    assert measured_order(name, tags="vertex") == pytest.approx(2, abs=0.25)
    assert measured_order(name, tags="corner") == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("name", ["line", "triangle", "tetra", "quad", "triangle6"])
def test_degree_three_has_at_least_order_four(name):
    assert measured_order(name, degree=3) > 3.7


def test_low_degrees_use_few_points():
    counts = {
        "triangle": [1, 3, 6, 6, 7],
        "tetra": [1, 4, 6, 11, 14],
        "hexahedron": [1, 8, 8, 27, 27],
    }
    for name, most in counts.items():
        mesh = box(name, 1)
        for degree, count in enumerate(most, 1):
            assert len(partition(mesh, degree=degree).tags) <= count * len(mesh.volumes)


@pytest.mark.parametrize("name", [*LINEAR_TYPES, "tetra10"])
def test_nested_tags_are_kept_by_refinement(name):
    mesh = box(name, 1, bend=0.1)
    families = [[mesh, mesh.refined(), mesh.refined(2)]]
    if cell_type(name).linear.is_affine:
        families.append([mesh, mesh.refined_at([0]), mesh.refined_at([0]).refined()])
    for meshes in families:
        parts = [partition(each, "nested") for each in meshes]
        sets = [set(map(tuple, part.tags)) for part in parts]
        assert sets[0] < sets[1] < sets[2] and len(sets[2]) == len(parts[2].tags)
        assert gaps_to_own_cell(parts[2]).max() < 1e-7


@pytest.mark.parametrize("name", ["triangle", "tetra", "quad", "pyramid"])
def test_random_tags_are_seeded_and_uniform(name):
    kind = cell_type(name)
    corners = kind.reference.copy()
    corners[2] *= 3
    copies = np.arange(4000 * kind.nodes).reshape(-1, kind.nodes)
    mesh = Mesh(np.tile(corners, (4000, 1)), {name: copies})
    tags = partition(mesh, "random", seed=3).tags
    np.testing.assert_array_equal(tags, partition(mesh, "random", seed=3).tags)
    assert (tags != partition(mesh, "random", seed=4).tags).all()
    assert (abs(tags.mean(axis=0) - mesh.centroids[0]) < 4 * tags.std(axis=0) / 4000**0.5).all()


@pytest.mark.parametrize(
    ("name", "tags", "exact"),
    [
        ("line", "centroid", 1 / 6),
        ("triangle", "vertex", 2**0.5 / 6),
        ("triangle", "centroid", 5**0.5 / 9),
        ("quad9", "vertex", 2**0.5 / 12),
        ("tetra", "vertex", 3**0.5 / 6),
        ("hexahedron", "corner", 3**0.5 / 3),
    ],
)
def test_fill_distance_matches_closed_forms(name, tags, exact):
    assert exact / 1.01 <= partition(box(name, 3), tags).fill_distance() <= exact * (1 + 1e-12)


def test_fill_distance_of_bare_tags_needs_points():
    part = Partition([[0.0], [1.0]], [1, 1])
    assert part.fill_distance([[0.4], [1.2]]) == pytest.approx(0.4)
    with pytest.raises(ValueError, match="no domain"):
        part.fill_distance()


@pytest.mark.parametrize("name", ["hexahedron", "triangle6"])
def test_map_coordinates_change_nothing(name):
    mesh = box(name, 2, bend=0.1)
    shift = np.array([5e5, 5.4e6, 100])[: mesh.dim]
    near, far = mesh.refined(), moved(mesh, mesh.points + shift).refined()
    for tags in ("centroid", "vertex", "corner", "random"):
        here, there = partition(near, tags), partition(far, tags)
        np.testing.assert_allclose(there.tags - shift, here.tags, atol=1e-7)
        np.testing.assert_allclose(there.weights, here.weights, rtol=1e-6)


@pytest.mark.parametrize(
    ("tags", "weights", "cause"),
    [
        ([[0], [1]], [1, 0], "positive"),
        ([[0], [1]], [1, np.nan], "finite"),
        ([[0], [1]], [1, 1j], "real"),
        ([[0], [1]], [1], "one for each tag"),
        ([0, 1], [1, 1], "one row per point"),
        (np.empty((0, 2)), [], "at least one"),
    ],
)
def test_bad_bare_points_are_refused(tags, weights, cause):
    with pytest.raises(ValueError, match=cause):
        Partition(tags, weights)


@pytest.mark.parametrize(
    "options",
    [{"tags": "middle"}, {"tags": "gauss"}, {"degree": -1}, {"tags": "vertex", "degree": 2}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"tags|degree"):
        partition(box("triangle"), **options)


def test_partition_is_immutable_also_after_pickling():
    weights = np.ones(2)
    bare = Partition([[0], [1]], weights)
    weights[0] = 5
    for part in (bare, pickle.loads(pickle.dumps(partition(box("line"), degree=3)))):
        assert part.weights.max() <= 1 and not part.tags.flags.writeable
        with pytest.raises(AttributeError):
            part.weights = weights
