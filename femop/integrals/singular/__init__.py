"""Integrates kernels that are unbounded at x = y over the cells of a mesh.

The samples define a polynomial on each cell. A rule of at least second degree integrates it over
all cells, on the fast sums, and a sparse matrix replaces that rule on the cells near each query.
"""

from .near import singular_parts

__all__ = ["singular_parts"]
