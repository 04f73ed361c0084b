"""Finds the operator that the arguments name: in a file, or in the catalogue."""

import inspect
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from ..kernels import CATALOGUE, Kernel
from ..mesh import Mesh
from ..neural import size_of
from ..neural.storage import load_operator

_DEFAULT_REACH = 0.25  # of the mesh's size


class PythonFiles:
    """Fetches objects by `file.py:name`, running each file once."""

    def __init__(self) -> None:
        self._namespaces: dict[Path, dict[str, Any]] = {}
        self.loaded: list[Path] = []

    @property
    def paths(self) -> list[Path]:
        """The files run or loaded so far."""
        return [*self._namespaces, *self.loaded]

    def fetch(self, address: str) -> Any:
        """Return the object at `file.py:name`."""
        file, _, name = address.rpartition(":")
        if not file or not name.isidentifier():
            raise ValueError(f"expected FILE.py:NAME, such as model.py:G, not {address!r}")
        path = Path(file).resolve()
        if not path.is_file():
            raise FileNotFoundError(f"no such file: {file}")
        if path not in self._namespaces:
            self._namespaces[path] = _run(path, file)
        namespace = self._namespaces[path]
        if name not in namespace:
            public = [key for key, value in namespace.items() if key[0] != "_" and callable(value)]
            raise ValueError(f"{file} defines no {name}; it has {', '.join(public) or 'nothing'}")
        return namespace[name]


def _run(path: Path, label: str) -> dict[str, Any]:
    sys.path.insert(0, str(path.parent))  # as `python file.py` does, so its neighbours import
    try:
        return runpy.run_path(str(path), run_name="femop_model")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise ValueError(
            f"{label}{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        ) from error


def chosen_model(model: str | None, kernel: str | None, mesh: Mesh, files: PythonFiles) -> Any:
    """Return what --model or --kernel names, and a title for it; None if neither is given."""
    if model is not None and kernel is not None:
        raise ValueError("give --model or --kernel, not both")
    if model is not None and _is_saved(Path(model)):
        files.loaded.append(Path(model).resolve())
        return load_operator(model), model
    if model is not None:
        return files.fetch(model), model
    return None if kernel is None else catalogue_kernel(kernel, mesh)


def _is_saved(path: Path) -> bool:
    return path.suffix == ".safetensors" or (path.suffix != ".py" and path.is_file())


def catalogue_kernel(text: str, mesh: Mesh) -> tuple[Kernel, str]:
    """Return the kernel written as `name:key=value,...`, and that text with defaults filled in."""
    name, _, settings = text.partition(":")
    if name not in CATALOGUE:
        raise ValueError(f"unknown kernel {name!r}: choose from {', '.join(CATALOGUE)}")
    signature = inspect.signature(CATALOGUE[name])
    numbers: dict[str, float] = {}
    for setting in filter(None, settings.split(",")):
        key, _, number = map(str.strip, setting.partition("="))
        if key not in signature.parameters:
            takes = ", ".join(signature.parameters) or "no parameters"
            raise ValueError(f"the kernel {name} has no parameter {key!r}: it takes {takes}")
        if key in numbers:
            raise ValueError(f"the kernel's {key} is given twice")
        try:
            numbers[key] = int(number) if number.isdecimal() else float(number)
        except ValueError:
            raise ValueError(f"the kernel's {key} must be a number, not {number!r}") from None
    for key, parameter in signature.parameters.items():
        if key in numbers:
            continue
        if key == "length" or (key == "radius" and parameter.default is not None):
            numbers[key] = float(f"{_DEFAULT_REACH * size_of(mesh):.3g}")
        elif parameter.default is parameter.empty:
            raise ValueError(f"the kernel {name} needs {key}: write {name}:{key}=NUMBER")
    filled = ",".join(f"{key}={number}" for key, number in numbers.items())
    return CATALOGUE[name](**numbers), f"{name}:{filled}".rstrip(":")
