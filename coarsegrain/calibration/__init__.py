"""Weights for the links between groups, fitted so that the small network responds as the full one does."""
