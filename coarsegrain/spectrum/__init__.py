"""The eigen step, and the sparse solves and components that it shares with other stages."""

from coarsegrain.core.registry import hookimpl
from coarsegrain.spectrum.connectivity import components
from coarsegrain.spectrum.modes import find_modes
from coarsegrain.spectrum.problem import Eigenproblem, Eigensolver
from coarsegrain.spectrum.solvers import Auto, Dense, Krylov, Lobpcg, ShiftInvert

__all__ = ["Auto", "Eigenproblem", "Eigensolver", "components", "find_modes"]


@hookimpl
def coarsegrain_eigensolvers() -> list[type[Eigensolver]]:
    return [Auto, Dense, ShiftInvert, Lobpcg, Krylov]
