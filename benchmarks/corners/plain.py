"""The baselines: what a careful user would write with NumPy and SciPy."""

import math

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

_PAIRS = 2e7  # a quadratic baseline stops here, and its time is scaled up


def simplices(blocks):
    """Return all cells as simplices, with quadrilaterals split in two."""
    halves = [0, 1, 2, 0, 2, 3]
    return np.vstack([c[:, halves].reshape(-1, 3) if t == "quad" else c for t, c in blocks])


def volumes(points, cells):
    edges = points[cells[:, 1:]] - points[cells[:, :1]]
    dim = edges.shape[1]
    if dim == points.shape[1]:
        return np.abs(np.linalg.det(edges)) / math.factorial(dim)
    return np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) / 2


def alike(rows):
    """Return which rows are the first, and which the last, with their set of nodes."""
    rows = np.sort(rows, axis=1)
    order = np.lexsort(rows.T)
    changes = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    first, last = np.empty((2, len(rows)), bool)
    first[order], last[order] = np.append(True, changes), np.append(changes, True)
    return first, last


def measure(points, blocks):
    """Return the measure of the distinct cells."""
    return volumes(points, simplices([(t, c[alike(c)[0]]) for t, c in blocks])).sum()


def renumbered(points, cells):
    used, inverse = np.unique(cells, return_inverse=True)
    return points[used], inverse.reshape(cells.shape)


def locate(points, cells, queries):
    """Return each query's simplex, among those of the nearest centroids, and its shares."""
    corners = points[cells]
    edges = corners[:, 1:] - corners[:, :1]
    duals = np.linalg.solve(edges @ edges.mT, edges)
    _, near = cKDTree(corners.mean(axis=1)).query(queries, 8, workers=-1)
    found, shares = near[:, 0].copy(), np.zeros((len(queries), cells.shape[1]))
    left = np.arange(len(queries))
    for candidates in near.T:
        tried = candidates[left]
        local = np.einsum("nij,nj->ni", duals[tried], queries[left] - corners[tried, 0])
        found[left], shares[left] = tried, np.column_stack([1 - local.sum(axis=1), local])
        left = left[shares[left].min(axis=1) < -1e-12]
    return found, shares


def interpolation(mesh, queries):
    """Return the sparse matrix of P1 interpolation."""
    cells = simplices(mesh.cells)
    found, shares = locate(mesh.points, cells, queries)
    starts = np.arange(len(queries) + 1) * cells.shape[1]
    shape = len(queries), len(mesh.points)
    return sparse.csr_array((shares.ravel(), cells[found].ravel(), starts), shape)


def node_means(mesh, samples):
    cells = simplices(mesh.cells)
    weights = np.repeat(volumes(mesh.points, cells), cells.shape[1])
    totals = np.bincount(cells.ravel(), weights * np.repeat(samples, cells.shape[1]))
    return totals / np.bincount(cells.ravel(), weights)


def first_rows(targets, sources):
    """Return the targets that a quadratic baseline takes, and their share of all."""
    rows = targets[: max(int(_PAIRS / len(sources)), 1)]
    return rows, len(rows) / len(targets)


def radial_sum(profile, targets, sources, charges):
    """Return Σ profile(|x - y|) · charges, in chunks that stay in the cache."""
    step = max(50_000 // len(sources), 1 if charges.ndim == 1 else 16)
    chunks = (targets[start : start + step] for start in range(0, len(targets), step))
    with np.errstate(divide="ignore"):
        return np.concatenate([profile(cdist(chunk, sources)) @ charges for chunk in chunks])


def radial_matrix(profile, radius, points):
    """Return the sparse matrix of profile(|x - y|) within the radius."""
    i, j = cKDTree(points).query_pairs(radius, output_type="ndarray").T
    values = profile(np.sqrt(sum((axis[i] - axis[j]) ** 2 for axis in points.T.copy())))
    upper = sparse.csr_array((values, (i, j)), (len(points),) * 2)
    return upper + upper.T + profile(0.0) * sparse.eye_array(len(points))
