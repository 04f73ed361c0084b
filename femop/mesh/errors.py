"""The error that every fault of a mesh raises."""


class MeshError(ValueError):
    """A mesh, or a mesh file, that cannot be used. The message names the cause."""
