"""Neural operators: parameters that hold no mesh, and their realization on a partition."""

from .activations import ACTIVATIONS
from .averages import cell_averages
from .calculus import Differentiable, gradients_of, with_derivatives
from .cost import affordable_tags
from .inputs import Function, Inputs, functions_in, sample_functions
from .layers import Affine, Layer
from .operator import NeuralOperator, OutputField, Reconstructor, as_operator
from .random import random_operator, size_of

__all__ = [
    "ACTIVATIONS",
    "Affine",
    "Differentiable",
    "Function",
    "Inputs",
    "Layer",
    "NeuralOperator",
    "OutputField",
    "Reconstructor",
    "affordable_tags",
    "as_operator",
    "cell_averages",
    "functions_in",
    "gradients_of",
    "random_operator",
    "sample_functions",
    "size_of",
    "with_derivatives",
]
