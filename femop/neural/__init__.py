"""Neural operators: parameters that hold no mesh, and their realization on a partition."""

from .activations import ACTIVATIONS
from .inputs import Function, Inputs, functions_in, sample_functions
from .layers import Affine, Layer
from .operator import NeuralOperator, OutputField, Reconstructor, as_operator
from .random import random_operator, size_of

__all__ = [
    "ACTIVATIONS",
    "Affine",
    "Function",
    "Inputs",
    "Layer",
    "NeuralOperator",
    "OutputField",
    "Reconstructor",
    "as_operator",
    "functions_in",
    "random_operator",
    "sample_functions",
    "size_of",
]
