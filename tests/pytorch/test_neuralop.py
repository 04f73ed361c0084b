"""Imported blocks against the real neuraloperator."""

import numpy as np
import pytest
from reference import relative_error

import femop
from femop.neural.storage import load_operator, save_operator

torch = pytest.importorskip("torch")
pytest.importorskip("neuralop")

from neuralop.layers.gno_block import GNOBlock  # noqa: E402
from neuralop.layers.gno_weighting_functions import dispatch_weighting_fn  # noqa: E402
from neuralop.models import GINO  # noqa: E402

from femop.torch import from_neuralop  # noqa: E402

RADIUS = 0.3
TRANSFORMS = ["linear", "linear_kernelonly", "nonlinear", "nonlinear_kernelonly"]
MESH = femop.sample_mesh("lshape")


def gno(c_in=3, c_out=3, dim=2, **options):
    torch.manual_seed(0)
    return GNOBlock(
        c_in,
        c_out,
        dim,
        RADIUS,
        channel_mlp_layers=[16, 12],
        use_open3d_neighbor_search=False,
        use_torch_scatter_reduce=False,
        **options,
    )


def assert_reproduced(block, channels=3, layer=None):
    """On a lattice, which keeps distances away from the radius, and with one empty ball."""
    random = np.random.default_rng(0)
    y, x = (random.integers(0, 37, (n, block.coord_dim)).astype(np.float32) / 37 for n in (90, 30))
    x[0] = 3
    values = random.normal(size=(2, 90, channels or 1)).astype(np.float32)
    with torch.no_grad():
        expected = block(
            torch.tensor(y), torch.tensor(x), torch.tensor(values) if channels else None
        )
    operator = layer or femop.NeuralOperator([from_neuralop(block, with_values=bool(channels))])
    result = operator(values, femop.Partition(y, np.ones(90)))(x)
    assert result.dtype == np.float32
    assert relative_error(result, np.broadcast_to(expected.numpy(), result.shape)) < 5e-6


@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize("embedding", ["transformer", "nerf", None])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_every_kind_of_block(transform, embedding, reduction):
    assert_reproduced(
        gno(transform_type=transform, pos_embedding_type=embedding, reduction=reduction)
    )


@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize("name", ["bump", "half_cos", "quadr", "quartic", "octic"])
def test_mollifiers(name, reduction, tmp_path):
    block = gno(weighting_fn=dispatch_weighting_fn(name, RADIUS**2, 2.5), reduction=reduction)
    save_operator(from_neuralop(block), tmp_path / "block.safetensors")
    assert_reproduced(block, layer=load_operator(tmp_path / "block.safetensors"))


def test_other_weighting_functions():
    assert_reproduced(gno(weighting_fn=lambda squares: torch.exp(-9 * squares)))
    assert_reproduced(gno(weighting_fn=dispatch_weighting_fn("half_cos", RADIUS, 1.0)))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_one_input_channel(transform):
    assert_reproduced(gno(1, 4, 3, transform_type=transform), channels=1)


def test_other_signatures():
    assert_reproduced(gno(), channels=None)
    assert_reproduced(gno(2, 5, transform_type="nonlinear_kernelonly"), channels=2)
    assert_reproduced(gno(channel_mlp_non_linearity=torch.tanh))


def test_the_blocks_of_a_gino():
    torch.manual_seed(0)
    model = GINO(
        3,
        1,
        gno_coord_dim=2,
        in_gno_radius=RADIUS,
        out_gno_radius=RADIUS,
        gno_weighting_function="half_cos",
        fno_n_modes=(2, 2),
        fno_hidden_channels=4,
        gno_use_open3d=False,
        gno_use_torch_scatter=False,
    )
    assert_reproduced(model.gno_in)
    assert_reproduced(model.gno_out, channels=4)


def on_mesh(layer, mesh):
    field = femop.NeuralOperator([layer])(
        lambda p: np.cos(p[:, 0] + p[:, 1]), femop.partition(mesh)
    )
    return field([[-0.1, 0.15], [-0.5, -0.2], [0.0, 0.0]])


def test_a_sum_needs_a_density_on_a_mesh():
    block = gno(1, 1, weighting_fn=dispatch_weighting_fn("half_cos", RADIUS**2, 1.0))
    with pytest.raises(ValueError, match="density="):
        on_mesh(from_neuralop(block), MESH)
    # The training data: a grid of 40² points per unit area.
    grid = torch.cartesian_prod(*[torch.arange(-39.5, 40) / 40] * 2)
    grid = grid[MESH.locate(grid.numpy()) >= 0]
    queries = torch.tensor([[-0.1, 0.15], [-0.5, -0.2], [0.0, 0.0]])
    expected = block(grid, queries, torch.cos(grid.sum(1))[None, :, None])[0].detach().numpy()
    assert relative_error(on_mesh(from_neuralop(block, 1600), MESH.refined(3)), expected) < 2e-3


def test_a_mean_forgets_the_mesh():
    layer = from_neuralop(gno(1, 1, reduction="mean", pos_embedding_type=None))
    uniform, graded = (on_mesh(layer, m.refined(3)) for m in (MESH, MESH.graded([0, 0], 3)))
    assert relative_error(graded, uniform) < 2e-3


def test_what_cannot_be_imported():
    with pytest.raises(TypeError, match="GNOBlock"):
        from_neuralop(torch.nn.Linear(2, 2))
    with pytest.raises(ValueError, match="not a plain MLP"):
        from_neuralop(gno(channel_mlp_non_linearity=torch.nn.functional.elu))
    with pytest.raises(ValueError, match="density"):
        from_neuralop(gno(), density=0)
    with pytest.raises(ValueError, match="with_values"):
        from_neuralop(gno(transform_type="nonlinear"), with_values=False)
