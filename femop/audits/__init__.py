"""Audits: whether a model's output settles to one limit, however its domain is sampled."""

from .procedure import DEFAULT_CELLS, DEFAULT_TOLERANCE, assert_invariant, audit
from .result import Audit

__all__ = ["DEFAULT_CELLS", "DEFAULT_TOLERANCE", "Audit", "assert_invariant", "audit"]
