"""The Kullback-Leibler divergence rate between a chain and its reduced chain.

The two have different states, so the reduced chain Y is first lifted: from state i it enters a group k with
the chance p(k | i), steps to a group l by Y, and lands on a state j of l in proportion to its stationary mass
π. With that chain P̂, the rate is

    Σ πᵢ Pᵢⱼ log(Pᵢⱼ / P̂ᵢⱼ),

the information that is lost in each step (Deng, Mehta and Meyn, 2011). P̂ is dense, but it is needed only
where P has an entry. For hard groups even that is not needed, because the sum collapses to one over pairs of
groups. All sums are written in the flux F = diag(π) P.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator, scaled, triple_product
from coarsegrain.linalg.blocks import Matrix, sum_rows
from coarsegrain.linalg.teleportation import Teleportation

_ENTRIES_AT_ONCE = 1 << 21
"""Of the table of links by groups. Much more takes gigabytes, and much less spends its time in Python."""


def kl_rate(
    flux: Matrix, jumps: Teleportation, masses: np.ndarray, labels: np.ndarray, reduced: sp.csr_array
) -> float:
    """The rate in nats a step, for hard groups.

    Args:
        flux: (n, n) the stationary flux along the links.
        jumps: The flux by teleportation.
        masses: (n,) the stationary distribution.
        labels: (n,) the groups 0..m-1.
        reduced: (m, m) the reduced chain Y.
    """
    groups, totals = indicator(labels).T, np.bincount(labels, masses)
    between = jumps.projected(groups, groups).added_to(triple_product(groups, flux, groups)).tocoo()
    steps = _weighted_logs(between.data, reduced[between.row, between.col])
    landings = _weighted_logs(masses, masses) - _weighted_logs(totals, totals)
    return max(_own_logs(flux, jumps, masses) - (steps + landings), 0.0)


def soft_kl_rate(
    flux: Matrix, jumps: Teleportation, masses: np.ndarray, memberships: sp.csr_array, reduced: sp.csr_array
) -> float | None:
    """The rate in nats a step, for soft groups.

    Args:
        flux, jumps, masses, reduced: As for `kl_rate`.
        memberships: (n, m) the chance p(k | i) that state i belongs to group k.

    Returns:
        The rate, or None if there are jumps, which would need all of P̂.
    """
    if jumps:
        return None
    landing = scaled(memberships, masses, 1 / np.maximum(memberships.T @ masses, np.finfo(float).tiny))
    lifted = sum_rows(flux, _lifted_logs, reduced, landing, by_row=[memberships])
    return max(_own_logs(flux, jumps, masses) - lifted, 0.0)


def _weighted_logs(weights: np.ndarray, values: np.ndarray) -> float:
    """Σ weights · log(values), with 0 log 0 = 0."""
    with np.errstate(divide="ignore"):
        return float(weights[weights > 0] @ np.log(np.maximum(values[weights > 0], 0)))


def _own_logs(flux: Matrix, jumps: Teleportation, masses: np.ndarray) -> float:
    """Σ πᵢ Pᵢⱼ log Pᵢⱼ: the sum as if there were only jumps, corrected on the links."""
    leaving, arriving = jumps.leaving, jumps.arriving
    of_jumps = _weighted_logs(leaving, leaving) * arriving.sum()
    of_jumps += _weighted_logs(arriving, arriving) * leaving.sum()
    on_links = sum_rows(flux, _link_corrections, arriving, by_row=[leaving])
    return on_links + of_jumps - _weighted_logs(masses, masses)


def _link_corrections(block: sp.csr_array, start: int, leaving: np.ndarray, arriving: np.ndarray) -> float:
    jumps = np.repeat(leaving, np.diff(block.indptr)) * arriving[block.indices]
    return _weighted_logs(block.data + jumps, block.data + jumps) - _weighted_logs(jumps, jumps)


def _lifted_logs(
    block: sp.csr_array, start: int, shares: sp.csr_array, reduced: sp.csr_array, landing: sp.csr_array
) -> float:
    """Σ Fᵢⱼ log P̂ᵢⱼ over the block's links."""
    flux, total = block.tocoo(), 0.0
    links_at_once = max(_ENTRIES_AT_ONCE // reduced.shape[0], 1)
    for first in range(0, flux.nnz, links_at_once):
        part = slice(first, first + links_at_once)
        lifted = ((shares[flux.row[part]] @ reduced) * landing[flux.col[part]]).sum(axis=1)
        total += _weighted_logs(flux.data[part], lifted)
    return total
