"""Weights for steady flows: the right flow across each border, and the right potential in each group.

Weights that are fitted to slow modes get the potentials right and the flows wrong. Summed weights do the
opposite: they share a transfer fairly among parallel borders, but are far too stiff. So both are fitted at
once, under loads on whole groups. In a power grid, the flows under those loads are the zonal power transfer
distribution factors (PTDF).
"""

from dataclasses import replace

import numpy as np

from coarsegrain._util.threads import using_threads
from coarsegrain.calibration.aims import Flows, Potentials
from coarsegrain.calibration.fit import least_squares
from coarsegrain.calibration.loads import GroupedNetwork, SteadyStates
from coarsegrain.linalg.algebra import indicator, laplacian, magnitudes, plus_diagonal
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import balanced, potentials

MOST_LOADS = 96
"""With more groups than this, as many random mixtures of their loads are fitted. Each link still meets that
many equations. With a few dozen the fit follows their noise, and more only cost time."""
POTENTIAL_EMPHASIS = 0.4
"""The weight of the potentials' misfit beside that of the flows. Near 0, the potentials are several times off
for a little gain in the flows. Far above 1, the flows are hardly better than with summed weights."""
STEPS = 150
"""The fit has levelled off by then on grids of up to a few hundred groups. Far fewer would stop it early, and
more cost time in proportion."""


def flow_weights(full: GroupedNetwork, alone: np.ndarray | None, seed: int) -> np.ndarray:
    """Fit the weights to the flows and the potentials under loads on whole groups.

    Args:
        full: The network and its groups.
        alone: The nodes that are groups of their own, if any. A link between two of them is one real line. It
            keeps its weight, even a negative one, and so does such a node's link to ground.
        seed: For the loads, if the groups are too many to get one each.

    Returns:
        (e,) the weights of the links of `full.quotient`. All but those that were kept are positive.
    """
    quotient = full.quotient
    states = full.steady_states(full.means.T, group_loads(full, MOST_LOADS, np.random.default_rng(seed)))
    with using_threads(1):
        return least_squares(quotient, [flow_aim(states, full.masses)], STEPS, _kept_lines(full, alone))


def group_loads(full: GroupedNetwork, most: int, rng: np.random.Generator) -> np.ndarray:
    """(m, s) loads in which one group feeds all those of its component alike, or else feeds the ground.

    If there are more than `most` groups, the loads are that many random mixtures of those.
    """
    quotient = full.quotient
    size, parts = quotient.size, quotient.parts
    loads = np.eye(size) if size <= most else rng.standard_normal((size, most))
    excess = indicator(parts).T @ loads * (quotient.floating / np.bincount(parts))[:, None]
    return loads - excess[parts]


def flow_aim(states: SteadyStates, masses: np.ndarray) -> Flows:
    """The aim of matching the full network's `states`."""
    unit = np.abs(states.potentials).max(initial=0) or 1.0  # the squares of extreme units would overflow
    total = (masses @ (states.potentials / unit) ** 2).sum() or 1.0
    norms = POTENTIAL_EMPHASIS * masses[:, None] / total / unit / unit
    return Flows(Potentials(states.sources, states.potentials, norms), states.flows)


def random_potentials(pencil: Pencil, count: int, seed: int) -> np.ndarray:
    """(n, count) the potentials under random loads on all nodes, with each link taken by its size.

    Two nodes are near in them if slow, wide loads cannot tell them apart. The largest value is 1.
    """
    if pencil.signed:
        stiffness, ground = laplacian(magnitudes(pencil.matrix)), pencil.ground
        if ground is not None:
            ground = np.abs(ground)
            stiffness = plus_diagonal(stiffness, ground)
        pencil = replace(pencil, matrix=stiffness, ground=ground)
    noise = np.random.default_rng(seed).standard_normal((len(pencil.weights), count))
    found = potentials(pencil, balanced(pencil, noise * np.sqrt(pencil.weights)[:, None]))
    return found / (np.abs(found).max() or 1.0)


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
