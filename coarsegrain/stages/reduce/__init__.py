"""Projector -> Reduction: the reduced matrix."""
