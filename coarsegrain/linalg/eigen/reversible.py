"""Links that obey detailed balance, and the symmetric eigenproblem that this gives."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import averaged, entry_rows, scaled
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes
from coarsegrain.linalg.eigen.solvers import attempt

STEEP, STEEPEST = 1e-8, 1e-280
"""Ratios of the lightest balancing mass to the heaviest."""


def detailed_balance(links: sp.csr_array, classes: np.ndarray) -> tuple[np.ndarray, bool]:
    """The masses that balance each link of a spanning forest, and whether they balance all links."""
    reverse = links.T.tocsr()
    if not (np.array_equal(links.indptr, reverse.indptr) and np.array_equal(links.indices, reverse.indices)):
        return reverse.sum(axis=1) / (links.sum(axis=1) + 1e-16 * links.data.max()), False
    rows, climbs = entry_rows(links), np.log(reverse.data) - np.log(links.data)
    roots = heaviest(classes, np.zeros(len(classes)))
    above = dijkstra(links, indices=roots, min_only=True, unweighted=True, return_predecessors=True)[1]
    above[roots] = roots
    logs, in_tree = np.zeros(len(classes)), links.indices == above[rows]
    logs[rows[in_tree]] = climbs[in_tree]
    while not np.array_equal(further := above[above], above):
        logs, above = logs + logs[above], further
    mismatch = np.abs(logs[rows] - logs[links.indices] - climbs).max(initial=0)
    return np.exp(logs - logs[heaviest(classes, logs)][classes]), bool(mismatch < 1e-11)


def drifting_modes(problem: Eigenproblem) -> tuple[str, Modes] | None:
    """The solver and the modes of transient states with a steep but reversible drift; else None.

    As they stand, rounding swamps their eigenvalues. Scaled by the balancing masses, the rows are symmetric.
    """
    pencil = problem.pencil
    if problem.leak is None or pencil.hermitian or pencil.jumps or not sp.issparse(pencil.matrix):
        return None
    if not (links := abs(off_diagonal(pencil.matrix))).nnz:
        return None
    masses, exact = detailed_balance(links, np.zeros(problem.size, int))
    if not (exact and STEEPEST < masses.min() < STEEP):
        return None
    rows = scaled(pencil.matrix, masses)
    weights = masses * pencil.weights
    pencil = replace(pencil, matrix=averaged(rows, rows.T.tocsr()), weights=weights, hermitian=True)
    try:
        name, (rates, vectors) = attempt(
            replace(problem, pencil=pencil, leak=masses * problem.leak, left=False)
        )
    except ConvergenceError:
        return None
    first = np.argsort(problem.scores(rates), kind="stable")[: max(problem.count, problem.most)]
    rates, vectors = rates[first], vectors[:, first]
    sides = [each / np.abs(each).max(axis=0) for each in (vectors, vectors * masses[:, None])]
    vectors, duals = sides[::-1] if problem.left else sides

    def noisy() -> np.ndarray:
        errors = problem.apply(vectors) / problem.weights[:, None] - rates * vectors
        return np.flatnonzero(~(np.abs(errors).max(axis=0) < 1e-6 * problem.radius))

    # Undoing the scaling magnifies the noise on light states. A step of inverse iteration removes it;
    # it starts from the other side's vector, to which this one is nearly orthogonal.
    if len(columns := noisy()) and not problem.pencil.sparsity.fills_in:
        for column in columns:
            shift = rates[column] * (1 + 1e-10) + 1e-14 * problem.radius
            shifted = sp.csc_array(problem.matrix - sp.diags_array(shift * problem.weights))
            vector = spsolve(shifted, problem.weights * duals[:, column])
            vectors[:, column] = vector / np.abs(vector).max()
    return None if len(noisy()) else (name, (rates, vectors))


def solve(problem: Eigenproblem) -> tuple[str, Modes]:
    """The default solver."""
    return drifting_modes(problem) or attempt(problem)
