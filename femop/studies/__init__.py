"""Refinement studies: how fast an operator's output settles as its mesh is refined."""

from .probes import smooth_inputs
from .refinement import refinement_study
from .result import Study

__all__ = ["Study", "refinement_study", "smooth_inputs"]
