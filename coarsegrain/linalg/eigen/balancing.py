"""Diagonal similarities that take the drift out of a matrix, held in logarithms.

Under a steady drift the left and right vectors grow exponentially in opposite directions, and rounding moves
the eigenvalues far. B = D⁻¹ A D has the same eigenvalues. Where each node's links in and out of B are equally
heavy (Osborne 1960), its leading ones are well conditioned, however far D lies beyond floating point.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import cg

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import entry_rows, laplacian, plus_diagonal
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.eigen.completion import complete
from coarsegrain.linalg.eigen.problem import BLURRED, Eigenproblem, Solution, Solver
from coarsegrain.linalg.factor.laplacian import factorise

STEEP = 7.0
"""A similarity whose logarithms span less than this changes no condition by enough to matter."""
LOPSIDED = 1e6
"""If a node's links in and out differ by this factor, the matrix is balanced at once."""
SWEEPS, NEWTON_STEPS = 20, 40


def detailed_balance(links: sp.csr_array, classes: np.ndarray) -> np.ndarray | None:
    """(n,) log m for the masses with mᵢ Aᵢⱼ = mⱼ Aⱼᵢ and a largest of 1 in each class, if there are such."""
    links, reverse = links.sorted_indices(), links.T.tocsr()
    if not (np.array_equal(links.indptr, reverse.indptr) and np.array_equal(links.indices, reverse.indices)):
        return None
    rows, climbs = entry_rows(links), np.log(reverse.data) - np.log(links.data)
    roots = heaviest(classes, np.zeros(len(classes)))
    above = dijkstra(links, indices=roots, min_only=True, unweighted=True, return_predecessors=True)[1]
    above[roots] = roots
    logs, in_tree = np.zeros(len(classes)), links.indices == above[rows]
    logs[rows[in_tree]] = climbs[in_tree]
    while not np.array_equal(further := above[above], above):
        logs, above = logs + logs[above], further
    mismatch = np.abs(logs[rows] - logs[links.indices] - climbs).max(initial=0)
    exact = mismatch < 1e-11 + 1e-14 * np.abs(logs).max()
    return logs - logs[heaviest(classes, logs)][classes] if exact else None


def with_balancing(problem: Eigenproblem, solver: Solver) -> Solution:
    """The solver's modes, found in the balanced matrix wherever the matrix as it stands will not do."""
    if problem.pencil.hermitian or not problem.local or problem.pencil.jumps is not None or problem.size < 3:
        return solver(problem)
    links, found = abs(off_diagonal(problem.matrix)), None
    # In the standard form, so that the logarithms say how far that is from balance.
    links.data = links.data / problem.roots[entry_rows(links)] / problem.roots[links.indices]
    masses = detailed_balance(links, np.zeros(problem.size, int)) if links.data.all() else None
    if masses is not None and (np.ptp(masses) > 2 * STEEP or not problem.laplacian):
        return _through(problem, -masses / 2, solver)
    outflow, inflow = links.sum(axis=1), links.sum(axis=0)
    # A Laplacian goes first as it stands in any case, since only that form keeps its slow rates.
    if problem.laplacian or np.all(np.maximum(outflow, inflow) < LOPSIDED * np.minimum(outflow, inflow)):
        with suppress(ConvergenceError):
            found = solver(problem)
    if found is not None and not problem.lacking(found, problem.trusted(found)):
        return found
    logs = osborne(problem, links)
    if found is None:
        return _through(problem, logs, solver)
    with suppress(ConvergenceError):
        if np.ptp(logs) > 1:
            return min(
                _through(problem, logs, solver),
                found,
                key=lambda each: problem.lacking(each, problem.trusted(each)),
            )
    return found


def osborne(problem: Eigenproblem, links: sp.csr_array) -> np.ndarray:
    """(n,) the x that minimises Σ Aᵢⱼ exp(xⱼ − xᵢ) for the links A: local sweeps, then Newton's method."""
    rows, columns, size = entry_rows(links), links.indices, problem.size
    sizes, logs = np.log(np.maximum(links.data, 1e-320)), np.zeros(size)

    def entries(logs: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(sizes + logs[columns] - logs[rows], -600, 600))

    def flows(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(rows, data, size), np.bincount(columns, data, size)

    for _ in range(SWEEPS):
        logs += np.subtract(*np.log(flows(entries(logs)))) / 4
    for _ in range(NEWTON_STEPS):
        data = entries(logs)
        outflow, inflow = flows(data)
        both = csr_view(data, columns, links.indptr, size)
        # The Hessian is a Laplacian. The leak keeps rounding from driving a step across a very weak cut.
        hessian, leak = laplacian(both + both.T), 1e-13 * (outflow + inflow)
        if problem.pencil.sparsity.fills_in:
            jacobi = sp.diags_array(1 / (outflow + inflow))
            step = cg(plus_diagonal(hessian, leak), outflow - inflow, rtol=1e-4, maxiter=300, M=jacobi)[0]
        else:
            step = factorise(hessian, leak, None, True, problem.pencil.sparsity).solve(outflow - inflow)
        if not 0.1 < np.ptp(step) < np.inf:
            break
        logs += step * min(2.0 ** np.arange(-6, 4), key=lambda length: entries(logs + length * step).sum())
    return logs


def _through(problem: Eigenproblem, logs: np.ndarray, solver: Solver) -> Solution:
    """The modes of A from those of D⁻¹ A D, for D = exp(logs)."""
    logs, matrix, roots = logs - logs.max(), problem.matrix, problem.roots
    rows, columns = entry_rows(matrix), matrix.indices
    halves = np.exp(np.minimum(logs[columns] - logs[rows], 1400) / 2)
    data = matrix.data / roots[rows] / roots[columns] * halves * halves
    similar = csr_view(data, columns, matrix.indptr, problem.size)
    mirror = similar.conj().T.tocsr()
    hermitian = bool((abs(similar - mirror) - 1e-8 * abs(similar)).max() <= 0)
    pencil = replace(
        problem.pencil,
        matrix=(similar + mirror) / 2 if hermitian else similar,
        weights=np.ones(problem.size),
        hermitian=hermitian,
        conserving=False,
    )
    extra = int(problem.pencil.conserving)  # the zero mode is now one like any other
    count, most = problem.count + extra, problem.most + extra
    found = solver(balanced := replace(problem, pencil=pencil, leak=None, left=False, count=count, most=most))
    found = found[np.argsort(problem.scores(found.rates), kind="stable")[: max(count, most)]]
    found = found[np.argsort(np.abs(found.rates), kind="stable")]
    slow = int(np.sum(np.abs(found.rates) < 100 * BLURRED * problem.radius))
    zero = extra * (slow > 0)
    if not (problem.laplacian and slow > zero):
        return _unbalanced(problem, balanced, found[zero:], logs)
    # No drift blurs a rate that is so far below the others, and the Laplacian itself keeps its digits.
    exact = solver(replace(problem, aim="smallest", count=slow - zero, most=0))
    exact = exact[np.argsort(np.abs(exact.rates), kind="stable")[: slow - zero]]
    return exact + _unbalanced(problem, balanced, found[slow:], logs)


def _unbalanced(problem: Eigenproblem, balanced: Eigenproblem, found: Solution, logs: np.ndarray) -> Solution:
    """With the vectors D u / √w. Where u is only noise and D would magnify it, they are solved for."""
    vectors = np.zeros(found.vectors.shape, np.result_type(found.vectors, found.rates))
    logs, trusted = logs - np.log(problem.roots), problem.trusted(found)
    order = None if problem.pencil.sparsity.fills_in else "COLAMD"
    for column, vector in enumerate(found.vectors.T):
        vector = vector / np.abs(vector).max()
        clear = np.abs(vector) >= 1e-3
        heights = logs - (logs[clear] + np.log(np.abs(vector[clear]))).max()
        unknown = ~clear & (heights > 1)
        vectors[:, column] = vector * np.exp(np.where(unknown, -np.inf, heights))
        if unknown.any() and trusted[column]:
            try:
                complete(problem, found.rates, vectors, [column], np.flatnonzero(unknown), order)
            except ConvergenceError:  # it grows past any float, so it has to be followed where it falls
                vectors[:, column] = _followed(balanced, found.rates[[column]], vector, unknown, logs, order)
    return replace(found, vectors=vectors)


def _followed(
    balanced: Eigenproblem,
    rate: np.ndarray,
    vector: np.ndarray,
    unknown: np.ndarray,
    logs: np.ndarray,
    order: str | None,
) -> np.ndarray:
    """D u, where the `unknown` tails of u are solved for, as many decades at a time as a solve can give."""
    depth, offset = -450.0 if order else -12.0, 0.0
    phases = np.sign(vector).astype(np.result_type(vector, rate))
    sizes, nodes = np.log(np.maximum(np.abs(vector), 1e-300)), np.flatnonzero(unknown)
    while len(nodes):
        work = (phases * np.exp(np.minimum(sizes - offset, 300)))[:, None]
        complete(balanced, rate, work, [0], nodes, order)
        if not (values := work[nodes, 0]).any():
            sizes[nodes] = -np.inf
            break
        phases[nodes], sizes[nodes] = np.sign(values), np.log(np.maximum(np.abs(values), 1e-300)) + offset
        offset = sizes[nodes].max() + depth
        nodes = nodes[sizes[nodes] < offset]
    return phases * np.exp(sizes + logs - (sizes + logs).max())
