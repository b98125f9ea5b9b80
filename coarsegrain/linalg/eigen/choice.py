"""Which of the four methods finds the modes of a piece, and why.

`choose` is the table of docs/methods/eigen.md, row for row, and `automatic` adds its last row. The choice
costs one breadth-first search, and an elimination ordering that gives up once the factor would be too large.

- `dense` calls LAPACK. Its time is cubic in the nodes, whatever the matrix.
- `shift_invert` needs a sparse factor, and then few steps, however slow or crowded the modes are.
- `lobpcg` needs only products, but a real symmetric matrix.
- `krylov` needs only products, and takes any matrix. It is the slowest on crowded modes.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.eigen.dense import dense
from coarsegrain.linalg.eigen.discs import can_place_discs
from coarsegrain.linalg.eigen.krylov import krylov
from coarsegrain.linalg.eigen.lobpcg import lobpcg, suits_lobpcg
from coarsegrain.linalg.eigen.problem import Eigenproblem, Solution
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
MESH_LEVEL = 0.05
"""In a mesh no breadth-first level holds over this share of the nodes, while in a social graph one holds
over a quarter. Multigrid is wasted on the second kind, and a polynomial is slow on the first."""
SHARDED_STEPS = 1000
"""Without multigrid a mesh needs more steps than LOBPCG's default, and on shards nothing can take over."""
STEPS_BESIDE_A_FACTOR = 100
"""Krylov is given up early if a small factor is to be had, whose search costs about so many steps."""


class Choice(NamedTuple):
    name: Literal["dense", "shift-invert", "lobpcg", "krylov"]
    reason: str
    options: Mapping[str, Any] = {}


METHODS: dict[str, Callable[..., Solution]] = {
    "dense": dense,
    "shift-invert": shift_invert,
    "lobpcg": lobpcg,
    "krylov": krylov,
}


def choose(problem: Eigenproblem) -> Choice:
    """The method that should be fastest on this piece."""
    if problem.size <= DENSE_SIZE or problem.count >= DENSE_SHARE * problem.size:
        return Choice("dense", "the matrix is small, or many of its modes are wanted")
    if not problem.local and suits_lobpcg(problem):
        return Choice(
            "lobpcg", "the matrix is sharded and symmetric", {"multigrid": False, "steps": SHARDED_STEPS}
        )
    if not problem.local:
        return Choice("krylov", "the matrix is sharded and not symmetric")
    if not isinstance(problem.aim, str):
        return Choice("shift-invert", "the modes lie inside the spectrum")
    if _has_slow_modes_and_a_small_factor(problem):
        return Choice("shift-invert", "slow modes are wanted, and the factor is small")
    if problem.stiff_and_directed and problem.pencil.sparsity.feasible_factor:
        return Choice("shift-invert", "the links are directed and stiff, and a factor is feasible")
    if problem.symmetric and problem.wants_slow_modes and _is_a_mesh(problem):
        return Choice("lobpcg", "the graph is a mesh with a large factor", {"multigrid": True})
    if problem.symmetric and _is_long(problem) and problem.pencil.can_be_factored:
        return Choice("shift-invert", "the graph is long, and the factor is small")
    if problem.symmetric:
        return Choice("lobpcg", "the matrix is symmetric, and products are cheap")
    if problem.pencil.can_be_factored:
        return Choice("krylov", "a few products may save a factor", {"steps": STEPS_BESIDE_A_FACTOR})
    return Choice("krylov", "the matrix is not symmetric, and its factor is large")


def automatic(problem: Eigenproblem) -> Solution:
    """The modes by the chosen method. If that falls short, shift-invert takes over where it can.

    Args:
        problem: One connected piece of n nodes, and which of its modes are wanted.

    Returns:
        k rates and their vectors (n, k), with estimates of their errors. Some may be missing or unconverged,
        which `problem.trusted` tells.
    """
    choice = choose(problem)
    found = _run(problem, choice)
    if _shortfall(problem, found) and _can_hand_over(problem, choice):
        again = _run(problem, Choice("shift-invert", f"{choice.name} fell short, and a factor is feasible"))
        if _shortfall(problem, again) <= _shortfall(problem, found):
            return again
    return found


def _run(problem: Eigenproblem, choice: Choice) -> Solution:
    try:
        found = METHODS[choice.name](problem, **choice.options)
    except ConvergenceError:  # a breakdown is one more way to find no mode
        return Solution.empty(choice.name, problem.size)
    if choice.name in ("lobpcg", "krylov") and problem.laplacian and problem.local:
        found = with_contracted(problem, found, automatic)
    return replace(found, reason=choice.reason)


def _can_hand_over(problem: Eigenproblem, failed: Choice) -> bool:
    if failed.name == "shift-invert" or not problem.local:
        return False
    if failed.name == "dense":
        return problem.wants_slow_modes
    one_factor_will_do = problem.symmetric or problem.wants_slow_modes
    return (one_factor_will_do or can_place_discs(problem)) and bool(problem.pencil.sparsity.feasible_factor)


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


def _is_a_mesh(problem: Eigenproblem) -> bool:
    return problem.pencil.sparsity.levels.widest < MESH_LEVEL * problem.size


def _is_long(problem: Eigenproblem) -> bool:
    return problem.size > LONG * problem.pencil.sparsity.levels.widest
