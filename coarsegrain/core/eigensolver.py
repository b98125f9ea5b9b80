"""The class of the eigensolvers that a config can name."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from coarsegrain._util.errors import PluginError
from coarsegrain.core.component import Component
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes, Solution


class Eigensolver(Component):
    """Finds eigenpairs of one connected piece. Splitting, ordering, scaling and checking are done for it."""

    stage = "solver"
    deflates: ClassVar[bool] = False
    """It leaves out a conserving pencil's zero mode, and adds the modes that tie with its last.

    Otherwise it is asked for enough more to cover both.
    """

    def solve(self, problem: Eigenproblem) -> Modes:
        """At least `problem.count` rates (k,) and their vectors (n, k), in any order and at any scale."""
        raise NotImplementedError

    def __call__(self, problem: Eigenproblem) -> Solution:
        """The answer of `solve` without the zero mode. Override it to give errors and conditions as well."""
        extra = int(problem.pencil.conserving and not self.deflates)
        count = problem.count if self.deflates else problem.most + extra
        rates, vectors = map(np.asarray, self.solve(replace(problem, count=count)))
        if rates.ndim != 1 or len(rates) < count or vectors.shape != (problem.size, len(rates)):
            raise PluginError(
                f"solver `{self.name}` was asked for {count} eigenpairs of {problem.size} nodes, "
                f"and returned arrays of shapes {rates.shape} and {vectors.shape}"
            )
        if extra and abs(rates[zero := np.abs(rates).argmin()]) <= 1e-8 * problem.radius:
            rates, vectors = np.delete(rates, zero), np.delete(vectors, zero, axis=1)
        return Solution.of(self.name, (rates, vectors))
