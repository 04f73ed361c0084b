import os
import subprocess
import sys

from femop.kernels import tilecache

SCRIPT = """
import numpy as np, femop
part = femop.Partition([[0.0], [1.0]], [1.0, 2.0])
print(femop.integrate(lambda x, y: 1 / (1 + (x[0] - y[0]) ** 2), np.ones(2), part))
"""


def start(folder):
    environment = os.environ | {"FEMOP_CACHE_DIR": str(folder)}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT], env=environment, stdout=subprocess.PIPE, text=True
    )


def finish(process):
    assert process.communicate()[0].strip() == "[2.  2.5]"


def test_racing_processes_and_damage_do_no_harm(tmp_path):
    for process in [start(tmp_path), start(tmp_path)]:
        finish(process)
    assert (tmp_path / "tiles").stat().st_mode & 0o077 == 0
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert files
    for file in files:
        times = file.stat().st_atime_ns, file.stat().st_mtime_ns
        file.write_bytes(b"?" * file.stat().st_size)
        os.utime(file, ns=times)
    finish(start(tmp_path))


def test_unwritable_cache_does_no_harm(tmp_path):
    (tmp_path / "file").touch()
    finish(start(tmp_path / "file" / "cache"))


def test_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(tilecache, "MOST_KERNELS", 3)
    for number in range(6):
        tilecache._make_entry(tmp_path / str(number) / "tile.py", "")
        os.utime(tmp_path / str(number), (number, number))
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["3", "4", "5"]
