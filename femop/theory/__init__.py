"""The approximation theory of neural operators, as constructions and measurements."""

from .accounting import Entry, Inequality, Ledger, Term, ledger
from .construction import ConstructionErrors, construction_errors, encode_map_decode
from .finite_map import fit_finite_map
from .modes import Modes, karhunen_loeve_modes, laplace_modes

__all__ = [
    "ConstructionErrors",
    "Entry",
    "Inequality",
    "Ledger",
    "Modes",
    "Term",
    "construction_errors",
    "encode_map_decode",
    "fit_finite_map",
    "karhunen_loeve_modes",
    "laplace_modes",
    "ledger",
]
