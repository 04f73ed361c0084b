"""Verdicts on the zoo, the figures behind them, and what the audit accepts."""

import json
from pathlib import Path

import numpy as np
import pytest
from audits.zoo import ZOO, bound
from scipy.spatial.distance import cdist
from shapes import box, lifted

import femop
from femop.audits import assert_invariant, audit, procedure
from femop.cli import main

LSHAPE = femop.sample_mesh("lshape")
SMALL = {"max_cells": 2048}
# On so few cells these may stay undecided, but must not get another verdict.
SUBTLE = {
    "weakly singular kernel",
    "nearest sample",
    "bias of order 1/2",
    "bias of order 1/4",
    "0.1% equal weights",
    "10% equal weights, cut-off",
    "kernel not integrable",
    "a millionth of a plain sum",
}


def gauss(tags, queries):
    return np.exp(-4 * cdist(queries, tags, "sqeuclidean"))


def integral(tags, weights, values, queries):
    return gauss(tags, queries) @ (weights * values)


def average(tags, weights, values, queries):
    return gauss(tags, queries) @ values / len(tags)


def total(tags, weights, values, queries):
    return gauss(tags, queries) @ values


def nothing(tags, weights, values, queries):
    return np.full(len(queries), np.nan)


@pytest.mark.parametrize(("expected", "name"), [(v, name) for v in ZOO for name in ZOO[v]])
def test_zoo(expected, name):
    result = audit(bound(ZOO[expected][name], LSHAPE), LSHAPE, **SMALL)
    assert result.verdict in (expected, "inconclusive" if name in SUBTLE else expected), str(result)


@pytest.mark.parametrize(
    ("mesh", "cells"),
    [(box("line", 1), 2048), (lifted(box("quad9")), 2048), (femop.sample_mesh("cube"), 4096)],
    ids=["line", "surface", "solid"],
)
def test_every_dimension(mesh, cells):
    verdicts = [audit(each, mesh, max_cells=cells).verdict for each in (integral, average, total)]
    assert verdicts == ["invariant", "mesh-dependent", "diverges"]


def test_orders_and_causes():
    right, mean, plain = (audit(each, LSHAPE, **SMALL) for each in (integral, average, total))
    assert right.orders == pytest.approx(2, abs=0.3)
    assert right.gap < right.resolution < 0.005
    assert "weights are ignored" in mean.cause
    assert plain.orders == pytest.approx(-2, abs=0.05)
    assert "power 1.00" in plain.cause
    rooted = audit(
        bound(ZOO["mesh-dependent"]["normalised root of weights"], LSHAPE), LSHAPE, **SMALL
    )
    assert "weights are read" in rooted.cause


def test_a_dependence_as_large_as_the_resolution_is_noticed():
    def blend(share):
        return audit(bound(lambda s: s.blend(s.gauss, share), LSHAPE), LSHAPE, **SMALL)

    whole = blend(1).gap
    assert blend(0.1).gap == pytest.approx(0.1 * whole, rel=0.15)
    for sign in (1, -1):
        assert blend(sign * 1.1 * blend(0).resolution / whole).verdict != "invariant"


@pytest.mark.parametrize("options", [{"max_cells": 200}, {**SMALL, "tolerance": 1e-5}])
def test_too_little_is_inconclusive(options):
    assert audit(integral, LSHAPE, **options).verdict == "inconclusive"


def test_operators_layers_and_kernels():
    operator = femop.random_operator(LSHAPE, layers=2, channels=3, input_channels=2)
    kernel = femop.kernels.gaussian(0.4)
    for model in (operator, femop.Layer(kernel, local=1), kernel, lambda x, y: kernel(x, y)):
        assert audit(model, LSHAPE, **SMALL).verdict == "invariant"


def test_own_inputs_queries_and_channels():
    def model(tags, weights, values, queries):
        return gauss(tags, queries[:, :2]) @ (weights[:, None] * values)

    assert audit(model, LSHAPE, np.cos, at=lifted(LSHAPE), **SMALL)
    assert audit(model, LSHAPE, np.cos, at=[[-0.5, 0.1], [-0.2, 0.6]], **SMALL).gap < 1e-3
    assert audit(integral, LSHAPE, lambda _: 1.0, at=LSHAPE.points, **SMALL)


def test_a_model_may_overwrite_its_arguments_and_reuse_its_output():
    buffer, counts = np.empty(251), []

    def model(*arguments):
        counts.append(len(arguments[0]))
        buffer[:] = average(*arguments)
        for each in arguments:
            each[...] = 0
        return buffer

    assert audit(model, LSHAPE, **SMALL).gap == audit(average, LSHAPE, **SMALL).gap
    assert max(counts) == 2048


def test_empty_neighbourhoods_on_coarse_levels_are_passed_over():
    def model(tags, weights, values, queries):
        ball = cdist(queries, tags) < 0.25
        return ball @ (weights * values) / (ball @ weights)

    result = audit(model, LSHAPE, max_cells=8192)
    assert result and np.isnan(result.gaps[0]) and "NaN" in result.notes[0]


def test_levels_stop_before_a_model_runs_out_of_memory(monkeypatch):
    def dense(tags, weights, values, queries):
        return integral(tags, weights, integral(tags, weights, values, tags), queries)

    monkeypatch.setattr(procedure, "available_bytes", lambda: 40e6)
    result = audit(dense, LSHAPE, **SMALL)
    assert result.cells[-1] == 512 and "Stopped before 2,048" in result.notes[0]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda t, w, v, q: gauss(t, q) @ (w[:, None] * v), {}, "broadcast"),
        (lambda t, w, v, q: integral(t, w, v, q)[:, None] + q[:, 0], {}, "broadcast"),
        (lambda t, w, v, q: v, {}, r"must return shape \(251,\)"),
        (lambda t, w, v, q: None, {}, "array of numbers"),
        (lambda t, v, q: v, {}, "model must be"),
        ("model.py", {}, "model must be"),
        (integral, {"inputs": np.ones(128)}, "inputs must be a function"),
        (integral, {"inputs": lambda x: x[0]}, "an input must map"),
        (integral, {"at": np.empty((0, 2))}, "empty"),
        (integral, {"tolerance": 0}, "tolerance"),
        (integral, {"max_cells": 1}, "max_cells"),
        (integral, {"max_cells": 10**13}, "lower max_cells"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        audit(model, LSHAPE, **SMALL | options)


def test_assert_invariant():
    assert assert_invariant(integral, LSHAPE, **SMALL).verdict == "invariant"
    for model, verdict in ((average, "mesh-dependent"), (nothing, "inconclusive")):
        with pytest.raises(AssertionError, match=verdict):
            assert_invariant(model, LSHAPE, **SMALL)


@pytest.mark.filterwarnings("error")
def test_plot_shows_the_figures(tmp_path):
    result = audit(average, LSHAPE, **SMALL)
    lines = result.plot(tmp_path / "a.png", title="$\\frac$").axes[0].lines
    assert np.array_equal(lines[3].get_ydata(), result.gaps)
    assert "inconclusive" in audit(nothing, LSHAPE, **SMALL).plot(tmp_path / "b.png").get_suptitle()


@pytest.mark.parametrize(
    ("name", "verdict", "status"),
    [
        ("integral", "invariant", 0),
        ("average", "mesh-dependent", 3),
        ("total", "diverges", 4),
        ("nothing", "inconclusive", 5),
    ],
)
def test_command(name, verdict, status, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # restores the path that loading a model extends
    arguments = ["--model", f"{__file__}:{name}", "--max-cells", "2048", "--json", "a.json"]
    assert main(["audit", "lshape", *arguments]) == status
    assert f"Verdict: {verdict}" in capsys.readouterr().out
    assert json.loads(Path("a.json").read_text(), parse_constant=pytest.fail)["verdict"] == verdict
