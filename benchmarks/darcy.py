"""Learns Darcy flow on a coarse mesh of the L-shape, and evaluates it on other meshes.

    python benchmarks/darcy.py [--small] [--figure darcy.png]

The problem is -div(a grad u) = 1 with u = 0 on the boundary, and log a is a smooth random field.
One network is trained twice from the same start: with volume weights, and with the unweighted
mean over neighbours. Errors are relative, in L², against scikit-fem's P1 solution on the mesh
of the evaluation, and are averaged over fields that training has not seen.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import skfem
import torch
from matplotlib.figure import Figure
from skfem.helpers import dot, grad

import femop
import femop.torch
from femop.plots import check_picture_path

BATCH = 16
OUTPUT_SCALE = 10  # brings u to order one
WAVES = np.pi / 2 * np.array([(i, j) for i in range(4) for j in range(-3, 4) if (i, j) > (0, 0)])
REDUCTIONS: dict[str, Callable[[femop.Partition], femop.Partition]] = {
    "volume weights": lambda part: part,
    "unweighted mean": lambda part: femop.Partition(part.tags, np.ones(len(part.tags))),
}


@dataclass(frozen=True)
class Fields:
    """Random sums of waves, as a batch of inputs with the channels log a, x and y."""

    amplitudes: np.ndarray

    @classmethod
    def draw(cls, count: int, seed: int) -> "Fields":
        spectrum = 1 / (4 + np.sum(WAVES**2, axis=1))
        real, imaginary = np.random.default_rng(seed).normal(size=(2, count, len(WAVES)))
        return cls((real + 1j * imaginary) * 0.6 * spectrum / np.linalg.norm(spectrum))

    def log_a(self, points: np.ndarray) -> np.ndarray:
        return (self.amplitudes @ np.exp(1j * WAVES @ points.T)).real

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.stack(np.broadcast_arrays(self.log_a(points), *points.T), -1).astype(np.float32)


def solutions(fields: Fields, mesh: femop.Mesh) -> np.ndarray:
    """Return the (batch, vertices, 1) finite element solutions."""
    basis = skfem.Basis(mesh.to_skfem(), skfem.ElementTriP1())
    stiffness = skfem.BilinearForm(lambda u, v, w: w.a * dot(grad(u), grad(v)))
    load = skfem.LinearForm(lambda v, _: v).assemble(basis)
    points = basis.mapping.F(basis.X)
    coefficients = np.exp(fields.log_a(points.reshape(2, -1).T)).reshape(-1, *points.shape[1:])
    systems = (
        skfem.condense(stiffness.assemble(basis, a=a), load, D=basis.get_dofs())
        for a in coefficients
    )
    return OUTPUT_SCALE * np.array([skfem.solve(*system) for system in systems])[:, :, None]


def mean_error(outputs: torch.Tensor, exact: np.ndarray, weights: np.ndarray) -> torch.Tensor:
    def norms(values: torch.Tensor) -> torch.Tensor:
        return (values[:, :, 0] ** 2 @ torch.tensor(weights)).sqrt()

    return (norms(outputs - torch.tensor(exact)) / norms(torch.tensor(exact))).mean()


def trained(
    name: str, fields: Fields, exact: np.ndarray, part: femop.Partition, steps: int
) -> femop.NeuralOperator:
    torch.manual_seed(0)
    model = femop.torch.NeuralOperator(
        2, 3, width=32, layers=4, radius=0.7, mollifier="quartic", normalize=True
    )
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    random, nodes = np.random.default_rng(0), REDUCTIONS[name](part)
    for step in range(1, steps + 1):
        chosen = random.choice(len(exact), BATCH, replace=False)
        outputs = model(Fields(fields.amplitudes[chosen]), nodes)
        loss = mean_error(outputs, exact[chosen], part.weights)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % (steps // 5) == 0:
            print(f"{name}, step {step}: training error {loss.item():.1%}", flush=True)
    return model.to_operator()


def draw(errors: dict[str, dict[str, float]], path: str) -> None:
    figure = Figure(figsize=(7.5, 4), dpi=150, layout="constrained")
    axes, places = figure.subplots(), np.arange(len(errors))
    for shift, name in zip((-0.2, 0.2), REDUCTIONS, strict=True):
        heights = [100 * row[name] for row in errors.values()]
        axes.bar_label(axes.bar(places + shift, heights, 0.4, label=name), fmt="%.1f")
    axes.set_xticks(places, [label.replace(", ", "\n") for label in errors])
    axes.set(ylabel="relative L² error (%)", title="Darcy flow, trained on one coarse mesh")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it works")
    parser.add_argument("--figure", default="darcy.png", help="where to save the picture")
    options = parser.parse_args()
    check_picture_path(options.figure)
    level, samples, tests, steps = (0, 64, 4, 150) if options.small else (1, 1024, 32, 1500)
    coarse = femop.sample_mesh("lshape").refined(level)
    graded = femop.sample_mesh("lshape_graded").refined(level)
    training, unseen = Fields.draw(samples, seed=0), Fields.draw(tests, seed=1)
    data = training, solutions(training, coarse), femop.partition(coarse, "vertex")
    operators = {name: trained(name, *data, steps) for name in REDUCTIONS}

    meshes = [("training mesh", coarse), ("finer", coarse.refined()), ("finer", coarse.refined(2))]
    errors: dict[str, dict[str, float]] = {}
    for kind, mesh in [*meshes, ("graded", graded), ("graded", graded.refined())]:
        part, exact = femop.partition(mesh, "vertex"), solutions(unseen, mesh)
        label = f"{kind}, {len(part.tags):,} vertices"
        errors[label] = {}
        for name, operator in operators.items():
            outputs = torch.tensor(operator(unseen, REDUCTIONS[name](part))(part.tags))
            errors[label][name] = mean_error(outputs, exact, part.weights).item()
        print(f"{label}: " + ", ".join(f"{name} {e:.1%}" for name, e in errors[label].items()))
    draw(errors, options.figure)


if __name__ == "__main__":
    main()
