"""Nested point sets, their fill distance, and the uniform risk of sample-only evaluation."""

import itertools

import numpy as np
from report import cells_of, order_of, refinements, table
from scipy.spatial import KDTree

import femop
from femop.studies import smooth_inputs

INPUTS = 16


def share_kept(parts):
    """Return the least share of one level's tags that the next level has too."""
    pairs = itertools.pairwise(parts)
    return min(np.mean(KDTree(b.tags).query(a.tags)[0] < 1e-12) for a, b in pairs)


def run(report):
    rows = []
    fills, risks = report.panels(2, xscale="log", yscale="log")
    for name, levels, style in [("lshape", 4, "o-"), ("cube", 3, "s--")]:
        meshes = refinements(femop.sample_mesh(name), levels)
        dim, cells = meshes[0].dim, cells_of(meshes)
        G = femop.random_operator(meshes[0], layers=2, channels=4)
        inputs = smooth_inputs(meshes[0], INPUTS)
        for colour, (tags, least) in enumerate([("vertex", 2), ("nested", 1), ("centroid", 1)]):
            parts = [femop.partition(mesh, tags) for mesh in meshes]
            counts, fill = [len(p.tags) for p in parts], [p.fill_distance() for p in parts]
            risk = femop.refinement_study(G, inputs, meshes, tags=tags, sampling="finite").errors
            kept, label = share_kept(parts), f"{tags} tags, {dim}D"
            shrinking, falling = order_of(cells, fill, dim), order_of(cells, risk, dim)
            line = {"color": f"C{colour}", "markersize": 9 if tags == "nested" else 5}
            fills.plot(counts, fill, style, **line)
            risks.plot(fill, risk, style, label=label, **line)
            orders = f"{shrinking:.2f}", f"{falling:.2f}"
            rows.append([label, f"{kept:.0%}", fill[-1], orders[0], risk[-1], orders[1]])
            if (tags, dim) == ("centroid", 3):
                report.claim(kept == 0, "refinement keeps no centroid of a tetrahedron")
            else:
                report.claim(kept == 1, f"{label}: each level contains the one before")
            report.claim(shrinking > 0.8, f"{label}: the fill distance falls like h")
            report.claim(falling > least - 0.3, f"{label}: the risk falls with order {least}")
    fills.set(xlabel="points", ylabel="fill distance")
    risks.set(xlabel="fill distance", ylabel=f"largest error over {INPUTS} inputs")
    table(["points", "kept", "last fill distance", "order", "last risk", "order"], rows)
