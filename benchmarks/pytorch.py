"""The PyTorch bridge against neuraloperator and hand-chunked PyTorch, in float32.

    python benchmarks/pytorch.py [--small]

The case is that of mlp.py. Both peers get their neighbours beforehand, while femop's times
include its search. Working memory is the rise in resident memory, in a fresh process.
"""

import argparse
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import psutil
import torch
from harness import alternate, relative_error, report
from mlp import CHANNELS, HIDDEN, Case, hand_chunked
from neuralop.layers.gno_block import GNOBlock

import femop
import femop.torch


def gno_block(case: Case) -> GNOBlock:
    torch.manual_seed(0)
    return GNOBlock(
        CHANNELS,
        CHANNELS,
        3,
        case.radius,
        channel_mlp_layers=list(HIDDEN),
        use_open3d_neighbor_search=False,
        use_torch_scatter_reduce=False,
    )


def imported(case: Case) -> Callable[[], Any]:
    operator = femop.NeuralOperator([femop.torch.from_neuralop(gno_block(case))])
    return lambda: operator(case.values.numpy(), case.part)(case.part.tags)


@torch.no_grad()
def forward(case: Case) -> None:
    block, pairs = gno_block(case), case.pairs()
    points = torch.tensor(case.part.tags, dtype=torch.float32)
    splits = torch.searchsorted(pairs[0], torch.arange(len(points) + 1))
    neighbours = {"neighbors_index": pairs[1], "neighbors_row_splits": splits}
    transform, embed = block.integral_transform, block.pos_embedding
    timings = alternate(
        {
            "femop": imported(case),
            "neuraloperator": lambda: transform(embed(points), neighbours, f_y=case.values),
            "torch": partial(hand_chunked, transform.channel_mlp, embed, case, pairs, True),
        }
    )
    difference = partial(relative_error, exact=timings["neuraloperator"].result.numpy())
    for peer, goal in (("neuraloperator", 10), ("torch", 2)):
        both = {name: timings[name] for name in ("femop", peer)}
        report(f"imported block, {len(pairs[0]):,} pairs", both, goal, difference)


def training_step(side: str, case: Case) -> Callable[[], Any]:
    """Return a forward and backward pass, which gives all gradients as one vector."""
    torch.manual_seed(0)
    module, values = femop.torch.mlp(3, CHANNELS, HIDDEN), case.values.requires_grad_()
    if side == "femop":
        run = partial(femop.torch.integrate, module, values, case.part, radius=case.radius)
    else:
        run = partial(hand_chunked, module, torch.clone, case, case.pairs())

    def step() -> torch.Tensor:
        gradients = torch.autograd.grad(run().square().sum(), [values, *module.parameters()])
        return torch.cat([gradient.flatten() for gradient in gradients])

    return step


def working_memory(make: Callable[[Case], Callable[[], Any]], count: int) -> tuple[float, float]:
    """Return the megabytes and the seconds of one run, after a small one has loaded the code."""
    make(Case.of(100))()
    run, process, done = make(Case.of(count)), psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    run()
    done.set()
    return (max(*sizes, process.memory_info().rss) - sizes[0]) / 1e6, time.perf_counter() - start


def in_fresh_process(*arguments: Any) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(working_memory, *arguments).result()


def training(count: int) -> None:
    sides = ("femop", "torch")
    timings = alternate({side: training_step(side, Case.of(count)) for side in sides})
    difference = partial(relative_error, exact=timings["torch"].result.numpy())
    report("forward and backward", timings, 1.5, difference)
    ours, theirs = (in_fresh_process(partial(training_step, side), count)[0] for side in sides)
    verdict = "met" if 4 * ours <= theirs else "MISSED"
    print(f"its memory (goal a quarter, {verdict}): femop {ours:.0f} MB, torch {theirs:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it works")
    count, many = (500, 2000) if parser.parse_args().small else (20_000, 1_000_000)
    forward(Case.of(count))
    training(count)
    megabytes, seconds = in_fresh_process(imported, many)
    print(f"imported block, {many:,} points: {seconds:.3g} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
