"""Sparse linear algebra: row blocks, graph search, factorisation and eigensolvers."""
