"""Balancing: diagonal similarities that take the drift out of a matrix.

Under a steady drift, as in a queue, the left and right vectors of a mode grow exponentially in opposite
directions. Their overlap is then tiny, and rounding moves the eigenvalue far. B = D⁻¹ A D has the same
eigenvalues for any diagonal D, and for the right D its left and right vectors are alike. Three ways to find
it are here.

- `detailed_balance` gives the D that makes B symmetric in modulus, if there is one.
- `osborne` makes each node's links in and out equally heavy (Osborne 1960, "On pre-conditioning of
  matrices"), which suits the modes at the outer edge of the spectrum.
- `weights_for_inverse` does the same for a Laplacian's inverse, which suits its slow modes.

The first two hold D in logarithms, so it may span more decades than floating point does.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import cg

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import entry_rows, laplacian, plus_diagonal
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.eigen.completion import unbalanced_vectors
from coarsegrain.linalg.eigen.problem import BLURRED, Eigenproblem, Solution, Solver
from coarsegrain.linalg.factor.laplacian import Factor, factorise

STEEP = 7.0
"""A similarity whose logarithms span less than this changes no condition by more than a thousand, which the
solvers can bear. A Laplacian is then left as it is, because only that form keeps its slow rates."""
LOPSIDED = 1e6
"""If a node's links in and out differ by this factor, the matrix is balanced before any attempt, which would
be in vain. A much lower limit would balance graphs with hubs, which do not need it."""
SWEEPS = 20
"""Local sweeps remove differences between neighbours. Newton's method is slow while those are large."""
NEWTON_STEPS = 40
"""A step gains at least a factor of e where a flow is far too large. Fewer leave a strong drift in."""
NEARLY_NORMAL = 1.1
"""An inverse counts as balanced once its norm is within this factor of its dominant eigenvalue. At 1.7 the
slow modes of a repairable system still fail to converge; values nearer 1 cost solves and gain little."""
HIDDEN = 1e5
"""Weights hide the slow modes if a few steps of inverse iteration raise some state's by this factor. A
queue's rise by hundreds, and are best left alone. Those of a repairable system rise by millions."""
LIGHTEST = 1e-200
"""The least share of a weight that is taken seriously. Smaller masses may have been raised from underflow."""
CHECK_STEPS, BALANCING_STEPS = 8, 60
"""Of inverse iteration. Good weights prove so within the first. The second carries the balance about as far
as the chain drifts in 60 relaxation times; a longer drift is left to `osborne`."""


def with_balancing(problem: Eigenproblem, solver: Solver) -> Solution:
    """The solver's modes, found in the balanced matrix wherever the matrix as it stands will not do."""
    if problem.pencil.hermitian or problem.pencil.teleportation or not problem.local or problem.size < 3:
        return solver(problem)
    # The links of the standard form, so that the logarithms say how far that form is from balance.
    links = abs(off_diagonal(problem.matrix))
    links.data = links.data / problem.roots[entry_rows(links)] / problem.roots[links.indices]
    masses = detailed_balance(links, np.zeros(problem.size, int)) if links.data.all() else None
    if masses is not None and (np.ptp(masses) > 2 * STEEP or not problem.laplacian):
        return _solve_balanced(problem, -masses / 2, solver)
    if not problem.laplacian and _is_lopsided(links):
        return _solve_balanced(problem, osborne(problem, links), solver)

    try:
        found = solver(problem)
    except ConvergenceError:
        return _solve_balanced(problem, osborne(problem, links), solver)
    if not problem.untrusted(found):
        return found
    logs = osborne(problem, links)
    if np.ptp(logs) <= 1:  # the matrix is in balance already
        return found
    try:
        balanced = _solve_balanced(problem, logs, solver)
    except ConvergenceError:
        return found
    return balanced if len(balanced) and problem.untrusted(balanced) <= problem.untrusted(found) else found


def detailed_balance(links: sp.csr_array, classes: np.ndarray) -> np.ndarray | None:
    """The masses m with mᵢ Aᵢⱼ = mⱼ Aⱼᵢ, if there are such.

    They are fixed along a spanning tree of each class, and then checked on every link.

    Args:
        links: (n, n) the positive entries of A, without a diagonal.
        classes: (n,) the connected class of each node, numbered from 0.

    Returns:
        (n,) log m, whose largest value in each class is 0; or None.
    """
    links, reverse = links.sorted_indices(), links.T.tocsr()
    if not (np.array_equal(links.indptr, reverse.indptr) and np.array_equal(links.indices, reverse.indices)):
        return None
    rows, climbs = entry_rows(links), np.log(reverse.data) - np.log(links.data)
    roots = heaviest(classes, np.zeros(len(classes)))
    above = dijkstra(links, indices=roots, min_only=True, unweighted=True, return_predecessors=True)[1]
    above[roots] = roots
    logs, in_tree = np.zeros(len(classes)), links.indices == above[rows]
    logs[rows[in_tree]] = climbs[in_tree]
    # Each round adds the climbs of twice as many ancestors, until all point at their root.
    while not np.array_equal(further := above[above], above):
        logs, above = logs + logs[above], further
    mismatch = np.abs(logs[rows] - logs[links.indices] - climbs).max(initial=0)
    if not mismatch < 1e-11 + 1e-14 * np.abs(logs).max():
        return None
    return logs - logs[heaviest(classes, logs)][classes]


def osborne(problem: Eigenproblem, links: sp.csr_array) -> np.ndarray:
    """(n,) the x that minimises Σ Aᵢⱼ exp(xⱼ − xᵢ) for the links A: local sweeps, then Newton's method.

    The sum is convex. Its gradient is each node's inflow less its outflow, and its Hessian is the Laplacian
    of the flows in both directions.
    """
    columns, size = links.indices, problem.size
    sizes, logs = np.log(np.maximum(links.data, 1e-320)), np.zeros(size)
    degrees = np.diff(links.indptr)

    def differences(values: np.ndarray) -> np.ndarray:
        return values[columns] - np.repeat(values, degrees)

    def entries(exponents: np.ndarray) -> sp.csr_array:
        return csr_view(np.exp(np.clip(exponents, -600, 600)), columns, links.indptr, size)

    def out_and_in(flows: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
        return flows @ np.ones(size), np.ones(size) @ flows

    for _ in range(SWEEPS):
        outflow, inflow = out_and_in(entries(sizes + differences(logs)))
        logs += (np.log(outflow) - np.log(inflow)) / 4  # half of Osborne's step, since all nodes move at once
    lengths = 2.0 ** np.arange(-6, 4)
    for _ in range(NEWTON_STEPS):
        exponents = sizes + differences(logs)
        flows = entries(exponents)
        step = _newton_step(problem, flows, *out_and_in(flows))
        if not 0.1 < np.ptp(step) < np.inf:
            break
        direction = differences(step)
        sums = [entries(exponents + length * direction).data.sum() for length in lengths]
        logs += lengths[np.argmin(sums)] * step
    return logs


def weights_for_inverse(weights: np.ndarray, factor: Factor, null: np.ndarray | None) -> np.ndarray:
    """(n,) weights in whose norm the slow modes of a directed Laplacian are well conditioned.

    A chain's stationary masses are such weights if it is nearly reversible. But the slow modes of a
    repairable system lie on failed states of mass 1e-30, where that norm cannot see them.

    The inverse G = K⁻¹ W has no negative entry, so inverse iteration approaches its dominant left and right
    vectors u and v with every component right in relative terms. In the norm with the weights u / v, that
    mode has the condition 1, and its neighbours come close.

    Args:
        weights: (n,) the pencil's w, which is returned if it is good enough.
        factor: Of K, with a state pinned if K is conserving.
        null: (n,) K's left null vector, if it is conserving.
    """
    with np.errstate(all="ignore"):  # overflow and underflow end in the checks on the result
        given = _inverse_iteration(weights, factor, weights, CHECK_STEPS)
        shares = (given.weights / given.weights.sum()) / (weights / weights.sum())
        rise = np.max(shares[weights > LIGHTEST * weights.max()])
        if given.is_balanced or rise < HIDDEN:
            return weights
        even = _inverse_iteration(weights, factor, np.ones(len(weights)), BALANCING_STEPS)
        better = even.weights / even.weights.sum()
        if null is not None:  # the trivial mode has to stay well conditioned too
            better += null * weights / (null @ weights)
    if even.norm < given.norm and np.isfinite(better).all():
        return np.maximum(better, LIGHTEST) * weights.max()
    return weights


class _Scaling(NamedTuple):
    weights: np.ndarray
    norm: float
    """A bound on G's norm under these weights."""
    is_balanced: bool


def _inverse_iteration(weights: np.ndarray, factor: Factor, left: np.ndarray, steps: int) -> _Scaling:
    """The weights u / v, from this start of u and an even v.

    G's norm under them is at most √(max(G v / v) · max(Gᵀ u / u)), by Schur's test.
    """
    right = np.ones(len(weights))
    for _ in range(steps):
        new_left, new_right = weights * factor.solve(left, transpose=True), factor.solve(weights * right)
        reached = (left > 0) & (right > 0)
        left_growth = np.max(new_left[reached] / left[reached], initial=0)
        right_growth = np.max(new_right[reached] / right[reached], initial=0)
        norm = np.sqrt(left_growth) * np.sqrt(right_growth)
        is_balanced = norm <= NEARLY_NORMAL * (new_left @ right) / (left @ right)
        left, right = new_left / new_left.max(), new_right / new_right.max()
        if is_balanced or not np.isfinite(norm):
            break
    return _Scaling(np.where(right > 0, left / right, 0), norm, is_balanced)


def _is_lopsided(links: sp.csr_array) -> bool:
    outflow, inflow = links.sum(axis=1), links.sum(axis=0)
    return bool(np.any(np.maximum(outflow, inflow) >= LOPSIDED * np.minimum(outflow, inflow)))


def _newton_step(
    problem: Eigenproblem, flows: sp.csr_array, outflow: np.ndarray, inflow: np.ndarray
) -> np.ndarray:
    # The leak keeps rounding from driving a step across a very weak cut.
    hessian, leak = laplacian(flows + flows.T), 1e-13 * (outflow + inflow)
    if problem.pencil.can_be_factored:
        return factorise(hessian, leak, None, True, problem.pencil.sparsity).solve(outflow - inflow)
    jacobi = sp.diags_array(1 / (outflow + inflow))
    return cg(plus_diagonal(hessian, leak), outflow - inflow, rtol=1e-4, maxiter=300, M=jacobi)[0]


def _solve_balanced(problem: Eigenproblem, logs: np.ndarray, solver: Solver) -> Solution:
    """The modes of A from those of D⁻¹ A D, for D = exp(logs)."""
    logs = logs - logs.max()
    balanced = _similar(problem, logs)
    found = solver(balanced)
    first = np.lexsort(problem.sort_keys(found.rates)[::-1])[: max(balanced.count, balanced.most)]
    found = replace(found[first].slowest_first(), reason=f"{found.reason}, once its drift was balanced out")

    slow = int(np.count_nonzero(np.abs(found.rates) < 100 * BLURRED * problem.radius))
    trivial = 1 if problem.pencil.conserving and slow else 0
    exact = found[:0]
    if problem.laplacian and slow > trivial:
        # No drift blurs a rate that is so far below the others, and the Laplacian itself keeps its digits.
        exact = solver(replace(problem, aim="smallest", count=slow - trivial, most=0))
        exact = exact.slowest_first()[: slow - trivial]
    rest = found[trivial + len(exact) :]
    return exact + replace(rest, vectors=unbalanced_vectors(problem, balanced, rest, logs))


def _similar(problem: Eigenproblem, logs: np.ndarray) -> Eigenproblem:
    """The problem of D⁻¹ A D. It is no Laplacian, so a zero mode is now one like any other."""
    matrix, roots = problem.matrix, problem.roots
    rows, columns = entry_rows(matrix), matrix.indices
    halves = np.exp(np.minimum(logs[columns] - logs[rows], 1400) / 2)  # the whole factor could overflow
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
    extra = 1 if problem.pencil.conserving else 0
    count, most = problem.count + extra, problem.most + extra
    return replace(problem, pencil=pencil, leak=None, left=False, count=count, most=most)
