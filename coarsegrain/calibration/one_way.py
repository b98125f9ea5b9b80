"""Weights between the regions of a directed map, under which a random walk relaxes at the right speed.

One-way streets make walkers gather in some places and avoid others. One solve gives their *occupancy*: where
they are after a random time of about the slowest relaxation time. Weighing each arc by the occupancy of its
tail gives the true traffic across each border.

That traffic splits into a symmetric part, which spreads the walkers, and a net flow, which carries them
along. Summing over regions makes the first several times too strong, just as on an undirected map, and it is
lowered by the same calibration. The net flow stays, so the small walk has the true occupancy of every region.
Whatever a region no longer sends to others becomes its self-loop.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.calibration.weights import fitted_links
from coarsegrain.linalg.algebra import indicator, laplacian, row_sums, scaled
from coarsegrain.linalg.pencil import Pencil

RESIDUAL = 1e-6
"""Where an iterative solve stops. The net flows are small differences of the traffic in both directions."""


def walk_of(arcs: sp.csr_array, masses: np.ndarray | None = None) -> Pencil:
    """The walk that leaves each node at rate 1, along the `arcs` (n, n) by their weights.

    The `masses` (n,) are by default the nodes' total weights out. A dead end then has the mean of those.
    """
    strengths = row_sums(arcs)
    if masses is None:
        masses = np.where(strengths > 0, strengths, strengths.mean() or 1.0)
    flux = scaled(arcs, masses / np.where(strengths > 0, strengths, 1))
    return Pencil(laplacian(flux), masses, False, "smallest", conserving=True)


def relaxation_time(arcs: sp.csr_array, rates: np.ndarray) -> float:
    """About the slowest relaxation time, in steps, from the `rates` (k,) of the Laplacian of A + Aᵀ."""
    return float(2 * row_sums(arcs).mean() / rates[0]) if len(rates) else 1.0


def one_way_weights(
    arcs: sp.csr_array, labels: np.ndarray, rates: np.ndarray, averages: np.ndarray, seed: int
) -> sp.csr_array:
    """Calibrate the arcs between m regions.

    Args:
        arcs: A, the (n, n) weights.
        labels: (n,) each node's region.
        rates: (k,) the slowest rates of the Laplacian of A + Aᵀ.
        averages: (m, k) the regions' averages of those modes, each of unit length beforehand.
        seed: For the eigensolver of a large network.

    Returns:
        (m, m) non-negative weights on the arcs between regions and on the diagonal. Each row has about the
        region's true total.
    """
    regions, walk = indicator(labels), walk_of(arcs)
    totals = sp.csr_array(regions.T @ arcs @ regions)
    between = totals.tocoo()
    crosses = (between.row != between.col) & (between.data > 0)
    tails, heads = between.row[crosses], between.col[crosses]
    if not len(tails):
        return totals
    summed = sp.csr_array((between.data[crosses], (tails, heads)), totals.shape)
    summed = sp.csr_array(summed + summed.T)
    fitted = fitted_links(summed, np.bincount(labels).astype(float), rates, averages, seed)[0]
    factors = fitted[tails, heads] / summed[tails, heads]

    density = _density(walk, 1 / relaxation_time(arcs, rates))
    traffic = sp.csr_array(regions.T @ scaled(arcs, density) @ regions)
    forth, back = traffic[tails, heads], traffic[heads, tails]
    # A net flow that exceeds the calibrated traffic leaves the border one-way.
    both_ways = np.maximum(factors * (forth + back), np.abs(forth - back))
    both_ways = np.where(back > 0, both_ways, forth)
    chances = (both_ways + forth - back) / 2 / np.bincount(labels, density * walk.weights)[tails]

    strengths = totals.sum(axis=1)
    weights = sp.csr_array((chances * strengths[tails], (tails, heads)), totals.shape)
    return sp.csr_array(weights + sp.diags_array(np.maximum(strengths - weights.sum(axis=1), 0)))


def _density(walk: Pencil, rate: float) -> np.ndarray:
    """(n,) the occupancy over the masses, for walkers who start by mass and stop at this `rate`.

    It solves (Kᵀ + rate W) h = rate w, and is 1 everywhere if each node's arcs in and out balance.
    """
    leak = rate * walk.weights
    if walk.can_be_factored:
        return walk.factorise(leak).solve(leak, transpose=True)
    from scipy.sparse.linalg import gcrotmk

    pivots = walk.matrix.diagonal() + leak
    system = sp.diags_array(1 / pivots) @ (walk.matrix.T + sp.diags_array(leak))
    density, failed = gcrotmk(system, leak / pivots, np.ones(len(leak)), rtol=RESIDUAL)
    if failed:
        raise ConvergenceError("the walkers' occupancy had not converged; `reduce: galerkin` does without it")
    return np.maximum(density, leak / pivots)  # no node has less than the walkers who start there
