"""The built-in eigensolvers."""

from typing import Literal

from pydantic import PositiveInt

from coarsegrain._util.errors import ConvergenceError, InputError
from coarsegrain.core.eigensolver import Eigensolver
from coarsegrain.linalg.eigen.choice import automatic
from coarsegrain.linalg.eigen.dense import dense
from coarsegrain.linalg.eigen.krylov import krylov
from coarsegrain.linalg.eigen.lobpcg import lobpcg, suits_lobpcg
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes, Solution
from coarsegrain.linalg.eigen.shift_invert import shift_invert


class Estimating(Eigensolver):
    """A solver that estimates its errors."""

    deflates = True

    def solve(self, problem: Eigenproblem) -> Modes:
        found = self(problem)
        return found.rates, found.vectors

    def _converged(self, problem: Eigenproblem, found: Solution, limit: str = "") -> Solution:
        if problem.unconverged(found):
            raise ConvergenceError(f"solver `{self.name}` had not converged{limit}; use `auto`")
        return found


class Auto(Estimating):
    """Chooses from the size, the symmetry and the fill of each connected piece."""

    name = "auto"
    blockwise = True

    def __call__(self, problem: Eigenproblem) -> Solution:
        return automatic(problem)


class Dense(Estimating):
    """LAPACK on the whole matrix. For a few hundred nodes, or for a large share of the modes."""

    name = "dense"

    def __call__(self, problem: Eigenproblem) -> Solution:
        return dense(problem)


class ShiftInvert(Estimating):
    """Block Krylov iteration on a sparse factorisation. For roads, planar meshes, stiff chains and `near`."""

    name = "shift-invert"

    def __call__(self, problem: Eigenproblem) -> Solution:
        return self._converged(problem, shift_invert(problem))


class Lobpcg(Estimating):
    """A preconditioned block iteration. For symmetric matrices that fill in: social graphs, 3-D meshes."""

    name = "lobpcg"
    blockwise = True

    preconditioner: Literal["polynomial", "multigrid"] = "polynomial"
    """`multigrid` suits the Laplacian of a mesh. It needs the whole matrix, so not a cluster."""
    steps: PositiveInt = 1000
    """Give up after this many."""

    def runs_on_blocks(self) -> bool:
        return self.preconditioner == "polynomial"

    def __call__(self, problem: Eigenproblem) -> Solution:
        if not suits_lobpcg(problem):
            raise InputError(
                "solver `lobpcg` finds the modes at either end of a real symmetric matrix; use `auto`"
            )
        if problem.size < 4 * problem.most + 50:
            return dense(problem)
        found = lobpcg(problem, self.preconditioner == "multigrid", self.steps)
        return self._converged(problem, found, f" after {self.steps:,} steps")


class Krylov(Estimating):
    """Block Krylov iteration on the matrix itself. For directed graphs and chains that mix fast."""

    name = "krylov"
    blockwise = True

    def __call__(self, problem: Eigenproblem) -> Solution:
        return self._converged(problem, krylov(problem))
