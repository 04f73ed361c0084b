"""Checks error control on seeded random operators and meshes, or times it against centroids.

python benchmarks/error_control.py --first 1000 --cases 108   # errors only
python benchmarks/error_control.py --timing                   # against uniform refinement
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from harness import alternate

import femop
from femop.estimates import error_bound, evaluate_to_tolerance
from femop.studies import smooth_inputs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from estimates.error_cases import distance, queries, random_case, reference

RULES = [("corner", "raw"), ("centroid", "raw"), ("centroid", "finite"), ("vertex", "finite")]


def check(seed: int) -> dict:
    """Return one case's true error, estimate, and the bounds over the errors that they bound."""
    case = random_case(seed)
    u = evaluate_to_tolerance(case.G, case.a, case.mesh, case.request)
    points = queries(case.mesh, seed)
    exact, doubt = reference(case, u, points)
    row = {
        "group": f"{case.family} {case.mesh.dim}D",
        "request": case.request,
        "estimate": u.error,
        "error": distance(u(points), exact),
        "doubt": doubt,
        "rigorous": True,
    }
    for tags, sampling in RULES:
        part = femop.partition(case.mesh, tags)
        bound = error_bound(case.G, case.a, part, sampling=sampling)
        output = case.G(case.a if sampling == "raw" else case.a(part.tags), part)
        row[tags, sampling] = bound.value / (distance(output(points), exact) or np.nan)
        row["rigorous"] &= bound.rigorous
    row["layers"] = len(case.G.layers)
    return row


def sweep(seeds: range) -> bool:
    rows = []
    for seed in seeds:
        try:
            rows.append(row := check(seed))
        except KeyboardInterrupt:  # the cases so far still make a table
            break
        print(
            f"{seed} {row['group']}: estimate {row['estimate']:.1e}, error {row['error']:.1e}, "
            f"reference within {row['doubt']:.0e}, bound/error {row['centroid', 'raw']:.0f}",
            flush=True,
        )
    print("\n| cases | count | largest error/request | error/estimate: median | largest |")
    for group in sorted({row["group"] for row in rows}):
        some = [row for row in rows if row["group"] == group]
        ratios = [row["error"] / row["estimate"] for row in some]
        worst = max(row["error"] / row["request"] for row in some)
        print(
            f"| {group} | {len(some)} | {worst:.2g} | {np.median(ratios):.2g} | {max(ratios):.2g} |"
        )
    depths = sorted({row["layers"] for row in rows})
    print(f"\n| bound/error | least | median at depths {depths} | largest |")
    for rule in RULES:
        ratios = np.array([row[rule] for row in rows])
        medians = [np.nanmedian(ratios[[row["layers"] == d for row in rows]]) for d in depths]
        figures = " | ".join(
            f"{each:,.0f}" for each in (np.nanmin(ratios), *medians, np.nanmax(ratios))
        )
        print(f"| {', '.join(rule)} | {figures} |")
    print(f"largest reference doubt/estimate: {max(r['doubt'] / r['estimate'] for r in rows):.2g}")
    failed = [
        seed
        for seed, row in zip(seeds, rows, strict=False)
        if row["error"] > min(row["request"], 2 * row["estimate"])
        or any(row[rule] < 1 for rule in RULES)
        or not row["rigorous"]
    ]
    print(f"{len(failed)} of {len(rows)} cases failed {failed}")
    return not failed


def timing(name: str, request: float, most_cells: int) -> None:
    """Time both ways to `request`. The baseline pays only for its last mesh, and no estimate."""
    mesh = femop.sample_mesh(name)
    G, a, points = femop.random_operator(mesh), smooth_inputs(mesh, 1)[0], queries(mesh, 0)
    exact = evaluate_to_tolerance(G, a, mesh, request / 30, at=points)(points)

    def uniform(level: int) -> np.ndarray:
        return G(a, femop.partition(mesh.refined(level)), tol=request / 10)(points)

    cells = len(mesh.volumes)
    for level in itertools.count():
        error = distance(uniform(level), exact)
        if error <= request or cells * 2 ** (mesh.dim * (level + 1)) > most_cells:
            break
    timings = alternate(
        {
            "femop": lambda: evaluate_to_tolerance(G, a, mesh, request)(points),
            "uniform": lambda: uniform(level),
        },
        repeats=2,
    )
    ours, theirs = timings["femop"].seconds, timings["uniform"].seconds
    # Order 2, time in proportion to the cells, and no rounding up to a whole level.
    growth = max(error / request, 1) ** (mesh.dim / 2)
    note = f", EXTRAPOLATED to {growth:,.1f} times the cells" if growth > 1 else ""
    print(
        f"{name}: {growth * theirs / ours:,.1f}x (goal 20) | femop {ours:.3g} s "
        f"(error {distance(timings['femop'].result, exact):.0e}), centroids {theirs:.3g} s on "
        f"{cells * 2 ** (mesh.dim * level):,} cells (error {error:.0e}){note}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--cases", type=int, default=108)
    parser.add_argument("--timing", action="store_true")
    parser.add_argument("--small", action="store_true", help="only check that the script works")
    options = parser.parse_args()
    if options.timing:
        for name in ("lshape", "plate", "fichera"):
            timing(name, *((1e-3, 5_000) if options.small else (1e-6, 4_000_000)))
    elif not sweep(range(options.first, options.first + (3 if options.small else options.cases))):
        sys.exit(1)


if __name__ == "__main__":
    main()
