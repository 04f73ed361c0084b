"""Kernel integrals over partitions."""

import lazy_loader

# IntegralOperator loads scipy.sparse.linalg, which a plain `integrate` can do without.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
