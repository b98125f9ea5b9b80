"""The rates of a Laplacian that are smaller than the rounding error of K v, where K cannot be factorised.

A product with K is off by 1e-16 of the largest rate, so an iteration finds the vectors of weakly coupled
clusters, but not their rates. Two steps recover those, and each gives an estimate of its error.

1. `from_differences` projects K on the vectors with K v formed as Σⱼ Kᵢⱼ (vⱼ − vᵢ), in which nothing large
   cancels. The error is then the square of the vectors', which reaches rates down to about 1e-22.
2. For slower ones, `with_contracted` merges each cluster of strong links into one node. That removes the
   large rates, and changes the slow ones only by their ratio to those. This is the aggregation of nearly
   decomposable chains (Simon and Ando 1961).
"""

from dataclasses import replace

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg

from coarsegrain.linalg.algebra import entry_rows, indicator, laplacian, plus_diagonal, triple_product
from coarsegrain.linalg.blocks import row_block, sum_rows
from coarsegrain.linalg.chunks import summed
from coarsegrain.linalg.closed_classes import kept_entries, off_diagonal
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution, Solver, leading_run

STRONG = 1e-4
"""A contraction joins the ends of the links that have this share of the strongest. A smaller share leaves
slow modes inside the clusters, and a larger one takes more contractions to reach a tiny rate."""


def from_differences(
    problem: Eigenproblem, slow: Solution, duals: np.ndarray, residuals: np.ndarray, gaps: np.ndarray | float
) -> Solution:
    """The `slow` modes after a Rayleigh–Ritz step that forms K v from differences along the links.

    Args:
        duals: (n, k) vectors that span the same modes on the other side.
        residuals, gaps: (k,) the vectors' residuals, and how far away the remaining rates are. An error of
            residual² / gap is left.
    """
    errors, left_over = slow.errors.copy(), residuals * (residuals / np.maximum(gaps, residuals))
    rates, own, other = (each.astype(complex) for each in (slow.rates, slow.vectors, duals))
    left, right = (own, other) if problem.left else (other, own)
    count = len(rates) if duals.shape == slow.vectors.shape else 0
    while count:
        rates[:count], left[:, :count], right[:, :count] = _projected(
            problem, left[:, :count], right[:, :count]
        )
        fastest = abs(rates[count - 1])
        errors[:count] = left_over[:count] + ROUNDING * fastest
        # The small problem has rounding too, so the rates that it blurs are projected again on their own.
        count = int(np.count_nonzero(np.abs(rates[: count - 1]) < BLURRED * fastest))
    modes = (rates.real, own.real) if problem.pencil.hermitian else (rates, own)
    return Solution.of(slow.method, modes, errors, slow.conditions.max())


def with_contracted(problem: Eigenproblem, found: Solution, solver: Solver) -> Solution:
    """`found`, with its untrusted slow modes taken from the graph whose strong links are contracted."""
    is_blurred = ~problem.trusted(found) & (np.abs(found.rates) < BLURRED * problem.radius + found.errors)
    if not is_blurred.any():
        return found
    links = -off_diagonal(problem.pencil.matrix)
    # Sums over clusters are right only if the flux is balanced, as it is in a chain's stationary weights.
    if np.any(links.sum(axis=0) > (1 + 1e-8) * problem.diagonal + 1e-270):
        return found
    strong = kept_entries(links, links.data >= STRONG * links.data.max())
    size, labels = connected_components(strong, connection="strong")
    blurred = np.count_nonzero(np.abs(found.rates) <= np.abs(found.rates[is_blurred]).max())
    count = min(int(blurred), size - 1 if problem.pencil.conserving else size)
    if size == problem.size or not count:
        return found

    coarse = solver(_contracted(problem, links, labels, count)).slowest_first()[:count]
    lifted = replace(coarse, method=found.method, vectors=coarse.vectors[labels])
    lifted = replace(lifted, errors=lifted.errors + _stiffening(problem, links, labels, lifted))
    better = leading_run(problem.trusted(lifted))
    return lifted[:better] + found.slowest_first()[better:]


def _projected(
    problem: Eigenproblem, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Ritz values on these two bases, slowest first, and their left and right Ritz vectors."""
    right = np.ascontiguousarray(right)
    energy = sum_rows(problem.pencil.matrix, _energy, right, by_row=[left])
    if problem.leak is not None:
        energy = energy + left.T * problem.leak @ right
    mass = left.T * problem.weights @ right
    if problem.pencil.hermitian:
        values, right_mixing = la.eigh(energy.real, mass.real)
        left_mixing = right_mixing
    else:
        values, left_mixing, right_mixing = la.eig(energy, mass, left=True)
    order = np.argsort(np.abs(values))
    return values[order], left @ left_mixing[:, order].conj(), right @ right_mixing[:, order]


def _energy(block: sp.csr_array, start: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A row block's part of Σᵢⱼ leftᵢ Kᵢⱼ (rightⱼ − rightᵢ)."""

    def of_rows(rows: slice) -> np.ndarray:
        links = row_block(block, rows).tocoo()
        steps = right[links.col] - right[start + rows.start + links.row]
        return left[rows.start + links.row].T * links.data @ steps

    return summed(of_rows, block.shape[0])


def _contracted(problem: Eigenproblem, links: sp.csr_array, labels: np.ndarray, count: int) -> Eigenproblem:
    """The problem of the `count` slowest modes of the graph with one node for each label."""
    members = indicator(labels).T.tocsr()
    matrix, leak = laplacian(triple_product(members, links, members)), None
    if problem.leak is not None:
        leak = members @ problem.leak
        matrix = plus_diagonal(matrix, leak)
    ground = None if problem.pencil.ground is None else leak
    pencil = replace(problem.pencil, matrix=matrix, weights=members @ problem.weights, ground=ground)
    return replace(problem, pencil=pencil, leak=leak, aim="smallest", count=count, most=0, start=None)


def _stiffening(
    problem: Eigenproblem, links: sp.csr_array, labels: np.ndarray, lifted: Solution
) -> np.ndarray:
    """(k,) how far holding each cluster constant has moved the rates.

    The flux r = K v − μ W v has to pass through the clusters' own links C, at an energy of rᴴ C⁺ r.
    No link carries more than μ Σ w|v|, which settles the slowest modes, whose r would be all rounding.
    """
    inside = labels[entry_rows(links)] == labels[links.indices]
    own, across = kept_entries(links, inside), kept_entries(links, ~inside).tocoo()
    clusters = laplacian((own + own.T) / 2)
    joined = clusters.diagonal() > 0
    clusters, sizes = clusters[joined][:, joined], np.bincount(labels)[labels]
    jacobi = sp.diags_array(1 / clusters.diagonal())
    leak = 0 if problem.leak is None else problem.leak
    energies = np.zeros(len(lifted))
    for column, (rate, vector) in enumerate(zip(lifted.rates, lifted.vectors.T, strict=True)):
        vector = vector / la.norm(vector * problem.roots)
        share = abs(rate) * (problem.weights @ np.abs(vector)) ** 2 / (STRONG * links.data.max())
        if share < 0.1 * problem.accuracy:
            energies[column] = share * abs(rate)
            continue
        flux = (leak - rate * problem.weights) * vector.astype(complex)
        np.add.at(flux, across.row, across.data * (vector[across.row] - vector[across.col]))
        for part in (flux.real, flux.imag):
            part = (part - np.bincount(labels, part)[labels] / sizes)[joined]
            if scale := np.abs(part).max():
                potential, failed = cg(clusters, part / scale, rtol=1e-2, maxiter=1000, M=jacobi)
                energies[column] += abs(rate) if failed else scale * (part @ potential)
    return energies
