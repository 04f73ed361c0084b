"""Fields: functions of space, and their reconstruction from samples."""

from .field import Field
from .reconstruction import Reconstruction, reconstruct, transfer, transfer_matrix

__all__ = ["Field", "Reconstruction", "reconstruct", "transfer", "transfer_matrix"]
