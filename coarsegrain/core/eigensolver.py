"""The class of the eigensolvers that a config can name."""

from coarsegrain.linalg.eigen.problem import Eigensolver

__all__ = ["Eigensolver"]
