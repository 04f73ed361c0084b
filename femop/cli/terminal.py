"""Long work at a terminal: a progress bar, and a Ctrl-C that acts at once."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ..runtime.threads import reporting


@contextlib.contextmanager
def working(stage: str) -> Iterator[Callable[[str], None]]:
    """Run work that writes no output file. Yields a function that names each further stage."""
    with _dying_on_interrupt():
        if not sys.stderr.isatty():
            yield lambda _: None
            return
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            console.show_cursor(True)  # nothing would restore it after Ctrl-C
            task = bar.add_task(stage, total=1.0)
            # A task that reaches its total stops its clock, and more sums may follow.
            with reporting(lambda share: bar.update(task, completed=min(share, 0.999))):
                yield lambda stage: bar.update(task, description=stage, completed=0)


@contextlib.contextmanager
def _dying_on_interrupt() -> Iterator[None]:
    """Let the system end the process: Python's handler would wait for a compiler or a sort."""
    with contextlib.ExitStack() as restore:
        in_main = threading.current_thread() is threading.main_thread()
        if in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            restore.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        yield
