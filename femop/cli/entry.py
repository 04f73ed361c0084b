"""Runs a command, and turns every failure into one line and an exit status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that it cannot encode
    try:
        from .app import application  # slow enough for a Ctrl-C to land in it

        app = application(sys.argv[1:] if arguments is None else arguments)

        # NumPy's warnings of NaN and overflow would only precede the error that names them.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return app(arguments, prog_name="femop", standalone_mode=False) or 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("FEMOP_TRACEBACK"):
            raise
        print(f"femop: {_one_line(error)}", file=sys.stderr)
        return getattr(error, "exit_code", 1)


def _one_line(error: Exception) -> str:
    """Return the error's message without line breaks, and with its type if that is unexpected."""
    if hasattr(error, "format_message"):  # a mistake in the arguments
        message = error.format_message()
    elif isinstance(error, ValueError | TypeError | OSError | MemoryError) and str(error):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}"
    message = ". ".join([message, *getattr(error, "__notes__", ())])
    return " ".join(filter(None, map(str.strip, message.splitlines())))
