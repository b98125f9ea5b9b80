"""Shrink a large sparse graph, Markov chain or matrix to a small one that behaves the same."""
