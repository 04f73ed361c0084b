"""The ledgers of two trained models. Each converges to its own limit, which is not the truth."""

import functools

import burgers
import darcy
import numpy as np
import torch
from fitting import fit
from report import cells_of, order_of, refinements, table

import femop
import femop.torch
from femop.neural import sample_functions
from femop.studies import refinement_study
from femop.theory import ledger

TESTS = 8


def follow(report, axes, label, colour, G, truth, tests, meshes, rule):
    """Refine, measure the distance to the limit and to the truth, and return a table's rows."""
    study = refinement_study(G, tests, meshes, tags="vertex", sampling="finite", at=rule, norm="l2")
    true = sample_functions([functools.partial(truth, a) for a in tests], rule.tags)

    def miss(outputs):
        return np.sqrt(np.sum((outputs - true) ** 2, axis=-1) @ rule.weights).max(axis=-1)

    misses, at_limit = miss(study.outputs), miss(study.reference_values)
    order = order_of(study.cells, study.errors, meshes[0].dim)
    report.claim(order > 1.7, f"{label}: converges to its own limit, with order {order:.2f}")
    stuck = at_limit > 10 * study.errors[-1] and abs(misses[-1] / at_limit - 1) < 0.1
    report.claim(stuck, f"{label}: its error against the truth settles at {at_limit:.2e}")
    axes.plot(study.cells, study.errors, "o-", color=colour, label=f"{label}: to its limit")
    axes.plot(study.cells, misses, "s--", color=colour, label=f"{label}: to the truth")
    return [[f"{label}: to its limit", *study.errors], [f"{label}: to the truth", *misses]]


def show_ledger(report, label, G, truth, tests, training, mesh, rule):
    book = ledger(G, truth, tests, mesh, training=training, tags="vertex", at=rule)
    print(f"\n{book}\n")
    report.claim(book.inequality.holds, f"{label}: the ledger's inequality holds")


def darcy_model(report, axes):
    meshes = refinements(femop.sample_mesh("lshape"), 4)
    part, fields = femop.partition(meshes[0], "vertex"), darcy.Fields.draw(TESTS + 128, seed=0)
    singles = [darcy.Fields(each[None]) for each in fields.amplitudes]
    inputs = [lambda points, single=single: single(points).astype(float) for single in singles]
    solved = darcy.solutions(fields, meshes[-1])
    solutions = {a: femop.reconstruct(u, meshes[-1]) for a, u in zip(inputs, solved, strict=True)}

    def truth(a, points):
        return solutions[a](points)

    tests, training = inputs[:TESTS], inputs[TESTS:]
    samples = torch.tensor(fields(part.tags)[TESTS:])
    targets = np.array([truth(a, part.tags) for a in training])

    def loss(model, batch):
        return darcy.mean_error(model(samples[batch], part), targets[batch], part.weights)

    build = functools.partial(femop.torch.NeuralOperator, 2, 3, hidden=(16, 16))
    G = fit(build, loss, len(training), 600).to_operator()
    rule = femop.partition(meshes[1], "random")
    show_ledger(report, "Darcy", G, truth, tests, training, meshes[0], rule)
    rows = follow(report, axes, "Darcy", "C0", G, truth, tests, meshes[:-1], rule)
    table(["cells", *map(str, cells_of(meshes[:-1]))], rows)


def burgers_models(report, axes):
    count = burgers.TRAINING_POINTS
    cells = np.column_stack([np.arange(count), np.arange(count) + 1])
    meshes = refinements(femop.Mesh(np.linspace(0, 1, count + 1)[:, None], {"line": cells}), 5)
    inputs = list(map(burgers.initial_state, range(TESTS + 128)))
    tests, training = inputs[:TESTS], inputs[TESTS:]
    rule, grid, rows = femop.partition(meshes[-1], degree=3), burgers.grid(count), []
    for colour, steps in [("C1", 40), ("C0", 1000)]:
        model, label = burgers.trained(training, steps), f"FNO, {steps} steps"
        G = model.as_operator()
        by_fft = model(torch.tensor(tests[0](grid))[None])[0].detach().numpy()
        summed = G(tests[0], femop.partition(meshes[0], "vertex"))(grid)[:, 0]
        report.claim(np.abs(summed - by_fft).max() < 1e-12, f"{label}: the sums equal the FFTs")
        rows += follow(report, axes, label, colour, G, burgers.truth, tests, meshes, rule)
    show_ledger(report, label, G, burgers.truth, tests, training, meshes[0], rule)
    table(["points", *map(str, cells_of(meshes))], rows)


def run(report):
    left, right = report.panels(2, xscale="log", yscale="log")
    burgers_models(report, right)
    darcy_model(report, left)
    left.set(title="Darcy, trained on 128 cells", xlabel="cells", ylabel="worst L² error")
    right.set(title="Burgers, trained at 64 points", xlabel="points")
