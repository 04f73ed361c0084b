"""The exact sum for a factored kernel, in O(N · rank)."""

import numpy as np

from ..kernels.factored import Factored
from ..runtime.arrays import Array
from ..runtime.threads import run_in_order, run_ranges, serial_blas
from .interface import Sum

_FEATURES_AT_ONCE = 1 << 17


class FactoredSum(Sum):
    name = "factored"

    def __init__(self, core: Factored, x: Array, y: Array) -> None:
        self.core, self.x, self.y = core, x, y
        groups, rank, _, source_rank, _ = core.middle.shape
        self._rank = groups * max(rank, source_rank)

    def cost(self, channels: int) -> float:
        return (len(self.x) + len(self.y)) * self._rank * (3e-9 + 0.1e-9 * channels)

    def apply(self, charges: Array) -> Array:
        core = self.core
        c_out, c_in = core.shape or (1, 1)
        batch = charges.shape[1] // c_in
        kind = complex if core.is_complex else float
        step = int(np.clip(_FEATURES_AT_ONCE // self._rank, 256, 1 << 14))
        groups, _, _, source_rank, channels = core.middle.shape
        moments = np.zeros((groups * source_rank, batch * channels), kind)

        def gather(start: int) -> Array:
            psi, q = core.source_features(self.y[start : start + step]), charges[start:][:step]
            if psi.shape[2] == 1:
                return psi[:, :, 0].T @ q
            return np.tensordot(psi, q.reshape(-1, batch, c_in), ([0, 2], [0, 2]))

        def spread(start: int, stop: int) -> None:
            phi = core.target_features(self.x[start:stop])
            block = np.tensordot(phi, coefficients, (1, 0))  # (points, c, batch, c'), one c is 1
            result[start:stop] = block.swapaxes(1, 2).reshape(stop - start, -1)

        result = np.empty((len(self.x), batch * c_out), kind)
        with serial_blas, np.errstate(all="ignore"):
            run_in_order(gather, range(0, len(self.y), step), moments.__iadd__)
            grouped = moments.reshape(groups, source_rank, batch, channels)
            mixed = np.einsum("gaobi,gbni->gano", core.middle, grouped)
            coefficients = mixed.reshape(-1, *mixed.shape[2:])
            run_ranges(spread, len(self.x), step)
        return result

    def _transpose(self) -> Sum:
        return FactoredSum(self.core.transposed(), self.y, self.x)
