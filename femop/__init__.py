"""Kernel integrals and neural operators as Riemann sums over unstructured meshes."""

import importlib
from typing import Any

import lazy_loader

# The public names are listed in __init__.pyi, and each loads when it is first used.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    # The optional PyTorch bridge stays out of that list, so that `import *` works without it.
    return importlib.import_module("femop.torch") if name == "torch" else _load(name)
