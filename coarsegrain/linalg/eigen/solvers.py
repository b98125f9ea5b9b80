"""The built-in eigensolvers, and the choice among them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import scipy.linalg as la
from pydantic import PositiveInt

from coarsegrain._util.errors import ConvergenceError, InputError
from coarsegrain.linalg.bfs import survey
from coarsegrain.linalg.blocks import Sharded
from coarsegrain.linalg.chunks import each
from coarsegrain.linalg.eigen.both_ends import leading
from coarsegrain.linalg.eigen.iterative import descend
from coarsegrain.linalg.eigen.krylov import RANGE, Operator, krylov_schur
from coarsegrain.linalg.eigen.powers import outermost_by_modulus
from coarsegrain.linalg.eigen.problem import Eigenproblem, Eigensolver, Modes
from coarsegrain.linalg.eigen.shift_invert import nearest, outermost, slowest, with_trivial_part
from coarsegrain.linalg.factor.ordering import fills_in, plan_for
from coarsegrain.linalg.spmm import products

DENSE_SIZE = 260
LAST_RESORT_SIZE = 4000
MESH_LEVEL = 0.05
"""In a mesh, no breadth-first level holds more than this share of the nodes."""
CORRIDOR = 200
"""A graph with more breadth-first levels than this is long."""
FILL = 11
"""If the factor is more times larger than the matrix, multigrid is faster."""
CYCLES = 200
"""So it is on even links, if the factor takes more operations than this for each entry and mode."""
EVEN, UNEVEN = 30, 1e5
"""Ratios of the strongest link to the weakest."""


class Dense(Eigensolver):
    """LAPACK on the whole matrix. For a few hundred nodes, or for a large share of the modes."""

    name = "dense"
    deflates = True

    def solve(self, problem: Eigenproblem) -> Modes:
        array, skipped = problem.dense(), int(problem.pencil.conserving)
        rates, vectors = np.linalg.eigh(array) if problem.pencil.hermitian else la.eig(array)
        order = np.argsort(np.abs(rates), kind="stable")[skipped:]
        rates, vectors = rates[order], vectors[:, order]
        if problem.support is not None:
            vectors = problem.embedding() @ vectors
        vectors = vectors / problem.roots[:, None]
        # LAPACK's error is relative to the largest rate, so the slowest ones come from an inverse.
        blurred = np.abs(rates) < 0.03 * RANGE * problem.radius
        if problem.laplacian and blurred.any() and not isinstance(problem.pencil.matrix, Sharded):
            count = replace(problem, count=int(blurred.sum()), most=len(rates)).needed(rates, 1e-3)
            slow_rates, slow_vectors = slowest(replace(problem, count=count, most=0))
            rates, vectors = np.r_[slow_rates, rates[count:]], np.c_[slow_vectors, vectors[:, count:]]
        return rates, vectors


class ShiftInvert(Eigensolver):
    """Block Krylov iteration on a sparse factorisation. For roads, planar meshes, stiff chains and `near`."""

    name = "shift-invert"
    deflates = True

    def solve(self, problem: Eigenproblem) -> Modes:
        if not isinstance(problem.aim, str):
            return nearest(problem, problem.aim)
        if not self.reaches(problem):
            raise InputError(
                "solver `shift-invert` finds the leading modes of Laplacians, chains and real symmetric "
                "matrices, and the modes `near` a value; use `auto`"
            )
        if problem.laplacian and problem.aim != "largest":
            return leading(problem)
        return outermost(problem, 1 if problem.aim == "largest" else -1)

    @staticmethod
    def reaches(problem: Eigenproblem) -> bool:
        """Whether it knows a shift beside the wanted end of the spectrum."""
        if problem.laplacian and problem.aim != "largest":
            return True
        return problem.pencil.hermitian and problem.matrix.dtype.kind != "c" and problem.aim != "modulus"


class Krylov(Eigensolver):
    """Block Krylov iteration on the matrix itself. For directed graphs and chains that mix fast."""

    name = "krylov"
    deflates = True
    blockwise = True

    def solve(self, problem: Eigenproblem) -> Modes:
        roots, hermitian = problem.roots, problem.pencil.hermitian
        dtype = np.result_type(problem.matrix.dtype, float)
        plain = dtype.kind == "c" or problem.pencil.jumps is not None or problem.size < LAST_RESORT_SIZE
        matrix = problem.matrix if plain else problem.standard()

        def apply(block: np.ndarray) -> None:
            if plain or len(block) not in (2, 4, 8, 16):
                np.divide(problem.apply((block / roots).T).T, roots, out=block)
            else:
                images = products(matrix, np.column_stack(list(block)), slice(0, len(block)))
                each(lambda span: np.copyto(block[:, span], images(span).T), problem.size)
            if problem.support is not None:
                block *= problem.support

        operator = Operator(apply, dtype, hermitian, np.asarray, problem.scores, problem.trivial, 1e-8, False)
        if problem.aim == "modulus" and dtype.kind != "c" and not hermitian:
            rates, vectors = outermost_by_modulus(problem, operator)
        else:
            rates, vectors = krylov_schur(problem, operator, width=2, depth=20, steps=5000)
        if problem.laplacian and np.abs(rates).min() < 1e-2 * RANGE * problem.radius:
            raise ConvergenceError("the slowest rates are too small to be resolved without a factorisation")
        return with_trivial_part(problem, rates, vectors / roots[:, None])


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
        if not self.reaches(problem):
            raise InputError(
                "solver `lobpcg` finds the modes at either end of a real symmetric matrix; use `auto`"
            )
        if problem.nodes < 4 * problem.most + 50:
            return Dense().solve(problem)
        return descend(problem, self.preconditioner == "multigrid", self.steps)

    @staticmethod
    def reaches(problem: Eigenproblem) -> bool:
        pencil = problem.pencil
        at_an_end = problem.aim in ("smallest", "largest") or (problem.aim == "modulus" and problem.laplacian)
        return pencil.hermitian and pencil.matrix.dtype.kind != "c" and pencil.jumps is None and at_an_end


class Auto(Eigensolver):
    """Chooses from the size, the symmetry and the fill of each connected piece, and falls back if need be."""

    name = "auto"
    deflates = True
    blockwise = True

    def solve(self, problem: Eigenproblem) -> Modes:
        return self.attempt(problem)[1]

    def attempt(self, problem: Eigenproblem) -> tuple[str, Modes]:
        """The name of the first solver that converges, and its modes."""
        failures = []
        for solver in self.choices(problem):
            try:
                return solver.name, solver.solve(problem)
            except ConvergenceError as failure:
                failures.append(f"{solver.name}: {failure}")
        raise ConvergenceError(
            f"no eigensolver converged on {problem.size:,} nodes ({'; '.join(failures)}); "
            "ask for fewer modes, or use `geometry: rows`, which needs none"
        )

    def choices(self, problem: Eigenproblem) -> Iterator[Eigensolver]:
        """The solvers to try, best first."""
        matrix = problem.pencil.matrix
        last = [Dense()] if problem.size <= LAST_RESORT_SIZE else []
        if problem.nodes <= max(DENSE_SIZE, 6 * problem.count):
            yield Dense()
        elif isinstance(matrix, Sharded):
            yield Lobpcg() if Lobpcg.reaches(problem) else Krylov()
        elif not isinstance(problem.aim, str):
            yield from (ShiftInvert(), *last)
        elif not ShiftInvert.reaches(problem):
            yield from (Krylov(), *last)
        elif not Lobpcg.reaches(problem):
            yield from (
                (Krylov(), ShiftInvert(), *last) if fills_in(matrix) else (ShiftInvert(), *last, Krylov())
            )
        elif problem.laplacian and problem.aim != "largest":
            yield from self._for_slow_modes(problem, last)
        else:
            if problem.size > CORRIDOR * survey(matrix).widest:  # the top of its spectrum may be very crowded
                yield Lobpcg(steps=15)
                if not fills_in(matrix, symmetric=True):
                    yield ShiftInvert()
            yield from (Lobpcg(), ShiftInvert(), *last)

    def _for_slow_modes(self, problem: Eigenproblem, last: list[Dense]) -> tuple[Eigensolver, ...]:
        matrix, multigrid = problem.pencil.matrix, Lobpcg(preconditioner="multigrid", steps=150)
        plan = plan_for(matrix, affordable=True, symmetric=True)
        spread = float(matrix.data.min()) / float(matrix.data.max(where=matrix.data < 0, initial=-np.inf))
        if plan and (problem.strictness < 1 or plan.offsets[-1] < FILL * matrix.nnz):
            costly = plan.operations() > CYCLES * max(problem.count, 10) * matrix.nnz
            first = [multigrid] if costly and spread < EVEN and problem.strictness == 1 else []
            return *first, ShiftInvert(), *last, Lobpcg()
        if survey(matrix).widest < MESH_LEVEL * problem.size:
            return multigrid, ShiftInvert(), Lobpcg(), *last
        if spread > UNEVEN:
            # Strong links make tight clusters, which multigrid handles and a diagonal may not.
            return Lobpcg(steps=40), multigrid, Lobpcg(), ShiftInvert(), *last
        return Lobpcg(steps=150), multigrid, ShiftInvert(), *last
