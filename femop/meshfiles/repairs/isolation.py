"""Private copies of meshio's reader modules, to be repaired without touching the user's meshio."""

import types
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...mesh import MeshError
from .streams import read_numbers


class _CellBlock(NamedTuple):
    """Unlike meshio's, accepts every cell type."""

    type: str
    data: Any


def _mesh(points: Any, cells: Any, point_data: Any = None, cell_data: Any = None, **_: Any) -> Any:
    """Unlike meshio's, checks nothing: that happens after the repairs."""
    return types.SimpleNamespace(
        points=points,
        cells=[_CellBlock(*block) for block in cells],
        point_data=point_data or {},
        cell_data=cell_data or {},
    )


class _CheckedNumpy:
    """NumPy, with a `fromfile` that refuses absurd counts and short reads."""

    fromfile = staticmethod(read_numbers)
    empty = staticmethod(np.zeros)  # too large a count must not leave stale memory as nodes

    def __getattr__(self, name: str) -> Any:
        value = getattr(np, name)
        setattr(self, name, value)  # meshio asks once per cell in some loops
        return value


def _refuse(message: str) -> NoReturn:
    raise MeshError(message)


def private_copy(module: types.ModuleType, **replacements: Any) -> Any:
    """Return a copy of a meshio module whose functions see `replacements` as their globals.

    The copy raises where meshio would print a warning and carry on.
    """
    copy = types.ModuleType(module.__name__)
    names = vars(copy)
    names.update(vars(module), Mesh=_mesh, CellBlock=_CellBlock, np=_CheckedNumpy(), warn=_refuse)
    names.update(replacements)
    for name, value in vars(module).items():
        is_own = isinstance(value, types.FunctionType) and value.__globals__ is vars(module)
        if is_own and name not in replacements:
            names[name] = types.FunctionType(value.__code__, names, name, value.__defaults__)
    return copy
