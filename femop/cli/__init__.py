"""The command line: a thin shell over the library, one file to a command."""

from .entry import main

__all__ = ["main"]
