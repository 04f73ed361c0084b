"""A decoder with a fixed span cannot imitate the identity on the unit ball."""

import numpy as np
from report import table

import femop
from femop.studies import smooth_inputs
from femop.theory import construction_errors, encode_map_decode, laplace_modes

COUNTS = (2, 4, 8, 16, 32)


def identity(a, points):
    return a(points)


def run(report):
    rows = []
    for axes, name in zip(
        report.panels(2, xscale="log", yscale="log"), ["lshape", "cube"], strict=True
    ):
        mesh = femop.sample_mesh(name).refined()
        smooth, ball, compact = smooth_inputs(mesh, 4), [], []
        more = laplace_modes(mesh, COUNTS[-1] + 1)
        norms = np.sqrt(more.sampled(smooth) ** 2 @ more.rule.weights)
        for count in COUNTS:
            modes = femop.theory.Modes(lambda p, more=more, k=count: more(p)[:, :k], mesh)
            G = encode_map_decode(modes, np.eye(count), modes)
            unseen = more.combination(np.eye(more.count)[count])
            ball.append(construction_errors(G, identity, unseen).actual[0])
            compact.append((construction_errors(G, identity, smooth).actual / norms).max())
        passed = femop.NeuralOperator(femop.Layer(None, 1))(unseen, more.rule)(mesh.points)
        local = np.abs(passed[:, 0] - unseen(mesh.points)).max()
        label = f"{mesh.dim}D"
        report.claim(np.allclose(ball, 1, atol=1e-9), f"{label}: the error on the ball stays at 1")
        report.claim(compact[-1] < compact[0] / 4, f"{label}: it falls on four smooth inputs")
        report.claim(local == 0, f"{label}: the local term W = I has no such error")
        axes.plot(COUNTS, ball, "o-", label="a unit input outside the span")
        axes.plot(COUNTS, compact, "o-", label="four smooth unit inputs")
        axes.set(title=label, xlabel="modes", ylabel="L² error against the identity")
        rows.append([f"unit ball, {label}", *(f"{each:.6f}" for each in ball)])
        rows.append([f"smooth inputs, {label}", *(f"{each:.3f}" for each in compact)])
    table(["modes", *map(str, COUNTS)], rows)
