"""Tagged partitions: the points and positive weights of a Riemann sum."""

from .partition import RULES, Partition, partition

__all__ = ["RULES", "Partition", "partition"]
