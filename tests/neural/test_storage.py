"""Saved operators come back the same, and bad files are refused."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from reference import relative_error
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import femop
from femop import Kernel, Layer, NeuralOperator, kernels
from femop.cli.models import PythonFiles, chosen_model
from femop.neural import Affine, storage
from femop.neural.storage import load_operator, save_operator

VERSION_1 = Path(__file__).with_name("operator_v1.safetensors")
PART = femop.Partition(np.random.default_rng(0).random((30, 2)), np.full(30, 1 / 30))


def numbers(*shape):
    return np.sin(1.0 + np.arange(np.prod(shape)) ** 2).reshape(shape)


def every_kind():
    """The operator that the file of version 1 holds."""
    network = kernels.mlp(
        [(numbers(5, 17), numbers(5)), (numbers(4, 5), None)],
        form="matrix",
        inputs=("y", "x", "a(y)"),
        frequencies=np.float32([1, 3]),
        radius=0.5,
        mollifier="quadr",
        normalize=True,
    )
    waves = kernels.fourier([[0, 1], [2, 1]], numbers(2, 2, 2) * (1 + 2j), [1, 2])
    smooth = numbers(2, 2) * Kernel(kernels.gaussian([0.3, 0.5]), radius=0.6)
    layers = [
        Layer(network @ numbers(2, 2) - 0.5 * smooth, numbers(2, 2), numbers(2), "gelu"),
        Layer(numbers(3, 2) @ waves, bias=0.25, activation="tanh"),
        Layer(None, 2),
    ]
    return NeuralOperator(layers, Affine(numbers(2, 1), numbers(2)), numbers(1, 3).astype("f"))


def output(operator):
    return operator(lambda points: np.cos(points[:, 0]), PART)(PART.tags[:9] / 2)


@pytest.fixture
def saved(tmp_path):
    save_operator(every_kind(), tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewritten(path, **changes):
    with safe_open(path, "np") as file:
        header = {**file.metadata(), **changes}
    arrays = {name: array.copy() for name, array in load_file(path).items()}
    save_file(arrays, path, {**header, "sha256": storage._digest(header["operator"], arrays)})
    return path


def test_round_trip(saved):
    assert np.array_equal(output(load_operator(saved)), output(every_kind()))


def test_the_model_option_takes_a_saved_file(saved):
    files = PythonFiles()
    operator, _ = chosen_model(str(saved), None, femop.sample_mesh("square"), files)
    assert np.array_equal(output(operator), output(every_kind()))
    assert files.paths == [saved.resolve()]  # so that no output overwrites it


def test_version_1_stays_readable():
    assert relative_error(output(load_operator(VERSION_1)), output(every_kind())) < 1e-12


@pytest.mark.parametrize("name", kernels.CATALOGUE)
def test_the_catalogue(name, tmp_path):
    kernel = (2 - 1j) * kernels.CATALOGUE[name]()
    save_operator(kernel, tmp_path / "kernel")
    (layer,) = load_operator(tmp_path / "kernel").layers
    x, y = PART.tags[:3], PART.tags[3:7]
    assert np.array_equal(layer.kernel(x, y), kernel(x, y))


def my_function(*arguments):
    return arguments[0]


@pytest.mark.parametrize(
    ("operator", "place"),
    [
        (Layer(my_function), r"layers\[0\].kernel"),
        (kernels.gaussian() + Kernel(my_function), r"parts\[1\]"),
        (kernels.low_rank(my_function, np.cos), "kernel"),
        (kernels.random_mlp(2, radius=1, mollifier=my_function), "mollifier"),
        (Layer(None, 1, bias=my_function), "bias"),
        (Layer(None, 1, activation=my_function), "activation"),
        (NeuralOperator([Layer(None, 1)], lift=my_function), "lift"),
    ],
)
def test_functions_are_refused_by_name(operator, place, saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match=f"{place}.*my_function"):
        save_operator(operator, saved)
    assert saved.read_bytes() == before


def test_damage_anywhere_is_noticed(saved):
    whole = saved.read_bytes()
    for place in range(0, len(whole), 23):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :],
        ):
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"model\.safetensors"):
                load_operator(saved)


def test_other_files(saved):
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        load_operator(rewritten(saved, version="2"))
    save_file({"weight": np.ones(2)}, saved)
    with pytest.raises(ValueError, match="did not write it"):
        load_operator(saved)
    saved.write_bytes(pickle.dumps({"weight": 1}))
    with pytest.raises(ValueError, match="not a safetensors file"):
        load_operator(saved)
    with pytest.raises(FileNotFoundError):
        load_operator(saved.parent)


@pytest.mark.parametrize(
    "description",
    [
        3,
        {"type": "print"},
        {"type": "catalogue", "name": "unknown"},
        {"type": "catalogue", "name": "gaussian", "length": -1},
        {"type": "sum", "parts": [1]},
        {"type": "sum", "parts": []},
        {"type": "array", "name": "absent"},
        {"type": "affine", "matrix": [[1]]},
        {"type": "layer", "kernel": {"type": "affine", "matrix": [[1]]}},
    ],
)
def test_descriptions_that_make_no_operator(description, saved):
    with pytest.raises(ValueError, match="no valid operator"):
        load_operator(rewritten(saved, operator=json.dumps(description)))
