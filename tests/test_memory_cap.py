"""Work that cannot fit under a real cap on memory is refused, and smaller work still runs."""

import json
import re
import subprocess
import sys

import pytest

SCRIPT = """
import json, resource
import numpy as np, psutil, skfem
import femop

small = femop.sample_mesh("square")
mesh, gaussian = small.refined(5), femop.kernels.gaussian(0.3)
part, wide = femop.partition(mesh), femop.kernels.wendland(0.5)
basis = skfem.Basis(mesh.to_skfem(), skfem.ElementTriP1())
cap = psutil.Process().memory_info().vms + 1_500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
jobs = {
    "refine": lambda: small.refined(10),
    "gauss": lambda: femop.partition(mesh, degree=60),
    "dense": lambda: femop.IntegralOperator(gaussian, part).toarray(),
    "sparse": lambda: femop.IntegralOperator(wide, part).tosparse(),
    "study": lambda: femop.refinement_study(femop.random_operator(small), None, small, 9),
    "nonlocal": lambda: femop.nonlocal_diffusion(wide, basis),
    "modes": lambda: femop.karhunen_loeve(gaussian, mesh, modes=5000),
    "fits": lambda: femop.integrate(lambda x, y: 1.0, np.ones(len(part.tags)), part, [[0, 0]])[0],
}
outcomes = {}
for name, job in jobs.items():
    try:
        outcomes[name] = job()
    except MemoryError as error:
        outcomes[name] = str(error)
print(json.dumps(outcomes))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's RLIMIT_AS")
def test_large_jobs_are_refused_with_their_estimates():
    outcomes = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], timeout=120))
    assert outcomes.pop("fits") == pytest.approx(1)
    for name, message in outcomes.items():
        found = re.search(r"about ([\d,.]+) GB of memory and ([\d.]+) GB are free: \w+", message)
        assert found, (name, message)
        needed, free = (float(figure.replace(",", "")) for figure in found.groups())
        assert needed > free
        assert free <= 1.5
