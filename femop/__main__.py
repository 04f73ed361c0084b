"""Runs the command line as `python -m femop`."""

from .cli import main

raise SystemExit(main())
