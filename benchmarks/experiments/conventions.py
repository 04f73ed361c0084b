"""What breaks when one of the three conventions is dropped."""

import numpy as np
from report import cells_of, order_of, refinements, table
from scipy.spatial import KDTree

import femop
from femop.studies import smooth_inputs

KEPT, WEIGHTS, PARAMETERS, QUERIES = CASES = (
    "all three kept",
    "equal weights",
    "kernel width tied to h",
    "output only at the tags",
)


def operator(length, dim):
    kernel = femop.kernels.gaussian(length) / (2 * np.pi * length**2) ** (dim / 2)
    return femop.NeuralOperator([femop.Layer(kernel, 0.3, activation="tanh")])


def run(report):
    rows = []
    starts = [
        (femop.sample_mesh("lshape_graded"), 4),
        (femop.sample_mesh("cube").graded([0, 0, 0], 2, width=0.3), 4),
    ]
    for axes, (start, levels) in zip(
        report.panels(2, xscale="log", yscale="log"), starts, strict=True
    ):
        meshes, dim = refinements(start, levels), start.dim
        (a,), G = smooth_inputs(start, 1), operator(0.4, dim)
        x = femop.partition(start, "random").tags[:: len(start.volumes) // 100]
        limit = G(a, femop.partition(meshes[1], degree=6))(x)
        outputs = []
        for level, mesh in enumerate(meshes):
            part = femop.partition(mesh)
            equal = femop.Partition(part.tags, np.full(len(part.tags), part.weights.mean()))
            nearest = part.tags[KDTree(part.tags).query(x)[1]]
            stencil = operator(0.4 / 2**level, dim)  # as a convolution's stencil shrinks
            outputs.append(
                [G(a, part)(x), G(a, equal)(x), stencil(a, part)(x), G(a, part)(nearest)]
            )
        errors = dict(zip(CASES, np.abs(outputs - limit).max(axis=(2, 3)).T, strict=True))
        orders = {case: order_of(cells_of(meshes), errors[case], dim) for case in CASES}
        for case in CASES:
            axes.plot(cells_of(meshes), errors[case], "o-", label=case)
            rows.append([f"{case}, {dim}D", *errors[case][[0, -1]], f"{orders[case]:.2f}"])
        axes.set(title=f"graded mesh, {dim}D", xlabel="cells", ylabel="distance from the limit")
        report.claim(orders[KEPT] > 1.8, f"{dim}D: with all conventions the order is 2")
        for case in (WEIGHTS, PARAMETERS):
            stuck = errors[case][-1] > max(0.9 * errors[case][-2], 0.05)
            report.claim(stuck, f"{dim}D: {case} misses the limit")
        report.claim(orders[QUERIES] < 1.3, f"{dim}D: reading the nearest tag loses an order")
    table(["case", "first error", "last error", "order"], rows)
