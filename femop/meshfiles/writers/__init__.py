"""One writer for each output format.

meshio's own print warnings, leave names unescaped and lack several cell types.
"""
