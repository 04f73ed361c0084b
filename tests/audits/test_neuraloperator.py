"""The reductions of neuraloperator's own GNOBlock get the verdicts that they deserve."""

import functools

import numpy as np
import pytest

import femop
from femop.audits import audit

torch = pytest.importorskip("torch")
gno = pytest.importorskip("neuralop.layers.gno_block")
mollifiers = pytest.importorskip("neuralop.layers.gno_weighting_functions")

MESH = femop.sample_mesh("lshape")
RADIUS = 0.15


def block(**options):
    torch.manual_seed(0)
    layer = gno.GNOBlock(
        in_channels=1,
        out_channels=1,
        coord_dim=2,
        radius=RADIUS,
        pos_embedding_channels=4,
        channel_mlp_layers=[16, 16],
        use_open3d_neighbor_search=False,
        use_torch_scatter_reduce=False,
        **options,
    )

    def forward(tags, values, queries):
        batch = values[None, :, None]
        return layer(*(torch.from_numpy(each).float() for each in (tags, queries, batch)))

    return forward


def unweighted(**options):
    forward = block(**options)
    return lambda tags, weights, values, queries: forward(tags, values, queries)


def weighted(**options):
    forward = block(**options)
    return lambda tags, weights, values, queries: forward(tags, weights * values, queries)


def volume_normalised():
    integral = weighted()

    def model(tags, weights, values, queries):
        within = torch.cdist(torch.from_numpy(queries), torch.from_numpy(tags)) <= RADIUS
        volumes = within.double() @ torch.from_numpy(weights)
        return integral(tags, weights, values, queries) / volumes[:, None]

    return model


def mollified():
    return weighted(weighting_fn=mollifiers.dispatch_weighting_fn("half_cos", RADIUS**2, 1.0))


@pytest.mark.parametrize(
    ("build", "verdict"),
    [
        (unweighted, "diverges"),
        (functools.partial(unweighted, reduction="mean"), "mesh-dependent"),
        (weighted, "invariant"),
        (volume_normalised, "invariant"),
        (mollified, "invariant"),
    ],
    ids=["sum", "mean", "volume weights", "volume-normalised mean", "mollifier"],
)
def test_verdicts_on_a_real_block(build, verdict):
    result = audit(build(), MESH, lambda x: np.sin(2 * x[:, 0] + x[:, 1]))
    assert result.verdict == verdict, str(result)
