"""Kernel sums over bare arrays: dense, sparse, factored, grid and hierarchical."""

from . import mlp  # noqa: F401  (registers its planner)
from .assembly import Assembly
from .checking import checked_sum
from .choice import METHODS, Request, assemble
from .interface import Geometry
from .mlp_fused import Fused, Inputs
from .pairs import Pairs

__all__ = [
    "METHODS",
    "Assembly",
    "Fused",
    "Geometry",
    "Inputs",
    "Pairs",
    "Request",
    "assemble",
    "checked_sum",
]
