"""The order of each rule on smooth, kinked, cut-off and singular integrands."""

import itertools
import math

import numpy as np
from report import cells_of, order_of, refinements, table
from scipy.spatial.distance import cdist

import femop

GAUSSIAN = femop.kernels.gaussian(0.5)
RADIUS = 0.3
BALL = femop.Kernel(lambda x, y: 1 + 0 * np.sum((x - y) ** 2), radius=RADIUS)
KINDS = ("smooth", "ReLU", "radius cut-off", "1/r at tags")
# Each rule's options, and the order that it must reach on smooth data.
RULES = {
    "corner": ({"tags": "corner"}, 1),
    "random": ({"tags": "random"}, 2),
    "centroid": ({}, 2),
    "vertex": ({"tags": "vertex"}, 2),
    "Gauss 2": ({"degree": 2}, 3),
    "Gauss 3": ({"degree": 3}, 4),
    "Gauss 4": ({"degree": 4}, 5),
    "Gauss 5": ({"degree": 5}, 6),
}
SLACK = 0.3
QUERIES = 96


def wave(y):
    return np.cos(y @ [2.0, 1.0, -1.5][: y.shape[1]] + 0.3)


def kink_at(y):
    return 0.27 + y[:, 1:] @ [0.31, 0.13][: y.shape[1] - 1]


def relu(y):
    return np.maximum(y[:, 0] - kink_at(y), 0)


def tensor_integral(values, x, beyond_kink):
    """Integrate the Gaussian over the unit box, or its part where `relu` is smooth and positive."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    y = np.array(list(itertools.product((nodes + 1) / 2, repeat=x.shape[1])))
    w = np.prod(list(itertools.product(weights / 2, repeat=x.shape[1])), axis=1)
    start = kink_at(y) * beyond_kink
    y[:, 0] = start + (1 - start) * y[:, 0]
    return np.exp(-2 * cdist(x, y, "sqeuclidean")) @ (w * (1 - start) * values(y))


def box_potential(x):
    """Return ∫ dy / |x - y| over the unit box, as a sum over the boxes with a corner at x."""
    total = 0
    for far in itertools.product((0, 1), repeat=x.shape[1]):
        sides = np.maximum(np.abs(far - x), 1e-30).T
        diagonal = np.linalg.norm(sides, axis=0)
        for a, b, *c in (np.roll(sides, turn, axis=0) for turn in range(len(sides))):
            if c:
                face = b * c[0]
                total += face * np.arcsinh(a / np.hypot(b, c[0]))
                total -= a * a / 2 * np.arctan(face / (a * diagonal))
            else:
                total += a * np.arcsinh(b / a)
    return total


def errors_on(part, x, exact):
    """Return the root-mean-square error of each kind of integrand."""
    tags = part.tags[np.random.default_rng(0).integers(len(part.tags), size=QUERIES)]
    bare = femop.Partition(part.tags, part.weights)  # drops the term with r = 0
    differences = [
        femop.integrate(GAUSSIAN, wave, part, x) - exact[0],
        femop.integrate(GAUSSIAN, relu, part, x) - exact[1],
        femop.integrate(BALL, lambda y: 1 + y[:, 0], part, x) - exact[2],
        femop.integrate(femop.kernels.power_law(1), lambda y: 1.0, bare, tags)
        - box_potential(tags),
    ]
    return np.sqrt(np.mean(np.square(differences), axis=1))


def run(report):
    orders = {}
    panels = report.panels(4, 2, xscale="log", yscale="log")
    for row, (name, levels) in zip(panels, [("square", 5), ("cube", 4)], strict=True):
        meshes = refinements(femop.sample_mesh(name), levels)
        dim, cells = meshes[0].dim, cells_of(meshes)
        x = np.random.default_rng(1).uniform(RADIUS, 1 - RADIUS, (QUERIES, dim))
        ball = np.pi ** (dim / 2) / math.gamma(dim / 2 + 1) * RADIUS**dim
        exact = (
            tensor_integral(wave, x, False),
            tensor_integral(relu, x, True),
            ball * (1 + x[:, 0]),
        )
        for rule, (options, _) in RULES.items():
            seeds = range(6 if rule == "random" else 1)
            draws = [
                [
                    errors_on(femop.partition(mesh, seed=seed, **options), x, exact)
                    for mesh in meshes
                ]
                for seed in seeds
            ]
            errors = np.sqrt(np.mean(np.square(draws), axis=0)).T
            for axes, kind, curve in zip(row, KINDS, errors, strict=True):
                orders[rule, kind, dim] = order_of(cells, curve, dim)
                axes.plot(cells, curve, ".-", label=rule if (kind, dim) == (KINDS[0], 2) else None)
                axes.set(title=f"{kind}, {dim}D", xlabel="cells")
        row[0].set(ylabel="error")
    panels[0, 0].set_xlim(right=3e6)

    def both(rule, kind):
        return f"{orders[rule, kind, 2]:.1f} / {orders[rule, kind, 3]:.1f}"

    table(["rule", *KINDS], [[rule, *(both(rule, kind) for kind in KINDS)] for rule in RULES])
    for dim in (2, 3):
        for rule, (_, smooth) in RULES.items():
            found = [orders[rule, kind, dim] for kind in KINDS]
            floors = [smooth, min(smooth, 2), 1, 1 if rule == "corner" else dim - 1]
            holds = (np.add(found, SLACK) >= floors).all()
            report.claim(holds, f"{rule} tags in {dim}D reach the orders {floors}")
        best = max(orders[rule, KINDS[3], dim] for rule in RULES)
        report.claim(best < dim - 1 + SLACK, f"no rule beats order {dim - 1} on 1/r in {dim}D")
