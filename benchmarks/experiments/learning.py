"""The excess-risk bound on a finite class, and equal training risks that part under shift."""

import functools
import itertools

import numpy as np
from report import table

import femop
from femop.neural import sample_functions
from femop.studies import smooth_inputs
from femop.theory import encode_map_decode, laplace_modes, ledger

POPULATION, DRAWS = 200, 500
SIZES = (2, 4, 8, 16, 32, 64, 128)
STRENGTHS = (0, 1, 10, 100)


def outputs_of(G, inputs, part, rule):
    return G(sample_functions(inputs, part.tags), part)(rule.tags)[..., 0]


def excess_risk(report, axes, mesh, style):
    """The inputs are a finite population, so every model's true risk is known exactly."""
    part, inputs, label = femop.partition(mesh), smooth_inputs(mesh, POPULATION), f"{mesh.dim}D"
    target = femop.Layer(femop.kernels.matern(0.5, 2.5), activation="tanh")
    fine = femop.partition(mesh, degree=3)

    def truth(a, points):
        return femop.NeuralOperator(target)(a, fine)(points)

    models = [
        femop.NeuralOperator(
            femop.Layer(height * femop.kernels.gaussian(length), activation="tanh")
        )
        for height, length in itertools.product(
            np.linspace(0.8, 1.1, 7), np.linspace(0.35, 0.55, 7)
        )
    ]
    true = truth(inputs, part.tags)[..., 0]
    losses = np.array(
        [(outputs_of(G, inputs, part, part) - true) ** 2 @ part.weights for G in models]
    )
    risks, random, rows = losses.mean(axis=1), np.random.default_rng(0), []
    for size in SIZES:
        empirical = losses[:, random.integers(POPULATION, size=(DRAWS, size))].mean(axis=2)
        # An optimizer that has time for only two thirds of the class.
        tried = random.random(empirical.shape) < 2 / 3
        chosen = np.where(tried, empirical, np.inf).argmin(axis=0)
        tau = empirical[chosen, range(DRAWS)] - empirical.min(axis=0)
        bound = 2 * np.abs(empirical - risks[:, None]).max(axis=0) + tau
        excess = risks[chosen] - risks.min()
        rows.append([excess.mean(), bound.mean(), (excess / bound).max()])
    excess, bound, ratio = np.transpose(rows)
    slope = np.polyfit(np.log(SIZES), np.log(bound), 1)[0]
    report.claim(
        ratio.max() <= 1, f"{label}: excess risk ≤ 2Δ + τ, at most {ratio.max():.2f} of it"
    )
    report.claim(abs(slope + 0.5) < 0.1, f"{label}: the bound falls like n^{slope:.2f}")
    axes.plot(SIZES, bound, style, color="C0", label=f"2Δ + τ, {label}")
    axes.plot(SIZES, excess, style, color="C1", label=f"excess risk, {label}")
    return [[f"2Δ + τ, {label}", *bound[::2]], [f"excess risk, {label}", *excess[::2]]]


def shift(report, axes, mesh, style):
    """The models differ by c·⟨a, e⟩·f, where e is a mode that no training input contains."""
    modes, random, label = laplace_modes(mesh, 6), np.random.default_rng(0), f"{mesh.dim}D"
    damping = np.diag(1 / np.arange(1.0, 7))

    def truth(a, points):
        return modes(points) @ (damping @ modes.coefficients([a])[0])

    def inputs(last):
        codes = random.standard_normal((12, 6)) * [1, 1, 1, 1, 1, last]
        return list(map(modes.combination, codes))

    measure = functools.partial(ledger, truth=truth, mesh=mesh, degree=2, at=modes.rule)
    training, shifted, risks = inputs(0), inputs(0.3), []
    for strength in STRENGTHS:
        matrix = 0.95 * damping
        matrix[0, -1] += strength
        G = encode_map_decode(modes, matrix, modes)
        book = measure(G, inputs=shifted, training=training)
        risks.append([book.optimization.mean_square.value, np.mean(book.inequality.actual**2)])
    seen, unseen = np.transpose(risks)
    report.claim(np.ptp(seen) < 1e-9 * seen[0], f"{label}: the training risks are equal")
    report.claim(unseen[-1] > 90 * unseen[-2], f"{label}: under shift the risk grows like c²")
    axes.plot(STRENGTHS, unseen, style, color="C3", label=f"shifted inputs, {label}")
    axes.plot(STRENGTHS, seen, style, color="C2", label=f"training inputs, {label}")
    return [[f"training risk, {label}", *seen], [f"shifted risk, {label}", *unseen]]


def run(report):
    left, right = report.panels(2, yscale="log")
    cases = [(femop.sample_mesh("square"), "o-"), (femop.sample_mesh("cube"), "s--")]
    rows = [row for case in cases for row in excess_risk(report, left, *case)]
    table(["training inputs", *map(str, SIZES[::2])], rows)
    rows = [row for case in cases for row in shift(report, right, *case)]
    table(["c", *map(str, STRENGTHS)], rows)
    left.set(xscale="log", xlabel="training inputs", ylabel=f"mean over {DRAWS} draws")
    right.set(xscale="symlog", xlabel="c", ylabel="mean squared error", xlim=(-0.2, 150))
