"""The trainable operator against its NumPy twin."""

import numpy as np
import pytest
from reference import relative_error

import femop
from femop.neural import affordable_tags
from femop.neural.storage import load_operator, save_operator

torch = pytest.importorskip("torch")

import femop.torch as bridge  # noqa: E402

MESH = femop.sample_mesh("lshape")


def wave(points):
    return np.sin(2 * points[:, 0]) + points[:, 1]


@pytest.mark.parametrize("tags", ["vertex", "centroid"])
@pytest.mark.parametrize(
    "options",
    [
        {"width": 1},
        {"form": "matrix", "radius": 0.7, "mollifier": "bump", "normalize": True},
        {"frequencies": [1.0, 3.0], "activation": "tanh", "layers": 1},
    ],
)
def test_converts_to_the_same_operator(tags, options, tmp_path):
    module = bridge.NeuralOperator(2, 1, 2, hidden=(8,), **{"width": 3, **options}).double()
    save_operator(module.to_operator(), tmp_path / "model.safetensors")
    operator, part = load_operator(tmp_path / "model.safetensors"), femop.partition(MESH, tags)
    samples = np.stack([wave(part.tags), part.tags[:, 0]])[:, :, None]
    for a in (wave, samples, samples[0, :, 0]):
        for at in (None, 0.9 * MESH.centroids[:11]):
            expected = operator(a, part)(part.tags if at is None else at)
            result = module(a, part, at).detach().numpy()
            assert result.shape == expected.shape
            assert relative_error(result, expected) < 1e-12


def test_gradient_in_the_samples():
    module = bridge.NeuralOperator(2, width=2, layers=2, hidden=(4,), radius=0.5).double()
    part = femop.partition(MESH)
    samples = torch.tensor(wave(part.tags), requires_grad=True)
    at = MESH.points[:5]
    assert torch.autograd.gradcheck(lambda a: module(a, part, at), samples, fast_mode=True)


def test_learns_an_integral_from_two_meshes():
    parts = [femop.partition(m, "vertex") for m in (MESH, MESH.graded([0, 0], 2))]
    signs = np.array([-1.0, 1.0])[:, None, None]
    inputs = [signs * wave(part.tags)[:, None] for part in parts]
    targets = [
        torch.tensor(femop.integrate(femop.kernels.gaussian(1.0), a, part))
        for a, part in zip(inputs, parts, strict=True)
    ]
    module = bridge.NeuralOperator(2, width=8, layers=1, hidden=(16,))
    optimizer, losses = torch.optim.Adam(module.parameters(), 0.03), []
    for _ in range(80):
        outputs = module(inputs, parts)
        loss = sum(((u - t) ** 2).mean() for u, t in zip(outputs, targets, strict=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.02 * losses[0]


def test_bad_input():
    module, part = bridge.NeuralOperator(2), femop.partition(MESH)
    with pytest.raises(ValueError, match="takes 1 channels"):
        module(part.tags, part)
    with pytest.raises(ValueError, match="as many inputs"):
        module([wave], [part, part])
    with pytest.raises(ValueError, match="outside"):
        module(wave(part.tags), part, [[5.0, 5.0]])
    with pytest.raises(ValueError, match="activation"):
        bridge.NeuralOperator(2, activation="swish")


def test_a_trainable_model_is_studied_audited_and_saved_as_it_is(tmp_path):
    mesh = femop.sample_mesh("square")
    model = femop.torch.NeuralOperator(2, width=2, layers=1, hidden=(8,))
    femop.save_operator(model, tmp_path / "a.safetensors")
    saved = femop.load_operator(tmp_path / "a.safetensors")
    ours, theirs = (femop.refinement_study(each, None, mesh, 2) for each in (model, saved))
    np.testing.assert_array_equal(ours.outputs, theirs.outputs)
    assert femop.audit(model, mesh, max_cells=2048).verdict == "invariant"
    torch.save(model.state_dict(), tmp_path / "a.pt")
    with pytest.raises(ValueError, match="PyTorch checkpoint"):
        femop.load_operator(tmp_path / "a.pt")


def test_costly_kernels_get_fewer_tags_by_default():
    mesh = femop.sample_mesh("square")
    shapes = [{"layers": 1}, {"radius": 0.1}, {}, {"hidden": (128, 128)}]
    models = (femop.torch.NeuralOperator(2, **shape).to_operator() for shape in shapes)
    tags = [affordable_tags(G, mesh) for G in (femop.random_operator(), *models)]
    assert tags == sorted(set(tags), reverse=True)
    assert tags[0] == np.inf
    assert 2000 < tags[3] < 8000
