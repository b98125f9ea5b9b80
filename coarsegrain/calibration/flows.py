"""Weights for steady flows: the right flow across each border, and the right potential in each group.

Weights that are fitted to slow modes get the potentials right and the flows wrong. Summed weights do the
opposite: they share a transfer fairly among parallel borders, but are far too stiff. So both are fitted at
once, under loads on whole groups. In a power grid, the flows under those loads are the zonal power transfer
distribution factors (PTDF).
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import using_threads
from coarsegrain.calibration.aims import Flows, Potentials
from coarsegrain.calibration.fit import least_squares
from coarsegrain.calibration.loads import GroupedNetwork
from coarsegrain.linalg.algebra import indicator

MOST_LOADS = 96
"""With more groups than this, as many random mixtures of their loads are fitted. Each link still meets that
many equations. With a few dozen the fit follows their noise, and more only cost time."""
POTENTIAL_EMPHASIS = 0.5
"""The weight of the potentials' misfit beside that of the flows. Near 0, the potentials are several times off
for a little gain in the flows. Far above 1, the flows are hardly better than with summed weights."""
STEPS = 150
"""The fit has levelled off by then on grids of up to a few hundred groups."""


def flow_weights(full: GroupedNetwork, alone: np.ndarray | None, seed: int) -> np.ndarray:
    """The weights (e,) of the links of `full.quotient`.

    A link between two of the nodes `alone` is one real line. It keeps its weight, even a negative one, and
    so does such a node's link to ground. All other weights are positive.
    """
    quotient = full.quotient
    if not len(quotient.summed):
        return quotient.summed
    kept = _kept_lines(full, alone)
    with using_threads(1):
        return least_squares(quotient, [flow_aim(full, group_loads(full, seed))], STEPS, kept)


def group_loads(full: GroupedNetwork, seed: int) -> np.ndarray:
    """(m, s) loads in which one group feeds all those of its component alike, or else feeds the ground."""
    quotient = full.quotient
    size, parts = quotient.size, quotient.parts
    loads = (
        np.eye(size)
        if size <= MOST_LOADS
        else np.random.default_rng(seed).standard_normal((size, MOST_LOADS))
    )
    excess = indicator(parts).T @ loads * (quotient.floating / np.bincount(parts))[:, None]
    return loads - excess[parts]


def flow_aim(full: GroupedNetwork, loads: np.ndarray) -> Flows:
    """The full network's border flows and group potentials under `loads` (m, s), each spread by mass."""
    responses = full.responses(full.means.T, loads, sp.vstack([full.means, full.borders], format="csr"))
    averages, flows = responses[: len(loads)], responses[len(loads) :]
    # The potentials are in the units of the weights, so their squares could overflow.
    unit = np.abs(averages).max(initial=0) or 1.0
    total = (full.masses @ (averages / unit) ** 2).sum() or 1.0
    norms = POTENTIAL_EMPHASIS * full.masses[:, None] / total / unit / unit
    return Flows(Potentials(loads, averages, norms), flows)


def _kept_lines(full: GroupedNetwork, alone: np.ndarray | None) -> np.ndarray | None:
    if alone is None:
        return None
    quotient = full.quotient
    node_of = np.full(quotient.size + 1, -1)
    node_of[full.labels[alone]] = alone
    is_kept = (node_of[quotient.tails] >= 0) & ((node_of[quotient.heads] >= 0) | quotient.to_ground)
    kept = np.full(len(is_kept), np.nan)
    if is_kept.any():
        kept[is_kept] = full.borders[np.flatnonzero(is_kept), node_of[quotient.tails[is_kept]]]
    return kept
