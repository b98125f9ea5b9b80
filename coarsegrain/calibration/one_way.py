"""Weights between the regions of a directed map, under which a random walk relaxes at the right speed.

The arcs split into a symmetric part, which spreads the walkers, and a net flow, which carries them along.
Summing over regions makes the first several times too strong, just as on an undirected map, and it is
calibrated in the same way. The net flow across a border is a true total, so it stays. Whatever weight a
region no longer sends to others becomes its self-loop, which keeps its total and so the walkers' pace.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.calibration.weights import fitted_links


def one_way_weights(
    totals: sp.csr_array, counts: np.ndarray, rates: np.ndarray, averages: np.ndarray, seed: int
) -> sp.csr_array:
    """Calibrate the arcs between m regions.

    Args:
        totals: (m, m) the summed weights from each region to each, self-loops included.
        counts: (m,) the regions' numbers of nodes.
        rates: (k,) the slowest rates of the Laplacian of A + Aᵀ.
        averages: (m, k) the regions' averages of those modes, each of unit length beforehand.
        seed: For the eigensolver of a large network.

    Returns:
        (m, m) non-negative weights on the same arcs and on the diagonal.
    """
    arcs = sp.csr_array(totals - sp.diags_array(totals.diagonal()))
    arcs.eliminate_zeros()
    if not arcs.nnz:
        return totals
    both_ways = fitted_links(sp.csr_array(arcs + arcs.T), counts, rates, averages, seed)[0]
    tails, heads = arcs.tocoo().coords
    pair_totals, net_flows = both_ways[tails, heads], arcs.data - arcs[heads, tails]
    # A net flow that exceeds the pair's fitted weight leaves the border one-way.
    arcs.data = np.maximum((pair_totals + net_flows) / 2, np.maximum(net_flows, 0))
    loops = np.maximum(totals.sum(axis=1) - arcs.sum(axis=1), 0)
    return sp.csr_array(arcs + sp.diags_array(loops))
