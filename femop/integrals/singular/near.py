"""Builds the far sum of a singular kernel, and the sparse matrices that correct it."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ...kernels.expansion import Expansion
from ...mesh import Mesh
from ...partitions import Partition
from ...runtime.arrays import Array
from ...runtime.curve import morton_order
from ...runtime.memory import require_memory
from ...runtime.threads import run_in_order, serial_blas
from ...sums import Geometry
from ..parts import Correction, Part
from ..strength import exponent_of, probe_points, width_of
from . import rules
from .mapping import in_space
from .patches import HIGHEST_FIT, layout_of
from .quadrature import PatchQuadrature, Settings
from .values import OffsetKernel

_PAIRS_AT_ONCE = 40_000
_ASIDE = np.array([0.8, 0.48, 0.36])


def singular_parts(
    kernel: Expansion, part: Partition, mesh: Mesh, x: Array, cut_cells: bool
) -> tuple[Part, list[Correction]]:
    """Return the far sum at `x` of a kernel whose terms share one radius, and its corrections."""
    layout = layout_of(part, mesh)
    distorted = any(patch.distorted for patch in layout.patches)
    settings = _settings(kernel, part, mesh, cut_cells, distorted)
    patches = [PatchQuadrature(mesh.points, patch, settings) for patch in layout.patches]
    order, sources, dim = morton_order(x), in_space(layout.sources), x.shape[1]
    queries, shifts = in_space(x[order]), np.zeros(len(x))
    aside = in_space(_ASIDE[:dim] / np.linalg.norm(_ASIDE[:dim]))
    step = _queries_at_once(patches, queries, sources, kernel)

    def work(start: int) -> list[Any]:
        chunk = slice(start, start + step)
        found = [patch.search(queries[chunk], sources, shifts[chunk]) for patch in patches]
        steps = np.outer(shifts[chunk], aside)
        with np.errstate(all="ignore"):
            matrices = [
                _defects(patch, *pairs, queries[chunk], steps, sources, len(part.tags))
                for patch, pairs in zip(patches, found, strict=True)
            ]
        return [sum(others, first) for first, *others in zip(*matrices, strict=True)]

    chunks: list[list[Any]] = []
    with serial_blas:
        run_in_order(work, range(0, len(x), step), chunks.append)
    corrections = [
        Correction(term, sparse.vstack(blocks, format="csr"), order)
        for term, blocks in zip(kernel.terms, zip(*chunks, strict=True), strict=True)
    ]
    # Beside a source, the far sum is the mean of those at two points that keep clear of it.
    moved, steps = order[shifts > 0], np.outer(shifts[shifts > 0], aside[:dim])
    targets = np.concatenate([x, x[moved] - steps])
    targets[moved] += steps
    rows = np.append(np.arange(len(x)), moved)
    if x is part.tags and not len(moved) and np.array_equal(layout.sources[: len(x)], x):
        targets = layout.sources  # a few more rows cost less than the loss of symmetry
    shares = 1 / np.bincount(rows)[rows]
    means = sparse.csr_array((shares, (rows, np.arange(len(rows)))), (len(x), len(targets)))
    return Part(
        kernel, Geometry(targets, layout.sources, layout.weights), means, layout.samples
    ), corrections


def _settings(
    kernel: Expansion, part: Partition, mesh: Mesh, cut_cells: bool, distorted: bool
) -> Settings:
    dim, cores = mesh.dim, [term.core for term in kernel.terms]
    radius = cores[0].radius or math.inf
    sizes = np.array([mesh.volumes.min(), mesh.volumes.max()]) ** (1 / dim)
    lengths = np.minimum(sizes, 0.99 * radius)
    exponent = max(exponent_of(kernel, part.tags, lengths[1]), 0.0)
    degree = part.degree or 0
    reach, error = rules.reach_and_error(dim, exponent, len(mesh.volumes), degree)
    width = width_of(kernel, part.tags, lengths[1], dim)
    small = radius < 2 * reach * sizes[1] or width < lengths[1]
    if small or cut_cells:  # the near cells then hold the whole integral
        error = min(error, 1e-4)
    finest = max(rules.negligible(dim, exponent, error) * width / sizes[1], 1e-15)
    points = probe_points(kernel, part.tags)
    polynomial = 1 if part.cells is None else min(degree // 2, HIGHEST_FIT)
    polynomial += 3 * distorted  # the density and the distance vary along a bent ray
    touching = rules.touching_rule(kernel, points, lengths, dim, exponent, error / 100, polynomial)
    # Rays that outrun the kernel make a facet's integrand as steep as a solid angle.
    rays = rules.ray_rules(dim, max(exponent, dim * small), error / 10, finest, touching)
    noise = 4 * float(np.spacing(np.abs(mesh.points).max()))
    kernels = [OffsetKernel(core, mesh.points.shape[1]) for core in cores]  # type: ignore[arg-type]
    beyond = radius if cut_cells and radius < math.inf else 0.0
    thinnest = max(0.01 * min(finest, error), 1e-15)
    return Settings(kernels, exponent, reach, beyond, error, rays, noise, thinnest, radius)


def _queries_at_once(
    patches: list[PatchQuadrature], queries: Array, sources: Array, kernel: Expansion
) -> int:
    """Count the near cells of some queries, to size the tasks and to check the memory."""
    sample = queries[:: len(queries) // 64 + 1].copy()
    entries = sum(math.prod(core.shape) * (1 + core.is_complex) for core, _, _ in kernel.terms)
    size = work = 0.0
    for each in patches:
        pairs = each.search(sample, sources, np.zeros(len(sample)))[0][-1] / len(sample)
        size += pairs * each.patch.tags.shape[1] * entries
        work += pairs * (1 + each.patch.sources.shape[1] / 8) * (1 + 8 * each.patch.distorted)
    require_memory(
        24 * size * len(queries),
        f"the near field of a singular kernel at {len(queries):,} points",
        "pass fewer points at a time, or use cells that are less stretched",
    )
    return int(np.clip(_PAIRS_AT_ONCE / (work * math.sqrt(entries) + 1), 1, 4096))


def _defects(
    quadrature: PatchQuadrature,
    offsets: Array,
    cells: Array,
    x: Array,
    steps: Array,
    sources: Array,
    width: int,
) -> list[Any]:
    """Return for each kernel the sparse matrix of accurate integrals less the far rule's."""
    shapes = [kernel.core.shape or (1, 1) for kernel in quadrature.settings.kernels]
    if not len(cells):
        return [sparse.csr_array((len(x) * c_out, width * c_in)) for c_out, c_in in shapes]
    rows = np.repeat(np.arange(len(x)), np.diff(offsets))
    far = quadrature.far(x + steps, rows, cells, sources)
    if len(moved := np.flatnonzero(steps[rows, 0])):
        others = quadrature.far(x - steps, rows[moved], cells[moved], sources)
        for one, other in zip(far, others, strict=True):
            one[:, moved] = (one[:, moved] + other) / 2
    tags = quadrature.patch.tags.take(cells, axis=0)
    index = np.int32 if width < 2**31 else np.int64
    places = tags.ravel().astype(index), (offsets * tags.shape[1]).astype(index)
    matrices = []
    for shape, exact, rough in zip(shapes, quadrature.accurate(x, rows, cells), far, strict=True):
        entries = (exact - rough).reshape(len(exact), -1)
        if shape == (1, 1):
            matrix = sparse.csr_array((entries[0], *places), (len(x), width))
        else:
            blocks = entries.T.reshape(-1, *shape)
            matrix = sparse.bsr_array((blocks, *places), (len(x) * shape[0], width * shape[1]))
            matrix = matrix.tocsr()
        if tags.shape[1] > 1:
            matrix.sum_duplicates()
        matrices.append(matrix)
    return matrices
