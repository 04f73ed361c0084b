"""Audits a zoo of right and wrong models over many seeds, and prints how often the verdict errs."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

import femop
from femop.audits import DEFAULT_CELLS, audit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from audits.zoo import ZOO, bound

# Each seed takes the next domain: areas, solids, a surface in 3D and a curve in 2D.
DOMAINS = [
    lambda: femop.sample_mesh("lshape"),
    lambda: femop.sample_mesh("fichera"),
    lambda: femop.sample_mesh("plate"),
    lambda: femop.sample_mesh("bracket"),
    lambda: femop.sample_mesh("lshape_graded"),
    lambda: femop.sample_mesh("cube").boundary(),
    lambda: femop.sample_mesh("square").boundary(),
]


def outcome(expected: str, verdict: str) -> str:
    """Return "right", "inconclusive" or "wrong"."""
    if verdict == expected:
        return "right"
    return "inconclusive" if verdict == "inconclusive" else "wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=14)
    parser.add_argument("--max-cells", type=int, default=DEFAULT_CELLS)
    parser.add_argument("--small", action="store_true", help="one seed, on few cells")
    options = parser.parse_args()
    count, max_cells = (1, 2048) if options.small else (options.seeds, options.max_cells)

    tally: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for seed in range(options.first_seed, options.first_seed + count):
        mesh = DOMAINS[seed % len(DOMAINS)]()
        for expected, models in ZOO.items():
            for name, reduction in models.items():
                result = audit(bound(reduction, mesh, seed), mesh, max_cells=max_cells, seed=seed)
                tally[expected, name][outcome(expected, result.verdict)] += 1
                if result.verdict != expected:
                    print(f"seed {seed}, {name}: {result!r}", file=sys.stderr, flush=True)

    def row(label: str, counts: Counter[str]) -> None:
        shares = [
            f"{counts[kind]} ({counts[kind] / counts.total():.1%})"
            for kind in ("right", "inconclusive", "wrong")
        ]
        print(f"| {label} | {counts.total()} | {' | '.join(shares)} |")

    print("| models | audits | right | inconclusive | wrong |\n|---|---|---|---|---|")
    for (expected, name), counts in tally.items():
        row(f"{expected}: {name}", counts)
    for expected, models in ZOO.items():
        row(f"{len(models)} {expected}", sum((tally[expected, name] for name in models), Counter()))
    row(f"all {len(tally)}", sum(tally.values(), Counter()))


if __name__ == "__main__":
    main()
