"""The PyTorch bridge: differentiable sums, trainable operators and imported models."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "femop.torch needs PyTorch: pip install torch", name=error.name
    ) from error

from .importing import from_neuralop
from .networks import Sinusoidal, mlp, to_kernel
from .operator import NeuralOperator
from .riemann import integrate

__all__ = ["NeuralOperator", "Sinusoidal", "from_neuralop", "integrate", "mlp", "to_kernel"]
