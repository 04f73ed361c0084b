"""Kernel sums over bare arrays: dense, sparse, factored, grid and hierarchical."""

from .assembly import Assembly
from .checking import checked_sum
from .choice import METHODS, Request, assemble
from .interface import Geometry

__all__ = ["METHODS", "Assembly", "Geometry", "Request", "assemble", "checked_sum"]
