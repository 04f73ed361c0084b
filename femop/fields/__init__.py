"""Fields: functions of space, and their reconstruction from samples."""

from .field import Field

__all__ = ["Field"]
