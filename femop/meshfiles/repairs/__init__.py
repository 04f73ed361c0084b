"""Repairs in front of meshio's readers: one module for each format, and what they share.

A format's module has `read(path) -> Contents`, and raises MeshError with the cause of a fault.
"""
