"""The exact sum for an MLP kernel, over all pairs or over those within its radius."""

import numpy as np

from ..kernels.errors import KernelError
from ..kernels.mlp_network import Network
from ..runtime.arrays import Array
from ..runtime.memory import require_memory
from ..runtime.threads import run_ranges, serial_blas
from .choice import Request, plan
from .interface import Geometry, Sum
from .mlp_fused import Fused, Inputs
from .pairs import Pairs

_POINTS_AT_ONCE = 1024
_NOT_LINEAR = (
    'this MLP kernel is not linear in the values, since it reads v(y) or has the form "value"'
)


@plan.register
def _plan_network(network: Network, geometry: Geometry, request: Request) -> Sum:
    if request.products > 1 and not network.linear:
        raise KernelError(f"{_NOT_LINEAR}, so it is no linear operator: use integrate")
    if network.unit_weights_only and (geometry.weights != 1).any():
        raise KernelError(
            "this kernel was trained on plain sums, which grow with the number of points, so it "
            "takes only unit weights: import it with density=, the training data's points per "
            "unit volume"
        )
    return NetworkSum(network, geometry, request)


class NetworkSum(Sum):
    weighted = False

    def __init__(self, network: Network, geometry: Geometry, request: Request) -> None:
        self.network, self.geometry, self.request = network, geometry, request
        self.linear = network.linear
        self.c_in = network.shape[1] if network.shape else 1
        _check_given(network, geometry)
        self._require_memory(1)
        columns = {"diagonal": None, "matrix": self.c_in}.get(network.form, 1)
        pairs = Pairs(geometry, network.ball)
        self.name = "sparse" if pairs.searched else "dense"
        self.fused = Fused(pairs, network.later, network.activation, columns, request.precision)
        self.terms = self._position_terms()

    def cost(self, channels: int) -> float:
        per_pair, per_target = self.fused.seconds(max(channels // self.c_in, 1))
        return per_pair * self.fused.pairs.count + per_target * len(self.geometry.targets)

    def apply(self, charges: Array) -> Array:
        network = self.network
        values = charges.reshape(len(charges), -1, self.c_in)
        at_targets, at_sources = self._with_fields(values)
        if network.form == "value":
            values = np.ones_like(values[:, :, :1])
        sums = self.fused.forward(Inputs(at_targets, at_sources, values))
        return self.checked(sums)

    def checked(self, sums: Array) -> Array:
        if not np.isfinite(sums).all():
            raise KernelError(f"the MLP kernel's sums are not finite: they overflow {sums.dtype}")
        return sums.reshape(len(sums), -1)

    def _transpose(self) -> Sum:
        if not self.network.linear:
            raise KernelError(f"{_NOT_LINEAR}, so it has no transpose")
        if self.geometry.given:
            raise KernelError("an MLP kernel that reads the input a has no transpose")
        return _Transposed(self)

    def _require_memory(self, batch: int) -> None:
        points = len(self.geometry.targets) + len(self.geometry.sources)
        size = np.dtype(self.request.precision).itemsize * len(self.network.bias)
        require_memory(
            float(batch * points * size),
            f"the first layer of an MLP kernel at {points:,} points",
            "pass fewer inputs or points at a time",
        )

    @serial_blas
    def _position_terms(self) -> list[Array]:
        sides = {"x": self.geometry.targets, "y": self.geometry.sources}
        origins = {side: points.mean(axis=0) for side, points in sides.items()}

        def term(side: str) -> Array:
            points, kind = sides[side], self.request.precision
            out = np.empty((1, len(points), len(self.network.bias)), kind)

            @np.errstate(all="ignore")
            def fill(a: int, b: int) -> None:
                out[0, a:b] = self.network.position_term(side, points[a:b], origins, kind)

            run_ranges(fill, len(points), _POINTS_AT_ONCE)
            return out

        return [term(side) for side in sides]

    def _with_fields(self, values: Array) -> list[Array]:
        """Add the shares of a(x), a(y) and v(y) to the first layer's two terms."""
        terms, batch, given = list(self.terms), values.shape[1], self.geometry.given
        fields = [("v(y)", 1, values.swapaxes(0, 1))]
        fields += [("a(x)", 0, given[0]), ("a(y)", 1, given[1])] if given else []
        for name, side, field in fields:
            if name not in self.network.first:
                continue
            if len(field) not in (1, batch):
                raise ValueError(
                    f"given holds a batch of {len(field)}, and the values one of {batch} "
                    "(in which complex values count twice)"
                )
            self._require_memory(len(field))
            weight = self.network.first[name].astype(self.fused.kind)
            terms[side] = terms[side] + field.astype(self.fused.kind) @ weight.T
        return terms


def _check_given(network: Network, geometry: Geometry) -> None:
    for name, field in zip(("a(x)", "a(y)"), geometry.given or (), strict=False):
        weight = network.first.get(name)
        if weight is not None and (field.shape[2] != weight.shape[1] or field.dtype.kind == "c"):
            raise KernelError(
                f"the MLP kernel reads {weight.shape[1]} real channels of {name}, but the input "
                f"has {field.shape[2]} of type {field.dtype}"
            )


class _Transposed(Sum):
    """The transpose of a linear sum, which is its gradient in the values."""

    weighted = False

    def __init__(self, straight: NetworkSum) -> None:
        self.straight, self.name = straight, straight.name

    def cost(self, channels: int) -> float:
        return self.straight.cost(channels)

    def apply(self, charges: Array) -> Array:
        fused, (at_targets, at_sources) = self.straight.fused, self.straight.terms
        given = charges.reshape(len(charges), -1, fused.c_out)
        values = np.zeros((at_sources.shape[1], given.shape[1], fused.c_in), fused.kind)
        gradients, _ = fused.backward(Inputs(at_targets, at_sources, values), given, deep=False)
        return self.straight.checked(gradients.values)

    def _transpose(self) -> Sum:
        return self.straight
