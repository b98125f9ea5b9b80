"""The built-in eigensolvers."""

from coarsegrain.core.registry import hookimpl
from coarsegrain.linalg.eigen.problem import Eigensolver
from coarsegrain.linalg.eigen.solvers import Auto, Dense, Krylov, Lobpcg, ShiftInvert


@hookimpl
def coarsegrain_eigensolvers() -> list[type[Eigensolver]]:
    return [Auto, Dense, ShiftInvert, Lobpcg, Krylov]
