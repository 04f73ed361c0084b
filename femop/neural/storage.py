"""Saves and loads neural operators, as safetensors files that hold numbers and JSON only."""

import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from .. import kernels
from ..kernels.catalogue import NamedKernel
from ..kernels.kernel import Kernel, KernelSum, MixedKernel
from ..kernels.tracing import name_of
from ..runtime.arrays import Array
from ..runtime.files import written_whole
from .layers import Affine, Layer
from .operator import NeuralOperator, as_operator

FORMAT = "femop neural operator"
VERSION = 1

_MLP_FIELDS = ("layers", "form", "inputs", "channels", "activation", "frequencies")


def save_operator(operator: NeuralOperator | Layer | Kernel, path: str | os.PathLike[str]) -> None:
    """Write an operator of catalogue, Fourier and MLP kernels to one safetensors file.

    A Python function anywhere in it is refused, since loading a file never runs code.
    """
    from safetensors.numpy import save

    arrays: dict[str, Array] = {}
    text = json.dumps(_encoded(as_operator(operator), "operator", arrays))
    header = {"format": FORMAT, "version": str(VERSION), "operator": text}
    contents = save(arrays, {**header, "sha256": _digest(text, arrays)})
    with written_whole(path) as draft:
        draft.write_bytes(contents)


def load_operator(path: str | os.PathLike[str]) -> NeuralOperator:
    """Read an operator that `save_operator` wrote. It needs no PyTorch and runs no code."""
    from safetensors import SafetensorError, safe_open

    if not Path(path).is_file():
        raise FileNotFoundError(f"no such file: {path}")
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            _check_format(header, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        if zipfile.is_zipfile(path):
            raise ValueError(
                f"{path} looks like a PyTorch checkpoint, which could run code: load it in your "
                "own Python file, or write an operator with femop.save_operator"
            ) from error
        raise ValueError(f"{path} is damaged, or not a safetensors file: {error}") from error
    text = header.get("operator", "")
    if header.get("sha256") != _digest(text, arrays):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    try:
        operator = _decoded(json.loads(text), arrays)
        if not isinstance(operator, NeuralOperator):
            raise TypeError(f"expected an operator, not {type(operator).__name__}")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ValueError(f"{path} holds no valid operator: {error!r}") from error
    return operator


def _check_format(header: dict[str, str], path: Any) -> None:
    if header.get("format") != FORMAT:
        raise ValueError(f"{path} is a safetensors file, but femop.save_operator did not write it")
    if header.get("version") != str(VERSION):
        raise ValueError(
            f"{path} has format version {header.get('version')}, and this femop reads version "
            f"{VERSION}: upgrade femop"
        )


def _digest(text: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()


def _described(part: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the name of a part's builder and its arguments. Subclasses may hold code."""
    kind = type(part)

    def fields(*names: str) -> dict[str, Any]:
        return {name: getattr(part, name) for name in names}

    if kind is NeuralOperator:
        return "operator", fields("layers", "lift", "projection")
    if kind is Layer:
        return "layer", fields("kernel", "local", "bias", "activation")
    if kind is Affine:
        return "affine", fields("matrix", "offset")
    if kind is NamedKernel:
        return "catalogue", {"name": part.name, **part.parameters}
    if kind is kernels.fourier:
        return "fourier", fields("modes", "coefficients", "period")
    if kind is kernels.mlp:
        ball = {name: getattr(part.ball, name) for name in ("radius", "mollifier", "normalize")}
        return "mlp", {**fields(*_MLP_FIELDS, "unit_weights_only"), **ball}
    if kind is KernelSum:
        return "sum", fields("parts")
    if kind is MixedKernel:
        return "mixed", fields("inner", "left", "right", "entrywise")
    if kind is Kernel:
        return "cut", {"kernel": part._function, "radius": part._radius}
    return None


def _encoded(value: Any, place: str, arrays: dict[str, Array]) -> Any:
    """Return the JSON for a value, and put its arrays in `arrays`, each named by its place."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        if array.dtype.kind == "c":  # safetensors has no complex128
            arrays[place] = np.stack([array.real, array.imag], -1).astype(float, order="C")
            return {"type": "complex array", "name": place}
        kept = array.dtype in (np.float32, np.int64)
        arrays[place] = array.astype(array.dtype if kept else float, order="C")
        return {"type": "array", "name": place}
    if isinstance(value, list | tuple):
        return [_encoded(item, f"{place}[{k}]", arrays) for k, item in enumerate(value)]
    if (described := _described(value)) is None:
        code = value.phi if isinstance(value, kernels.low_rank) else value
        raise ValueError(
            f"cannot save {place}: it is Python code, {name_of(code)}. A file holds only numbers: "
            "catalogue, Fourier and MLP kernels, arrays, Affine maps and named activations"
        )
    name, fields = described
    return {"type": name, **{k: _encoded(v, f"{place}.{k}", arrays) for k, v in fields.items()}}


def _kernel(value: Any) -> Kernel:
    if not isinstance(value, Kernel):
        raise TypeError(f"expected a kernel, not {type(value).__name__}")
    return value


def _mixed(inner: Any, left: Any, right: Any, entrywise: bool) -> Kernel:
    if entrywise:
        return _kernel(inner) * left
    return _kernel(inner) @ right if left is None else _kernel(inner).__rmatmul__(left)


_BUILDERS: dict[str, Any] = {
    "operator": NeuralOperator,
    "layer": Layer,
    "affine": Affine,
    "catalogue": lambda name, **parameters: kernels.CATALOGUE[name](**parameters),
    "fourier": kernels.fourier,
    "mlp": kernels.mlp,
    "sum": lambda parts: KernelSum(*map(_kernel, parts)),
    "mixed": _mixed,
    "cut": lambda kernel, radius: Kernel(_kernel(kernel), radius),
}


def _decoded(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return [_decoded(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _decoded(item, arrays) for key, item in value.items()}
    kind = fields.pop("type")
    if kind in ("array", "complex array"):
        array = arrays[fields["name"]]
        return array if kind == "array" else array @ np.array([1, 1j])
    return _BUILDERS[kind](**fields)
