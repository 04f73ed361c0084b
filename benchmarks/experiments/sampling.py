"""A local path sees more than the samples; an integral-only first layer does not."""

import dataclasses

import numpy as np
from report import cells_of, refinements, table
from scipy.spatial import KDTree

import femop


def distance_to(tags, unit=1.0):
    tree = KDTree(tags)
    return lambda points: tree.query(points)[0] / unit


def gap(G, a, part, points):
    """Return how far the output moves between the input 0 and `a`, whose samples are 0 too."""
    zero = np.zeros(len(part.tags)) if isinstance(a, np.ndarray) else lambda points: 0.0
    return float(np.abs(G(a, part)(points) - G(zero, part)(points)).max())


def without_first_local_term(G):
    first = dataclasses.replace(G.layers[0], local=None)
    return dataclasses.replace(G, layers=[first, *G.layers[1:]])


def two_triangles(report):
    square = femop.Mesh([[0, 0], [1, 0], [0, 1], [1, 1]], {"triangle": [[0, 1, 2], [1, 3, 2]]})
    part, G = femop.partition(square), femop.NeuralOperator(femop.Layer(np.dot, local=1))
    found = gap(G, distance_to(part.tags), part, [[0.0, 0.0]])
    report.claim(abs(found - 2**0.5 / 3) < 1e-14, f"two triangles: the gap {found:.6f} is √2/3")


def run(report):
    two_triangles(report)
    rows = []
    gaps, errors = report.panels(2, xscale="log")
    for name, levels, style in [("lshape", 4, "o-"), ("cube", 3, "s--")]:
        meshes = refinements(femop.sample_mesh(name), levels)
        dim, x = meshes[0].dim, meshes[0].points
        local = femop.random_operator(meshes[0], layers=2, channels=4)
        integral = without_first_local_term(local)
        found = []
        for part in map(femop.partition, meshes):
            a = distance_to(part.tags, part.fill_distance())  # between 0 and 1 on every mesh
            cases = [(local, a), (local, a(part.tags)), (integral, a)]
            found.append([gap(G, given, part, x) for G, given in cases])
        raw, rebuilt, skipped = np.transpose(found)
        report.claim(raw.min() > 0.5 * raw[0] > 1e-3, f"{dim}D: equal samples, unequal outputs")
        report.claim(not rebuilt.any(), f"{dim}D: reconstruction closes the gap")
        report.claim(not skipped.any(), f"{dim}D: so does an integral-only first layer")

        for colour, (label, G, shown) in enumerate(
            [("local path", local, raw), ("integral first", integral, skipped)]
        ):
            study = femop.refinement_study(G, None, meshes[:-1], degree=3, sampling="finite")
            line = {"color": f"C{colour}", "label": f"{label}, {dim}D"}
            gaps.plot(cells_of(meshes), shown, style, color=line["color"])
            errors.plot(study.cells, study.errors, style, **line)
            rows.append([line["label"], shown[-1], study.errors[-1], f"{study.order:.2f}"])
            holds = study.order > 3.5 if G is integral else study.order < 1.5
            report.claim(holds, f"{line['label']}: order {4 if G is integral else 1} from samples")
    gaps.set(title="raw rule, equal samples", xlabel="cells", ylabel="gap between the outputs")
    errors.set(title="samples at Gauss tags", xlabel="cells", ylabel="error", yscale="log")
    table(["first layer", "last gap", "last error from samples", "order"], rows)
