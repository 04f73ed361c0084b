"""A large exact sum on one and on two one-thread Dask workers, and the bytes that each gets."""

import argparse
import contextlib

import numpy as np
from distributed import Client, LocalCluster
from harness import alternate, report

import femop


def held_bytes(dask_worker):
    """Return the serialized size of the scattered data that a worker holds."""
    import cloudpickle

    keys = [key for key in dask_worker.data if not key.startswith("on_one_thread")]
    return sum(len(cloudpickle.dumps(dask_worker.data[key])) for key in keys)


def sum_on(client, part, values):
    return lambda: femop.IntegralOperator(femop.kernels.gaussian(), part, executor=client) @ values


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    count = 2000 if parser.parse_args().small else 200_000
    random = np.random.default_rng(0)
    part, values = femop.Partition(random.random((count, 3)), np.ones(count)), random.random(count)
    with contextlib.ExitStack() as stack:
        clients = {}
        for name, workers in (("femop", 2), ("one worker", 1)):
            options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            cluster = stack.enter_context(LocalCluster(n_workers=workers, **options))
            clients[name] = stack.enter_context(Client(cluster, set_as_default=False))
        runners = {name: sum_on(client, part, values) for name, client in clients.items()}
        report(f"two workers, {count:,} points", alternate(runners, 2), 1.7)
        operator = femop.IntegralOperator(femop.kernels.gaussian(), part, executor=clients["femop"])
        _ = operator.method  # sets the blocks up
        for size in clients["femop"].run(held_bytes).values():
            print(f"sources sent once to a worker: {size / 1e6:.2f} MB")
        print(f"its share of the targets, once: {part.tags.nbytes / 2e6:.2f} MB")
        print(f"the vector, in each product: {values.nbytes / 1e6:.2f} MB")
