"""What a user waits for, and peak memory, each in a new process."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time

START = """
import resource, time, timeit
import numpy as np
import femop
def cloud(n):
    return femop.Partition(np.random.default_rng(0).random((n, 3)), np.ones(n))
def peak():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"
"""
SCRIPTS = {
    "first call of a new kernel (goal 1.5 s)": """
part, start = cloud(100), time.perf_counter()
femop.integrate(lambda x, y: np.exp(-np.linalg.norm(x - y)) * np.cos(x @ y), np.ones(100), part)
print(f"{time.perf_counter() - start:.2f} s")""",
    "repeated call at 100 points (goal 200 µs)": """
part, kernel, values = cloud(100), femop.kernels.gaussian(), np.ones(100)
runs = timeit.repeat(lambda: femop.integrate(kernel, values, part), number=200)
print(f"{min(runs) / 200 * 1e6:.0f} µs")""",
    "exact sum of 100,000 x 100,000 (goal 500 MB)": """
femop.integrate(femop.kernels.gaussian(), np.ones(100_000), cloud(100_000))
print(peak())""",
    "1/r at 1e-6 on 1M points (goal 3 GB)": """
femop.integrate(femop.kernels.laplace(), np.ones(1_000_000), cloud(1_000_000), tol=1e-6)
print(peak())""",
}


def seconds(*arguments, environment=None):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def interrupted(*arguments):
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
    time.sleep(8)
    start = time.perf_counter()
    process.send_signal(signal.SIGINT)
    process.wait()
    return time.perf_counter() - start


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"import femop (goal 1 s): {seconds('-c', 'import femop'):.2f} s")
    for mesh in ("lshape", "fichera"):
        with tempfile.TemporaryDirectory() as empty:
            cold = os.environ | {"NUMBA_CACHE_DIR": empty, "FEMOP_CACHE_DIR": empty}
            study = "-m", "femop", "study", mesh, "--plot", f"{empty}/study.png"
            first, later = (seconds(*study, environment=cold) for _ in range(2))
            print(f"study {mesh} (goals 30 s, 10 s): first {first:.1f} s, later {later:.1f} s")
            if mesh == "fichera":
                for label, script in SCRIPTS.items():
                    output = subprocess.check_output(
                        [sys.executable, "-c", START + script], env=cold
                    )
                    print(f"{label}: {output.decode().strip()}", flush=True)
    wait = interrupted("-m", "femop", "study", "fichera", "--levels", "4", "--tol", "0")
    print(f"Ctrl-C (goal 1 s): {wait:.2f} s")
