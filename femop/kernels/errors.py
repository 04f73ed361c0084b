"""The error that a faulty kernel raises."""


class KernelError(ValueError):
    """A kernel cannot be traced, has the wrong shape, or is not finite where it is needed."""
