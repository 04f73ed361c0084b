"""Two-point terms for finite-element codes, integral equations and random fields."""

from .diffusion import nonlocal_diffusion
from .errors import ConvergenceError
from .forms import GalerkinOperator, galerkin
from .fredholm import solve_fredholm
from .random_fields import KarhunenLoeve, karhunen_loeve

__all__ = [
    "ConvergenceError",
    "GalerkinOperator",
    "KarhunenLoeve",
    "galerkin",
    "karhunen_loeve",
    "nonlocal_diffusion",
    "solve_fredholm",
]
