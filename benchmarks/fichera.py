"""A refinement study of a three-layer, 16-channel operator, up to 1.85 million tetrahedra."""

import argparse
import resource
import time

import femop
from femop.plots import plot_study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("--figure", default="study.png", help="where to save the picture")
    options = parser.parse_args()
    start = time.perf_counter()
    mesh = femop.sample_mesh("fichera")
    G = femop.random_operator(mesh, channels=16)
    study = femop.refinement_study(G, None, mesh, levels=2 if options.small else 5)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{study}\n{seconds:.3g} s (goal 60 s), {peak:.2g} GB")
    plot_study(
        study, options.figure, title="A three-layer, 16-channel operator on the Fichera corner"
    )
