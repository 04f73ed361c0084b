"""An MLP kernel's forward pass in float32: femop against hand-chunked PyTorch.

    python benchmarks/mlp.py [--small]

The network is 6-64-64-32 with GELU, on 20,000 points in a cube with about 32 neighbours each.
PyTorch gets its pairs listed beforehand and embeds each point once. femop's time includes its
neighbour search.
"""

import argparse
import tracemalloc
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from harness import alternate, relative_error, report
from scipy.spatial import cKDTree

import femop
import femop.torch

CHANNELS = 32
HIDDEN = (64, 64)
CHUNK = 8192


class Case(NamedTuple):
    part: femop.Partition
    radius: float
    values: torch.Tensor

    @classmethod
    def of(cls, count: int) -> "Case":
        random = np.random.default_rng(0)
        points = random.random((count, 3), np.float32)
        values = torch.from_numpy(random.standard_normal((count, CHANNELS), np.float32))
        radius = (33.3 / count / (4 / 3 * np.pi)) ** (1 / 3)
        return cls(femop.Partition(points, np.ones(count)), radius, values)

    def pairs(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each pair's target and source, sorted by target."""
        tree = cKDTree(self.part.tags)
        matrix = tree.sparse_distance_matrix(tree, self.radius, output_type="ndarray")
        matrix.sort(order=["i", "j"])
        return torch.tensor(matrix["i"].copy()), torch.tensor(matrix["j"].copy())


def hand_chunked(
    network: Any, embed: Any, case: Case, pairs: Any, sources_first: bool = False
) -> torch.Tensor:
    points = embed(torch.tensor(case.part.tags, dtype=case.values.dtype))
    out = torch.zeros_like(case.values)
    for rows, columns in zip(pairs[0].split(CHUNK), pairs[1].split(CHUNK), strict=True):
        order = (columns, rows) if sources_first else (rows, columns)
        kernel = network(torch.cat([points.index_select(0, index) for index in order], 1))
        out.index_add_(0, rows, kernel * case.values.index_select(0, columns))
    return out


@torch.no_grad()
def forward(case: Case, frequencies: np.ndarray | None, goal: float) -> None:
    module = femop.torch.mlp(3, CHANNELS, HIDDEN, frequencies=frequencies)
    kernel, pairs = femop.torch.to_kernel(module, radius=case.radius), case.pairs()
    embed, network = (torch.clone, module) if frequencies is None else (module[0], module[1:])
    timings = alternate(
        {
            "femop": partial(femop.integrate, kernel, case.values.numpy(), case.part),
            "torch": partial(hand_chunked, network, embed, case, pairs),
        },
        repeats=5,
    )
    module.double()
    exact = hand_chunked(network, embed, case._replace(values=case.values.double()), pairs).numpy()
    name = f"{len(pairs[0]):,} pairs, {'no' if frequencies is None else 'sinusoidal'} embedding"
    report(name, timings, goal, lambda result: relative_error(result, exact))


def memory(case: Case) -> None:
    tree = cKDTree(case.part.tags)
    for radius in (case.radius, 2 * case.radius, 4 * case.radius):
        kernel = femop.kernels.random_mlp(3, CHANNELS, HIDDEN, radius=radius)
        tracemalloc.start()
        femop.integrate(kernel, case.values.numpy(), case.part)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{tree.count_neighbors(tree, radius):,} pairs: {peak / 1e6:.0f} MB at the peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it works")
    case = Case.of(500 if parser.parse_args().small else 20_000)
    torch.manual_seed(0)
    forward(case, None, 1.5)
    forward(case, 10_000.0 ** (-np.arange(32) / 16), 2)
    memory(case)


if __name__ == "__main__":
    main()
