"""Rates of a Laplacian that drown in the rounding of K v, found without factorising it."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg

from coarsegrain.linalg.algebra import entry_rows, indicator, laplacian, plus_diagonal, triple_product
from coarsegrain.linalg.blocks import row_block, sum_rows
from coarsegrain.linalg.chunks import summed
from coarsegrain.linalg.closed_classes import kept_entries, off_diagonal
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution, Solver

STRONG = 1e-4
"""A contraction joins the ends of the links that have this share of the strongest."""


def sharpened(problem: Eigenproblem, slow: Solution, duals: np.ndarray, residual: Any, gap: Any) -> Solution:
    """Slow modes after a Rayleigh-Ritz step that forms K v from differences, as Σⱼ Kᵢⱼ (vⱼ − vᵢ).

    `duals` (n, k) span the same modes on the other side. If both have this `residual`, and the remaining
    modes are `gap` away, the error that is left is residual² / gap.
    """
    rates, sides = slow.rates.astype(complex), [duals.astype(complex), slow.vectors.astype(complex)]
    left, right = sides[::-1] if problem.left else sides
    count = len(rates) if duals.shape == slow.vectors.shape else 0
    errors, left_over = slow.errors.copy(), residual**2 / np.maximum(gap, residual) * np.ones(len(rates))
    while count:
        u, v = left[:, :count], np.ascontiguousarray(right[:, :count])
        energy = sum_rows(problem.pencil.matrix, _energy, v, by_row=[u])
        energy += 0 if problem.leak is None else u.T * problem.leak @ v
        if problem.pencil.hermitian:
            values, turn = la.eigh(energy.real, (u.T * problem.weights @ v).real)
            back = turn
        else:
            values, back, turn = la.eig(energy, u.T * problem.weights @ v, left=True)
        order = np.argsort(np.abs(values))
        rates[:count], left[:, :count], right[:, :count] = (
            values[order],
            u @ back[:, order].conj(),
            v @ turn[:, order],
        )
        errors[:count] = left_over[:count] + ROUNDING * abs(rates[count - 1])
        count = int(np.sum(np.abs(rates[: count - 1]) < BLURRED * abs(rates[count - 1])))
    modes = (rates.real, sides[1].real) if problem.pencil.hermitian else (rates, sides[1])
    return Solution.of(slow.method, modes, errors, slow.conditions.max())


def _energy(block: sp.csr_array, start: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    def of_rows(rows: slice) -> np.ndarray:
        links = row_block(block, rows).tocoo()
        steps = right[links.col] - right[start + rows.start + links.row]
        return left[rows.start + links.row].T * links.data @ steps

    return summed(of_rows, block.shape[0])


def with_contracted(problem: Eigenproblem, found: Solution, solver: Solver) -> Solution:
    """`found`, with its untrusted slow modes taken from the graph whose strong links are contracted."""
    found = found[np.argsort(np.abs(found.rates), kind="stable")]
    blurred = ~problem.trusted(found) & (np.abs(found.rates) < BLURRED * problem.radius + found.errors)
    links = -off_diagonal(problem.pencil.matrix)
    # Sums over clusters are right only if the flux is balanced, as it is in a chain's stationary weights.
    if not blurred.any() or np.any(links.sum(axis=0) > (1 + 1e-8) * problem.diagonal + 1e-270):
        return found
    strong = kept_entries(links, links.data >= STRONG * links.data.max())
    size, labels = connected_components(strong, connection="strong")
    count = min(np.flatnonzero(blurred)[-1] + 1, size - problem.pencil.conserving)
    if size == problem.size or not count:
        return found
    members = indicator(labels).T.tocsr()
    leak = None if problem.leak is None else members @ problem.leak
    matrix = laplacian(triple_product(members, links, members))
    pencil = replace(
        problem.pencil,
        matrix=matrix if leak is None else plus_diagonal(matrix, leak),
        weights=members @ problem.weights,
    )
    coarse = solver(replace(problem, pencil=pencil, leak=leak, aim="smallest", count=count, most=0))
    coarse = coarse[np.argsort(np.abs(coarse.rates), kind="stable")[:count]]
    lifted = replace(coarse, method=found.method, vectors=coarse.vectors[labels])
    lifted = replace(lifted, errors=lifted.errors + _stiffening(problem, links, labels, lifted))
    better = np.count_nonzero(np.cumprod(problem.trusted(lifted)))
    return lifted[:better] + found[better:]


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
