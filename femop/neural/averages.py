"""Cell averages: the encoder for inputs that have no point values."""

import numpy as np

from ..mesh import Mesh
from ..partitions import partition
from ..runtime.arrays import Array
from .inputs import Inputs, functions_in, stacked


def cell_averages(a: Inputs, mesh: Mesh, degree: int = 6) -> Array:
    """Return the mean of `a` over each cell, to stand in for its samples on `partition(mesh)`.

    Unlike point samples, means are defined for any integrable input, and never exceed it in the
    L¹ norm. They are computed by the Gauss rule of this `degree`. The result is (cells,),
    (cells, c) or (batch, cells, c), as the values are; a list of functions is a batch.
    """
    if not (functions := functions_in(a)):
        raise TypeError("a must be a function of points, or a list of them")
    rule = partition(mesh, degree=degree)
    starts = np.searchsorted(np.asarray(rule.cells), np.arange(len(mesh.volumes)))
    measures, means = np.add.reduceat(rule.weights, starts), []
    for function in functions:
        given = function(rule.tags)
        values = stacked([given], len(rule.tags), "the input")
        mean = np.add.reduceat(rule.weights[:, None] * values, starts, axis=1) / measures[:, None]
        means.append(mean.astype(values.dtype) if values.dtype.char in "fF" else mean)
    batch = stacked(means, len(starts), "the input")
    if not callable(a) or np.ndim(given) == 3:
        return batch
    return batch[0] if np.ndim(given) == 2 else batch[0, :, 0]
