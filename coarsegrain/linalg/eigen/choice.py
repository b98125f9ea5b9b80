"""Which of the four methods finds the modes of a piece, and why.

`first_choice` and `second_choice` are the table of docs/methods/eigen.md, row for row. The choice costs one
breadth-first search, and an elimination ordering that gives up once the factor would be too large.

- `dense` calls LAPACK. Its time is cubic in the nodes, whatever the matrix.
- `shift_invert` needs a sparse factor, and then few steps, however slow or crowded the modes are.
- `lobpcg` needs only products, but a real symmetric matrix.
- `krylov` needs only products, and takes any matrix. It is the slowest on crowded modes.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.eigen.dense import dense
from coarsegrain.linalg.eigen.discs import can_place_discs
from coarsegrain.linalg.eigen.krylov import krylov
from coarsegrain.linalg.eigen.lobpcg import lobpcg, suits_lobpcg
from coarsegrain.linalg.eigen.problem import Eigenproblem, Solution, Solver
from coarsegrain.linalg.eigen.shift_invert import shift_invert
from coarsegrain.linalg.eigen.slow_rates import with_contracted

DENSE_SIZE = 260
"""Up to this many nodes LAPACK takes no longer than the fixed costs of a sparse method, and needs no kernel
to be compiled. Its time grows with the cube of this number."""
DENSE_SHARE = 1 / 6
"""A Krylov basis holds a few vectors for each mode, so from this share of the modes it is as large as the
dense matrix, and slower to work with."""
MULTIGRID_OPERATIONS = 200
"""What LOBPCG with multigrid costs for each entry and mode, in operations of a factorisation. If this were
much larger, 3-D meshes would be factorised; if much smaller, road maps would be iterated on."""
LONG = 200
"""A graph with more breadth-first levels than this is long. Both ends of its spectrum are crowded, and an
iteration takes about as many products as there are levels, which costs more than a small factor."""
STIFF = 100
"""A chain is stiff if it leaves some states this many times faster than others. Krylov's steps grow with the
root of that ratio, and here reach hundreds. A lower limit would factorise chains that mix fast."""
MESH_LEVEL = 0.05
"""In a mesh no breadth-first level holds over this share of the nodes, while in a social graph one holds
over a quarter. Multigrid is wasted on the second kind, and a polynomial is slow on the first."""
STEPS = 400
"""An iteration that has not converged after this many steps has cost about as much as a large factor."""
STEPS_BESIDE_A_SMALL_FACTOR = 100


class Choice(NamedTuple):
    method: Solver
    reason: str


def first_choice(problem: Eigenproblem) -> Choice:
    """The method that should be fastest on this piece."""
    if problem.size <= DENSE_SIZE or problem.count >= DENSE_SHARE * problem.size:
        return Choice(dense, "the matrix is small, or many of its modes are wanted")
    if not problem.local:
        if suits_lobpcg(problem):
            return Choice(partial(lobpcg, multigrid=False), "the matrix is sharded and symmetric")
        return Choice(krylov, "the matrix is sharded and not symmetric")
    if not isinstance(problem.aim, str):
        return Choice(shift_invert, "the modes lie inside the spectrum")
    if _has_slow_modes_and_a_small_factor(problem):
        return Choice(shift_invert, "slow modes are wanted, and the factor is small")
    if _is_stiff_and_directed(problem) and problem.pencil.sparsity.feasible_factor:
        return Choice(shift_invert, "the links are directed and stiff, and a factor is feasible")
    if suits_lobpcg(problem):
        if problem.wants_slow_modes and problem.pencil.sparsity.levels.widest < MESH_LEVEL * problem.size:
            return Choice(
                partial(lobpcg, multigrid=True, steps=STEPS), "the graph is a mesh with a large factor"
            )
        if _is_long(problem) and problem.pencil.can_be_factored:
            return Choice(shift_invert, "the graph is long, and the factor is small")
        return Choice(
            partial(lobpcg, steps=STEPS), "the matrix is symmetric, and products cost less than a factor"
        )
    steps = STEPS_BESIDE_A_SMALL_FACTOR if problem.pencil.can_be_factored else STEPS
    return Choice(
        partial(krylov, steps=steps), "the matrix is not symmetric, and products cost less than a factor"
    )


def second_choice(problem: Eigenproblem, failed: str) -> Choice | None:
    """What to try once the method named `failed` has fallen short, if anything."""
    if failed == "shift-invert" or not problem.local:
        return None
    if failed == "dense" and not problem.wants_slow_modes:
        return None
    needs_discs = not (problem.symmetric or problem.wants_slow_modes)
    if (can_place_discs(problem) or not needs_discs) and problem.pencil.sparsity.feasible_factor:
        return Choice(shift_invert, f"{failed} fell short, and a factor is feasible")
    if failed == "krylov":
        return Choice(krylov, "the modes are crowded, and no factor is feasible")
    return None


def automatic(problem: Eigenproblem) -> Solution:
    """The modes by the first choice of method, or by the second if the first leaves some in doubt."""
    found = _run(problem, first_choice(problem))
    if _shortfall(problem, found) and (choice := second_choice(problem, found.method)):
        again = _run(problem, choice)
        if _shortfall(problem, again) <= _shortfall(problem, found):
            return again
    return found


def _run(problem: Eigenproblem, choice: Choice) -> Solution:
    try:
        found = choice.method(problem)
    except ConvergenceError:  # a breakdown is one more way to find no mode
        name = getattr(choice.method, "func", choice.method).__name__
        found = Solution.empty(name.replace("_", "-"), problem.size)
    if found.method in ("lobpcg", "krylov") and problem.laplacian and problem.local:
        found = with_contracted(problem, found, automatic)
    return replace(found, reason=choice.reason)


def _shortfall(problem: Eigenproblem, found: Solution) -> int:
    """How many more modes another method might give.

    Only the inverse of a Laplacian improves the modes' conditions. For other matrices `balancing` does that.
    """
    return problem.untrusted(found) if problem.wants_slow_modes else problem.unconverged(found)


def _has_slow_modes_and_a_small_factor(problem: Eigenproblem) -> bool:
    pencil = problem.pencil
    is_network = problem.laplacian or (pencil.is_network and not pencil.teleportation)
    if not is_network or problem.aim == "largest":
        return False
    factor = pencil.sparsity.cheap_factor
    if factor is None:
        return False
    multigrid_would_do = problem.laplacian and problem.symmetric and not problem.strict
    if not multigrid_would_do or pencil.sparsity.is_stiff:
        return True
    return factor.operations() <= MULTIGRID_OPERATIONS * max(problem.count, 10) * pencil.matrix.nnz


def _is_stiff_and_directed(problem: Eigenproblem) -> bool:
    if problem.pencil.hermitian or not problem.wants_slow_modes:
        return False
    exit_rates = problem.diagonal / problem.weights
    return bool(np.max(exit_rates) > STIFF * np.min(exit_rates))


def _is_long(problem: Eigenproblem) -> bool:
    return problem.size > LONG * problem.pencil.sparsity.levels.widest
