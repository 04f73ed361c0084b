"""Recovers values at a mesh's nodes from samples inside its cells, as sparse matrices."""

import numpy as np
from scipy import sparse

from ..mesh import Mesh
from ..partitions import Partition
from ..runtime.arrays import Array

_MOST_RINGS = 6
_MOST_GAIN = 4.0  # of a node's sum of |weights|, beyond which its patch is widened
_BATCH = 1 << 13


def incidence(mesh: Mesh) -> sparse.csr_array:
    """Return the boolean (cells, nodes) matrix that says which nodes each cell has."""
    blocks = [nodes for _, nodes in mesh.cells]
    widths = np.repeat([nodes.shape[1] for nodes in blocks], [len(nodes) for nodes in blocks])
    columns = np.concatenate([nodes.ravel() for nodes in blocks])
    entries = np.ones(len(columns), bool), columns, np.concatenate([[0], np.cumsum(widths)])
    matrix = sparse.csr_array(entries, (len(widths), len(mesh.points)))
    matrix.sum_duplicates()  # a collapsed cell repeats a node
    return matrix


def weighted_means(mesh: Mesh, part: Partition) -> sparse.csr_array:
    """Return the (nodes, tags) matrix of means over each node's cells."""
    patches = incidence(mesh)[part.cells].T.tocsr()
    weights = part.weights[patches.indices]
    weights /= np.repeat(np.add.reduceat(weights, patches.indptr[:-1]), np.diff(patches.indptr))
    return sparse.csr_array((weights, patches.indices, patches.indptr), patches.shape)


def linear_fits(mesh: Mesh, part: Partition) -> sparse.csr_array:
    """Return a (nodes, tags) matrix that is exact on linear functions.

    A node's patch starts as its own cells, and grows by rings until its fit is well posed.
    """
    cell_nodes = incidence(mesh)
    node_cells, node_tags = cell_nodes.T.tocsr(), cell_nodes[part.cells].T.tocsr()
    noise = 16 * np.finfo(float).eps * np.abs(mesh.points).max()
    count = len(mesh.points)
    nodes, fits = [], []
    for start in range(0, count, _BATCH):
        waiting = np.arange(start, min(start + _BATCH, count))
        reached = sparse.eye_array(len(waiting), count, k=start, dtype=bool, format="csr")
        for ring in range(1, _MOST_RINGS + 1):
            fit, exact = _fit(reached @ node_tags, part.tags, mesh.points[waiting], noise)
            settled = exact & ((abs(fit).sum(axis=1) <= _MOST_GAIN) | (ring == _MOST_RINGS))
            nodes.append(waiting[settled])
            fits.append(fit[settled])
            waiting = waiting[~settled]
            if not len(waiting):
                break
            reached = reached[~settled] @ node_cells @ cell_nodes
        else:
            raise ValueError(
                f"too few tags surround the node at {mesh.points[waiting[0]].tolist()} to fit a "
                "linear function, as in a mesh one cell thick: refine the mesh, take Gauss tags, "
                'or use method="mean"'
            )
    return sparse.vstack(fits, format="csr")[np.argsort(np.concatenate(nodes))]


def _fit(
    patches: sparse.csr_array, tags: Array, nodes: Array, noise: float
) -> tuple[sparse.csr_array, Array]:
    """Return each patch's least-squares weights for its node, and whether they are exact.

    Gram-Schmidt with pivoting runs on all patches at once. It skips directions in which the tags
    differ only by rounding, such as the normal of a flat surface.
    """
    starts, sizes = patches.indptr[:-1], np.diff(patches.indptr)
    row = np.repeat(np.arange(len(nodes)), sizes)
    offsets = tags[patches.indices] - nodes[row]
    target = -np.add.reduceat(offsets, starts) / sizes[:, None]
    spread = offsets + target[row]
    weights = 1 / sizes[row]
    reach = np.maximum.reduceat(np.abs(offsets).max(axis=1), starts)
    floor = noise + 1e-13 * reach
    for _ in range(nodes.shape[1]):
        norms = np.sqrt(np.add.reduceat(spread**2, starts))
        axis, norm = norms.argmax(axis=1), norms.max(axis=1)
        norm[norm <= floor * np.sqrt(sizes)] = np.inf
        unit = spread[np.arange(len(row)), axis[row]] / norm[row]
        unit -= (np.add.reduceat(unit, starts) / sizes)[row]  # rounding must not shift constants
        share = target[np.arange(len(nodes)), axis] / norm
        along = np.add.reduceat(unit[:, None] * spread, starts)
        weights += share[row] * unit
        target -= share[:, None] * along
        spread -= unit[:, None] * along[row]
    missed = np.abs(np.add.reduceat(weights[:, None] * offsets, starts)).max(axis=1)
    fit = sparse.csr_array((weights, patches.indices, patches.indptr), patches.shape)
    return fit, missed <= 4 * floor + 1e-11 * reach
