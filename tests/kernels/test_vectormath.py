import numpy as np
import pytest

from femop.kernels import codegen
from femop.kernels.cores import TracedFunction
from femop.kernels.tracing import trace
from femop.sums import bound
from femop.sums.interactions import Interactions


def compiled_values(function, arguments, precision):
    """Evaluate function(x·y) with x = 1, which makes it a function of the pair."""
    real, _ = trace(lambda x, y: function(x[0] * y[0]), 1, 1)
    core = TracedFunction(real[()], 1)
    compiled = bound._Compiled(core, np.ones((1, 1)), arguments.astype(float)[:, None], precision)
    return compiled.fill(
        Interactions(np.array([[0, 1]]), np.array([0, 1]), np.array([[0, len(arguments)]]))
    )


def whole_range(precision):
    info = np.finfo(precision)
    random = np.random.default_rng(0)
    low, high = np.log2(float(info.smallest_subnormal)), np.log2(float(info.max))
    sizes = np.concatenate(
        [
            2 ** np.linspace(low, high - 1e-3, 20_000),
            random.uniform(0, 4, 5000),
            np.linspace(0, 1200, 20_000),
            [0, 1, np.inf, np.nan, info.max, info.tiny],
        ]
    ).astype(precision)
    both = np.concatenate([sizes, -sizes])
    return np.concatenate([both, random.permutation(both)])  # vectors of like and of unlike lanes


@pytest.mark.parametrize("precision", [np.float64, np.float32])
@pytest.mark.parametrize("function", [np.exp2, np.exp, np.log, np.sin, np.cos, np.tanh])
def test_matches_numpy_for_every_float(function, precision):
    arguments = whole_range(precision)
    info = np.finfo(precision)
    with np.errstate(all="ignore"):
        exact = function(arguments.astype(float)).astype(precision)
        values = compiled_values(function, arguments, precision)
        finite = np.isfinite(exact)
        np.testing.assert_array_equal(values[~finite], exact[~finite])
        # exp rounds its argument once more, which its condition number magnifies.
        condition = 1 + np.minimum(np.abs(arguments), 800) / 4 if function is np.exp else 1
        size = np.maximum(np.abs(exact), 1e-3) if function in (np.sin, np.cos) else np.abs(exact)
        allowed = 5 * info.eps * condition * size + info.smallest_subnormal
        assert (np.abs(values - exact) <= allowed)[finite].all()


@pytest.mark.parametrize("precision", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("function", "low", "high", "variant"),
    [
        (np.exp2, -120, 120, "_bounded"),
        (np.exp2, -1200, 60, "_decaying"),
        (np.exp2, -1200, 1200, ""),
        (np.sin, -9e3, 9e3, "_bounded"),
        (np.cos, -9e3, 9e3, "_bounded"),
        (np.cos, 0, 1e9, ""),
    ],
)
def test_variants_for_known_ranges_give_the_same_bits(
    function, low, high, variant, precision, monkeypatch
):
    arguments = np.linspace(low, high, 30_001).astype(precision)
    general = compiled_values(function, arguments, precision)
    chosen, choose = [], codegen._variant
    monkeypatch.setattr(bound, "_FEWEST_BOXED_PAIRS", 0)
    monkeypatch.setattr(codegen, "_variant", lambda *a: chosen.append(choose(*a)) or chosen[-1])
    np.testing.assert_array_equal(compiled_values(function, arguments, precision), general)
    assert chosen == [variant]
