"""The built-in eigensolvers, and the choice among them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg as la

from coarsegrain._util.errors import ConvergenceError, InputError
from coarsegrain.linalg.blocks import Sharded
from coarsegrain.linalg.chunks import each
from coarsegrain.linalg.eigen.both_ends import leading
from coarsegrain.linalg.eigen.iterative import descend
from coarsegrain.linalg.eigen.krylov import RANGE, Operator, krylov_schur
from coarsegrain.linalg.eigen.powers import outermost_by_modulus
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes
from coarsegrain.linalg.eigen.shift_invert import nearest, outermost, slowest, with_trivial_part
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


def dense(problem: Eigenproblem) -> Modes:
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


def shift_invert(problem: Eigenproblem) -> Modes:
    if not isinstance(problem.aim, str):
        return nearest(problem, problem.aim)
    if not _has_a_shift(problem):
        raise InputError(
            "solver `shift-invert` finds the leading modes of Laplacians, chains and real symmetric "
            "matrices, and the modes `near` a value; use `auto`"
        )
    if problem.laplacian and problem.aim != "largest":
        return leading(problem)
    return outermost(problem, 1 if problem.aim == "largest" else -1)


def _has_a_shift(problem: Eigenproblem) -> bool:
    """Whether it knows a shift beside the wanted end of the spectrum."""
    if problem.laplacian and problem.aim != "largest":
        return True
    return problem.pencil.hermitian and problem.matrix.dtype.kind != "c" and problem.aim != "modulus"


def krylov(problem: Eigenproblem) -> Modes:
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


def lobpcg(problem: Eigenproblem, multigrid: bool = False, steps: int = 1000) -> Modes:
    if not _suits_lobpcg(problem):
        raise InputError(
            "solver `lobpcg` finds the modes at either end of a real symmetric matrix; use `auto`"
        )
    if problem.nodes < 4 * problem.most + 50:
        return dense(problem)
    return descend(problem, multigrid, steps)


def _suits_lobpcg(problem: Eigenproblem) -> bool:
    pencil = problem.pencil
    at_an_end = problem.aim in ("smallest", "largest") or (problem.aim == "modulus" and problem.laplacian)
    return pencil.hermitian and pencil.matrix.dtype.kind != "c" and pencil.jumps is None and at_an_end


def attempt(problem: Eigenproblem) -> tuple[str, Modes]:
    """The name of the first solver that converges, and its modes."""
    failures = []
    for solver in _choices(problem):
        name = getattr(solver, "func", solver).__name__.replace("_", "-")
        try:
            return name, solver(problem)
        except ConvergenceError as failure:
            failures.append(f"{name}: {failure}")
    raise ConvergenceError(
        f"no eigensolver converged on {problem.size:,} nodes ({'; '.join(failures)}); "
        "ask for fewer modes, or use `geometry: rows`, which needs none"
    )


def _choices(problem: Eigenproblem) -> Iterator[Any]:
    """The solvers to try, best first."""
    matrix = problem.pencil.matrix
    last = [dense] if problem.size <= LAST_RESORT_SIZE else []
    if problem.nodes <= max(DENSE_SIZE, 6 * problem.count):
        yield dense
    elif isinstance(matrix, Sharded):
        yield lobpcg if _suits_lobpcg(problem) else krylov
    elif not isinstance(problem.aim, str):
        yield from (shift_invert, *last)
    elif not _has_a_shift(problem):
        yield from (krylov, *last)
    elif not _suits_lobpcg(problem):
        yield from (
            (krylov, shift_invert, *last)
            if problem.pencil.sparsity.fills_in
            else (shift_invert, *last, krylov)
        )
    elif problem.laplacian and problem.aim != "largest":
        yield from _for_slow_modes(problem, last)
    else:
        if (
            problem.size > CORRIDOR * problem.pencil.sparsity.levels.widest
        ):  # the top of its spectrum may be very crowded
            yield partial(lobpcg, steps=15)
            if not problem.pencil.sparsity.fills_in:
                yield shift_invert
        yield from (lobpcg, shift_invert, *last)


def _for_slow_modes(problem: Eigenproblem, last: list[Any]) -> tuple[Any, ...]:
    matrix, multigrid = problem.pencil.matrix, partial(lobpcg, multigrid=True, steps=150)
    plan = problem.pencil.sparsity.cheap_factor
    spread = float(matrix.data.min()) / float(matrix.data.max(where=matrix.data < 0, initial=-np.inf))
    if plan and (problem.strictness < 1 or plan.offsets[-1] < FILL * matrix.nnz):
        costly = plan.operations() > CYCLES * max(problem.count, 10) * matrix.nnz
        first = [multigrid] if costly and spread < EVEN and problem.strictness == 1 else []
        return *first, shift_invert, *last, lobpcg
    if problem.pencil.sparsity.levels.widest < MESH_LEVEL * problem.size:
        return multigrid, shift_invert, lobpcg, *last
    if spread > UNEVEN:
        # Strong links make tight clusters, which multigrid handles and a diagonal may not.
        return partial(lobpcg, steps=40), multigrid, lobpcg, shift_invert, *last
    return partial(lobpcg, steps=150), multigrid, shift_invert, *last
