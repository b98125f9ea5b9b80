"""Merging that follows a few eigenvectors."""
