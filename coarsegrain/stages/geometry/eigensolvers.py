"""The built-in eigensolvers."""

from typing import Literal

from pydantic import PositiveInt

from coarsegrain.core.eigensolver import Eigensolver
from coarsegrain.core.registry import hookimpl
from coarsegrain.linalg.eigen import reversible, solvers
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes


class Auto(Eigensolver):
    """Chooses from the size, the symmetry and the fill of each connected piece."""

    name = "auto"
    deflates = True
    blockwise = True

    def solve(self, problem: Eigenproblem) -> Modes:
        return self(problem)[1]

    def __call__(self, problem: Eigenproblem) -> tuple[str, Modes]:
        return reversible.solve(problem)


class Dense(Eigensolver):
    """LAPACK on the whole matrix. For a few hundred nodes, or for a large share of the modes."""

    name = "dense"
    deflates = True

    def solve(self, problem: Eigenproblem) -> Modes:
        return solvers.dense(problem)


class ShiftInvert(Eigensolver):
    """Block Krylov iteration on a sparse factorisation. For roads, planar meshes, stiff chains and `near`."""

    name = "shift-invert"
    deflates = True

    def solve(self, problem: Eigenproblem) -> Modes:
        return solvers.shift_invert(problem)


class Lobpcg(Eigensolver):
    """A preconditioned block iteration. For symmetric matrices that fill in: social graphs, 3-D meshes."""

    name = "lobpcg"
    deflates = True
    blockwise = True

    preconditioner: Literal["polynomial", "multigrid"] = "polynomial"
    """`multigrid` suits the Laplacian of a mesh. It needs the whole matrix, so not a cluster."""
    steps: PositiveInt = 1000
    """Give up after this many."""

    def runs_on_blocks(self) -> bool:
        return self.preconditioner == "polynomial"

    def solve(self, problem: Eigenproblem) -> Modes:
        return solvers.lobpcg(problem, self.preconditioner == "multigrid", self.steps)


class Krylov(Eigensolver):
    """Block Krylov iteration on the matrix itself. For directed graphs and chains that mix fast."""

    name = "krylov"
    deflates = True
    blockwise = True

    def solve(self, problem: Eigenproblem) -> Modes:
        return solvers.krylov(problem)


@hookimpl
def coarsegrain_eigensolvers() -> list[type[Eigensolver]]:
    return [Auto, Dense, ShiftInvert, Lobpcg, Krylov]
