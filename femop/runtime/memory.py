"""Refuses work that cannot fit in memory, before it starts."""

import contextlib
from pathlib import Path

import psutil

_ALWAYS_FITS = 1 << 24
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """Return what this process may still allocate, minding container and `ulimit -v` caps."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for limit in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            room.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS"):
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            room.append(address_space - used.vms)
    return max(min(room), 0)


def require_memory(size: float, job: str, advice: str) -> None:
    """Raise MemoryError, with the estimate and `advice`, unless `size` bytes are free."""
    if size > _ALWAYS_FITS and size > (free := available_bytes()):
        raise MemoryError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory and {free / 1e9:.1f} GB are free: "
            f"{advice}"
        )
