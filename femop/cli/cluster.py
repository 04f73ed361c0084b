"""Connects a command to the Dask scheduler that the user names."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

import typer

Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]

_PATIENCE = 10  # seconds


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yield a client of the scheduler at `address` for `executor=`, or None without an address."""
    if address is None:
        yield None
        return
    if not address.strip():  # Dask would start a cluster of its own
        raise ValueError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError('--scheduler needs Dask: pip install "dask[distributed]"') from error
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise OSError(f"the Dask scheduler at {address} has no workers") from None
        yield client
