"""Local coordinate systems of solver decks, which meshio ignores."""

import numpy as np


def axes_from(z: np.ndarray, toward_x: np.ndarray) -> np.ndarray:
    """Return the rows x, y, z of the right-handed frame with this z axis and this xz plane."""
    y = np.cross(z, toward_x)
    axes = np.array([np.cross(y, z), y, z])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)
