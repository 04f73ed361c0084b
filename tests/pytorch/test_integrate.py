"""The differentiable sum against plain PyTorch over all pairs."""

import subprocess
import sys

import numpy as np
import pytest

import femop

torch = pytest.importorskip("torch")
nn = torch.nn

import femop.torch as bridge  # noqa: E402
from femop.torch.networks import MODULES, recognised  # noqa: E402


class Opaque(nn.Module):
    """Hides a module, so that it takes the general route."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, rows):
        return self.inner(rows)


def cloud(count, seed=0):
    random = np.random.default_rng(seed)
    return femop.Partition(random.random((count, 2)), random.uniform(0.5, 2, count) / count)


def plain_sum(kernel, values, part, x, radius=None, normalize=False, mollifier=None):
    x, y = torch.tensor(x), torch.tensor(part.tags)
    rows = torch.cat(torch.broadcast_tensors(x[:, None], y[None]), 2).flatten(0, 1)
    k = kernel(rows.to(values.dtype)).unflatten(0, (len(x), len(y)))
    t = ((x[:, None] - y) ** 2).sum(2) / (radius or np.inf) ** 2
    weights = torch.tensor(part.weights) * (t <= 1) * ((1 - t**2) ** 2 if mollifier else 1)
    if normalize:
        weights = weights / weights.sum(1, keepdim=True).clamp(1e-300)
    pattern = "mn,mnoi,bni->bmo" if k.ndim == 4 else "mn,mni,bni->bmi"
    return torch.einsum(pattern, weights.to(k), k, values)


def compare(kernel, channels, tol, sizes=(70, 90), **options):
    part, x = cloud(sizes[1]), 1.4 * cloud(sizes[0], 1).tags
    dtype = next(kernel.parameters()).dtype
    values = torch.randn(2, sizes[1], channels, dtype=dtype, requires_grad=True)
    ours, plain = (f(kernel, values, part, x, **options) for f in (bridge.integrate, plain_sum))
    given = torch.randn_like(plain)
    wanted = [values, *(p for p in kernel.parameters() if p.requires_grad)]
    results = ([out, *torch.autograd.grad(out, wanted, given)] for out in (ours, plain))
    for result, expected in zip(*results, strict=True):
        assert result.shape == expected.shape
        assert (result - expected).norm() <= tol * expected.norm()


@pytest.mark.parametrize("wrap", [nn.Sequential, Opaque])
@pytest.mark.parametrize(("dtype", "tol"), [(torch.float64, 1e-12), (torch.float32, 2e-5)])
@pytest.mark.parametrize(("shape", "channels"), [(18, 18), (1, 3), ((3, 17), 17)])
@pytest.mark.parametrize(
    "options", [{}, {"radius": 0.3, "normalize": True, "mollifier": "quartic"}]
)
def test_values_and_gradients(wrap, dtype, tol, shape, channels, options):
    kernel = wrap(bridge.mlp(2, shape, (20, 9), frequencies=[1, 5] if options else None)).to(dtype)
    assert (recognised(kernel) is None) == (wrap is Opaque)
    compare(kernel, channels, tol, **options)


@pytest.mark.parametrize("activation", MODULES)
def test_every_activation(activation):
    compare(bridge.mlp(2, 2, (8,), activation=activation).double(), 2, 1e-12)


def test_targets_and_sources_shared_between_blocks():
    compare(bridge.mlp(2, (2, 2), (4,)).double(), 2, 1e-12, (300, 900), normalize=True)
    compare(bridge.mlp(2, 2, (4,)).double(), 2, 1e-12, (3, 9000), radius=0.9)


def test_frozen_and_missing_parameters():
    kernel = nn.Sequential(nn.Linear(4, 5, bias=False), nn.Tanh(), nn.Linear(5, 2, bias=False))
    compare(kernel.double(), 2, 1e-12)
    compare(kernel.requires_grad_(False), 2, 1e-12)


@pytest.mark.parametrize("wrap", [nn.Sequential, Opaque])
@pytest.mark.parametrize("shape", [2, (1, 2)])
def test_gradcheck(wrap, shape):
    class Sum(nn.Module):
        def __init__(self):
            super().__init__()
            self.kernel = wrap(bridge.mlp(2, shape, (3,))).double()

        def forward(self, values):
            return bridge.integrate(self.kernel, values, cloud(6), radius=0.6)

    module = Sum()
    names, parameters = zip(*module.named_parameters(), strict=True)

    def function(values, *parameters):
        return torch.func.functional_call(module, dict(zip(names, parameters, strict=True)), values)

    inputs = [torch.randn(6, 2, dtype=torch.float64), *parameters]
    assert torch.autograd.gradcheck(function, [t.detach().clone().requires_grad_() for t in inputs])


def test_modules_that_only_look_plain():
    def network(*middle):
        return nn.Sequential(nn.Linear(4, 6), *middle, nn.Linear(6, 2)).double()

    hooked = network(nn.GELU())
    hooked[0].register_forward_hook(lambda module, rows, out: 2 * out)
    mixed = network(nn.Tanh(), nn.Linear(6, 6), nn.ReLU())
    for kernel in (hooked, mixed, network(nn.GELU("tanh")), network(nn.Softplus(3)), network()):
        assert recognised(kernel) is None
        compare(kernel, 2, 1e-12)


def test_the_backward_pass_repeats_the_dropout():
    kernel = nn.Sequential(nn.Linear(4, 9), nn.Dropout(0.5), nn.Tanh(), nn.Linear(9, 2)).double()
    values = torch.randn(30, 2, dtype=torch.float64, requires_grad=True)
    total = bridge.integrate(kernel, values, cloud(30)).sum()
    total.backward()
    assert torch.isclose((values.grad * values).sum(), total, rtol=1e-12)  # it is linear in them


@pytest.mark.parametrize("wrap", [nn.Sequential, Opaque])
def test_nothing_is_saved_per_pair(wrap):
    def saved(radius):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            bridge.integrate(
                wrap(bridge.mlp(2, 2, (8,))), torch.ones(200, 2), cloud(200), None, radius
            )
        return sum(sizes)

    assert 0 < saved(0.01) == saved(2.0)


@pytest.mark.parametrize("wrap", [nn.Sequential, Opaque])
def test_shapes_and_empty_balls(wrap):
    kernel, part = wrap(bridge.mlp(2, 1, (4,))), cloud(20)
    assert bridge.integrate(kernel, np.ones(20), part).shape == (20,)
    assert bridge.integrate(kernel, np.ones((20, 3)), part, np.empty((0, 2)), 0.1).shape == (0, 3)
    values = torch.ones(20, requires_grad=True)
    far = bridge.integrate(kernel, values, part, torch.full((2, 2), 9.0), 0.1, normalize=True)
    far.sum().backward()
    assert not far.any() and not values.grad.any()


def test_bad_input():
    kernel, part, values = bridge.mlp(2, 2, (4,)), cloud(10), torch.ones(10, 2)
    outside = torch.ones(2, requires_grad=True)
    for arguments, message in [
        ((kernel, values[:9], part), "one row for each point"),
        ((kernel, torch.ones(10, 3), part), "takes 2 channels"),
        ((kernel, 1j * values, part), "real"),
        ((bridge.mlp(3, 2), values, part), "rows of 4 numbers"),
        ((kernel, values, part, torch.ones(1, 2, requires_grad=True)), "not differentiable"),
        ((kernel, values, part, None, -1), "radius"),
        ((Opaque(lambda rows: rows[:, :2] * outside), values, part), "would be lost"),
        ((nn.Sequential(kernel, nn.BatchNorm1d(2)), values, part), "mixes pairs"),
        ((torch.sin, values, part), "nn.Module"),
        ((kernel, values, part.tags), "Partition"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            bridge.integrate(*arguments)


def test_femop_needs_no_pytorch():
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "import femop, femop.neural.storage; femop.kernels.random_mlp(2); print('fine')\n"
        "import femop.torch"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "fine\n"
    assert "femop.torch needs PyTorch" in result.stderr
