"""Fields made from samples, and the transfer of samples from one set of tags to another."""

import numbers
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..mesh import Mesh, require_mesh
from ..mesh.location import as_queries
from ..partitions import Partition, partition
from ..runtime.arrays import Array, as_numbers
from ..runtime.memory import require_memory
from .field import Field
from .nodal import Linear, Mean, Nodal
from .scheme import Scheme
from .shepard import Shepard

Outside = str | complex

# A partition is immutable, so its schemes serve all the samples that come on it.
_schemes: weakref.WeakKeyDictionary[Partition, dict[str, Scheme]] = weakref.WeakKeyDictionary()


class Reconstruction(Field):
    """The continuous field that `reconstruct` makes from samples."""

    def __init__(
        self, samples: ArrayLike, part: Partition | Mesh, method: str | None, outside: Outside
    ) -> None:
        count, self._dim = _tags(part).shape
        samples = as_numbers(samples, "samples")
        point_axis = 1 if samples.ndim == 3 else 0
        if not 1 <= samples.ndim <= 3 or samples.shape[point_axis] != count:
            raise ValueError(
                f"samples must have shape ({count},), ({count}, c) or (batch, {count}, c), one "
                f"row for each {'node' if isinstance(part, Mesh) else 'tag'}, not {samples.shape}"
            )
        _check_outside(outside, samples.dtype.kind == "c")
        self._outside = outside
        self._scheme = _choose_scheme(part, method)
        samples = np.moveaxis(samples, point_axis, 0)
        self._row_shape = samples.shape[1:]
        self._wide = np.dtype(np.complex128 if samples.dtype.kind == "c" else np.float64)
        self._dtype = samples.dtype if samples.dtype.char in "fF" else self._wide
        # Real columns serve every type and shape of samples with one compiled loop.
        columns = np.array(samples, self._wide, order="C").reshape(count, -1).view(np.float64)
        to_coefficients = self._scheme.to_coefficients
        self._coefficients = columns if to_coefficients is None else to_coefficients @ columns

    @property
    def method(self) -> str:
        """The method's name: "nodal", "mean", "linear" or "shepard"."""
        return self._scheme.method

    @property
    def order(self) -> int:
        """The power of h at which the largest error falls, at the least, on smooth functions."""
        return self._scheme.order

    @property
    def gradient_converges(self) -> bool:
        """Whether the gradient's error falls too, on meshes whose cells keep their shape."""
        return self._scheme.gradient_converges

    def __call__(self, points: ArrayLike) -> Array:
        """Return the values at (m, d) points, shaped like the samples with m in place of n."""
        return self._evaluate(points, gradient=False)[..., 0]

    def gradient(self, points: ArrayLike) -> Array:
        """Return the derivatives at (m, d) points: the values' shape, then an axis of length d."""
        return self._evaluate(points, gradient=True)

    def __repr__(self) -> str:
        return f"Reconstruction(method={self.method!r}, order={self.order})"

    def _evaluate(self, points: ArrayLike, gradient: bool) -> Array:
        queries = as_queries(points, self._dim)
        shape = len(queries), self._dim if gradient else 1
        size = 16.0 * shape[0] * shape[1] * self._coefficients.shape[1]
        require_memory(size, f"a field at {shape[0]:,} points", "evaluate fewer at a time")
        nearest = self._outside == "nearest"
        values, missing = self._scheme.evaluate(self._coefficients, queries, nearest, gradient)
        values = values.view(self._wide).reshape(*shape, *self._row_shape)
        if isinstance(self._outside, str):
            _refuse_outside(queries, missing, self._scheme)
        else:
            values[missing] = self._outside
        axes = {0: (0, 1), 1: (0, 2, 1), 2: (2, 0, 3, 1)}[len(self._row_shape)]
        return np.ascontiguousarray(values.transpose(axes), self._dtype)


def reconstruct(
    samples: ArrayLike,
    part: Partition | Mesh,
    method: str | None = None,
    outside: Outside = "raise",
) -> Reconstruction:
    """Return a continuous field from samples at the tags of `part`, or at the nodes of a mesh.

    `samples` has shape (n,), (n, c) or (batch, n, c). `method` is one of

    - "nodal": interpolation, order 2; the default for vertex tags.
    - "mean": nodal values from weighted means, order 1; the default for tags in cells.
    - "linear": nodal values from linear fits to tags in cells, order 2; it can overshoot.
    - "shepard": order 1, for any tags; the default on bare points.

    `outside` says what a point outside gets: "raise" an error, "nearest" the value at the nearest
    point of the mesh (on bare points, at the nearest tag), or a number such as NaN.
    """
    return Reconstruction(samples, part, method, outside)


def transfer(
    samples: ArrayLike,
    source: Partition | Mesh,
    target: Partition | Mesh | ArrayLike,
    method: str | None = None,
    outside: Outside = "raise",
) -> Array:
    """Return the reconstruction of `samples` at a partition's tags, a mesh's nodes, or points."""
    return reconstruct(samples, source, method, outside)(_targets(target))


def transfer_matrix(
    source: Partition | Mesh,
    target: Partition | Mesh | ArrayLike,
    method: str | None = None,
    outside: Outside = "raise",
) -> sparse.csr_array:
    """Return the sparse (m, n) matrix of `transfer`. The only fill value that it can hold is 0."""
    points = as_queries(_targets(target), _tags(source).shape[1])
    _check_outside(outside, complex_allowed=False)
    if outside not in ("raise", "nearest", 0):
        raise ValueError(f"a matrix can fill points outside only with 0, not {outside!r}")
    scheme = _choose_scheme(source, method)
    matrix, missing = scheme.matrix(points, outside == "nearest")
    if isinstance(outside, str):
        _refuse_outside(points, missing, scheme)
    return matrix


def _tags(part: Partition | Mesh) -> Array:
    if not isinstance(part, Partition):
        require_mesh(part, "samples belong to a Partition or a Mesh, so this")
    return part.points if isinstance(part, Mesh) else part.tags


def _targets(target: Any) -> ArrayLike:
    return _tags(target) if isinstance(target, Partition | Mesh) else target


def _choose_scheme(part: Partition | Mesh, method: str | None) -> Scheme:
    if isinstance(part, Mesh):
        if method in (None, "nodal"):
            return Nodal(part)
        part = partition(part, "vertex")
    mesh = part.mesh
    if mesh is None:
        kind, offered = "bare points", ["shepard"]
    elif part.cells is None:
        kind, offered = "vertex tags", ["nodal", "linear", "shepard"]
    else:
        kind, offered = "tags in cells", ["mean", "linear", "shepard"]
    if method is not None and method not in offered:
        choices = ", ".join(map(repr, offered))
        raise ValueError(f"method for {kind} must be one of {choices}, not {method!r}")
    method, known = method or offered[0], _schemes.setdefault(part, {})
    if method not in known:
        if mesh is None or method == "shepard":
            known[method] = Shepard(part)
        elif part.cells is None:
            known[method] = Nodal(mesh)
        else:
            known[method] = (Linear if method == "linear" else Mean)(mesh, part)
    return known[method]


def _check_outside(outside: Any, complex_allowed: bool) -> None:
    if isinstance(outside, str) and outside in ("raise", "nearest"):
        return
    fill = numbers.Complex if complex_allowed else numbers.Real
    if not isinstance(outside, fill) or isinstance(outside, bool):
        number = "a number" if complex_allowed else "a real number"
        raise ValueError(f'outside must be "raise", "nearest" or {number}, not {outside!r}')


def _refuse_outside(points: Array, missing: Array, scheme: Scheme) -> None:
    if missing.any():
        first = int(missing.argmax())
        raise ValueError(
            f"{np.count_nonzero(missing)} of {len(points)} points are outside {scheme.domain}, "
            f"the first at index {first}: {points[first].tolist()}. To accept such points, "
            'reconstruct with outside="nearest" or a fill value'
        )
