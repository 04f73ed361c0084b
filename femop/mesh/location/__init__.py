"""Point location: which cell holds a point, where in that cell, and what is nearest if none."""

from .locator import Location, Locator, as_queries
from .tree import BoxTree

__all__ = ["BoxTree", "Location", "Locator", "as_queries"]
