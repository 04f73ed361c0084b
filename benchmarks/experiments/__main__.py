"""Runs the experiments of docs/experiments.md: `python benchmarks/experiments [NAME ...]`.

Each prints its numbers, checks its claims and draws its figure. A failed claim gives status 1.
"""

import argparse
import importlib
import sys
from pathlib import Path

from report import Report

HERE = Path(__file__).parent
NAMES = (
    "orders",
    "nesting",
    "conventions",
    "sampling",
    "universality",
    "unit_ball",
    "learning",
    "ledgers",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--images", type=Path, default=HERE.parents[1] / "docs" / "images")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no experiment {', '.join(sorted(unknown))}")
    arguments.images.mkdir(parents=True, exist_ok=True)
    sys.path.append(str(HERE.parent))  # for the Darcy problem
    failures = []
    for name in arguments.names or NAMES:
        print(f"\n## {name}", flush=True)
        report = Report()
        importlib.import_module(name).run(report)
        report.save(arguments.images / f"experiment_{name}.png")
        failures += report.failures
    print("\n" + ("\n".join(f"FAILED: {claim}" for claim in failures) or "Every claim holds."))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
