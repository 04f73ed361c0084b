"""Compiles tile functions, and keeps the machine code in a private, bounded folder."""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import types
from pathlib import Path
from typing import Any

import numba
import platformdirs

from ..runtime import simd
from ..runtime.files import written_whole
from . import vectormath

MOST_KERNELS = 500


def cache_folder() -> Path:
    """Return FEMOP_CACHE_DIR, or else the user's cache folder, for compiled kernels."""
    return Path(os.environ.get("FEMOP_CACHE_DIR") or platformdirs.user_cache_dir("femop"), "tiles")


@functools.cache
def compile_tile(source: str, precision: str, fuse: bool) -> Any:
    """Return the C function `tile` of `source`; `fuse` allows fused multiply-adds."""
    digest = hashlib.sha256(f"{source}{precision}{fuse}{_library()}".encode()).hexdigest()[:24]
    file = cache_folder() / digest / "tile.py"
    module = sys.modules[f"femop_tile_{digest}"] = types.ModuleType(f"femop_tile_{digest}")
    # The file only gives numba a place for its cache: the code that runs is this string.
    exec(compile(source, file, "exec"), vars(module))
    floats = numba.types.CPointer(getattr(numba, precision))
    build = functools.partial(
        numba.cfunc,
        numba.void(floats, numba.intp, floats, numba.intp, floats, floats),
        error_model="numpy",
        fastmath={"contract"} if fuse else False,
    )
    try:
        _make_entry(file, source)
        return build(cache=True)(module.tile)
    except Exception:  # a damaged cache fails in many ways, and is never worth failing for
        shutil.rmtree(file.parent, ignore_errors=True)
        return build()(module.tile)


@functools.cache
def _library() -> str:
    """The code that tiles inline, whose changes numba's own cache would miss."""
    return "".join(Path(module.__file__ or "").read_text("utf-8") for module in (simd, vectormath))


def _make_entry(file: Path, source: str) -> None:
    folder = file.parents[1]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if hasattr(os, "getuid") and folder.stat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    if file.exists():
        with contextlib.suppress(OSError):
            os.utime(file.parent)
        return
    for stale in sorted(folder.iterdir(), key=os.path.getmtime)[: 1 - MOST_KERNELS]:
        shutil.rmtree(stale, ignore_errors=True)
    file.parent.mkdir(exist_ok=True)
    with written_whole(file) as draft:
        draft.write_text(source, "utf-8")
