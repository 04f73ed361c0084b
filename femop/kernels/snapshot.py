"""Copies a function together with the values that it captures."""

import contextlib
import copy
import functools
import site
import sysconfig
import types
from pathlib import Path
from typing import Any

_INSTALLED = (
    sysconfig.get_path("stdlib"),
    str(Path(__file__).parents[1] / "_")[:-1],
    *site.getsitepackages(),
    site.getusersitepackages(),
    "<frozen",
)


def snapshot(value: Any, substitutes: dict[int, Any] | None = None) -> Any:
    """Return a copy of a callable that later changes to variables, arrays or objects miss.

    The copy follows closures, defaults, globals and attributes through the user's own functions,
    classes and modules. What cannot be copied, such as an open file, is shared. `substitutes`
    replace captured objects, by their `id`.
    """
    return _Copier(substitutes or {}).copy(value)


def _names_in(code: types.CodeType) -> set[str]:
    nested = (_names_in(c) for c in code.co_consts if isinstance(c, types.CodeType))
    return set(code.co_names).union(*nested)


def _is_users(module: types.ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    return (
        not file.startswith(_INSTALLED) if file else getattr(module, "__name__", "") == "__main__"
    )


class _Copier:
    def __init__(self, substitutes: dict[int, Any]) -> None:
        self._copies = dict(substitutes)  # shared with deepcopy, so aliases stay aliases

    def copy(self, value: Any, names: frozenset[str] = frozenset()) -> Any:
        if id(value) in self._copies:
            return self._copies[id(value)]
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.MethodType):
            return types.MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if isinstance(value, functools.partial):
            options = {key: self.copy(item) for key, item in value.keywords.items()}
            return functools.partial(self.copy(value.func), *map(self.copy, value.args), **options)
        if isinstance(value, types.ModuleType):
            return self._module(value, names)
        if type(value) in (list, tuple) and any(map(callable, value)):
            self._copies[id(value)] = value  # ends a cycle
            self._copies[id(value)] = type(value)(map(self.copy, value))
            return self._copies[id(value)]
        try:
            duplicate = copy.deepcopy(value, self._copies)
        except Exception:
            self._copies[id(value)] = value
            return value
        if callable(value) and isinstance(type(value).__call__, types.FunctionType):
            return duplicate if duplicate is value else self._with_own_call(duplicate)
        return duplicate

    def _with_own_call(self, instance: Any) -> Any:
        """Give a copied callable object a `__call__` whose globals are copies too."""
        kind = type(instance)
        if not kind.__call__.__code__.co_filename.startswith(_INSTALLED):
            with contextlib.suppress(TypeError, AttributeError):  # sealed or frozen classes
                members = {"__call__": self._function(kind.__call__), "__slots__": ()}
                instance.__class__ = type(kind.__name__, (kind,), members)
        return instance

    def _module(self, module: types.ModuleType, names: frozenset[str]) -> types.ModuleType:
        if not _is_users(module):
            return module
        duplicate = types.ModuleType(module.__name__)
        vars(duplicate).update(vars(module))
        for name in names & vars(module).keys():
            vars(duplicate)[name] = self.copy(vars(module)[name], names - {name})
        return duplicate

    def _function(self, function: Any) -> Any:
        code = function.__code__
        names = frozenset(_names_in(code))
        scope = function.__globals__
        installed = code.co_filename.startswith(_INSTALLED)
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        if installed and not cells:
            return function
        duplicate = types.FunctionType(
            code, scope if installed else dict(scope), function.__name__, None, cells
        )
        self._copies[id(function)] = duplicate
        vars(duplicate).update(vars(function))
        for name in () if installed else names & scope.keys():
            duplicate.__globals__[name] = self.copy(scope[name], names)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                cell.cell_contents = self.copy(original.cell_contents, names)
        duplicate.__defaults__ = tuple(map(self.copy, function.__defaults__ or ()))
        duplicate.__kwdefaults__ = {
            key: self.copy(item) for key, item in (function.__kwdefaults__ or {}).items()
        }
        return duplicate
