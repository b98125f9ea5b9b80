"""The experiments on steady states: the same loads on the full network and on the small one.

A *load* is a current into each node, and the small network gets its sum over each group. The potentials of a
perfect model would be the groups' averages of the true ones, and its flows the true totals across each
border. Both networks are linear, so a few random loads estimate the root mean square error under all loads of
their kind. The loads are drawn apart from those of the fit. Here n counts nodes, m groups, e links between
groups and s loads.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.calibration.aims import Potentials, Resistances
from coarsegrain.calibration.flows import group_loads, random_potentials
from coarsegrain.calibration.loads import LOADS_AT_ONCE, GroupedNetwork, SteadyStates, circuits_of
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import balanced, potentials

TEST_LOADS = 32
"""The random loads of one test. Its errors are then within about a tenth of those under all possible
loads."""


@dataclass(frozen=True, eq=False)
class FlowComparison:
    true: SteadyStates
    small: SteadyStates
    masses: np.ndarray

    @property
    def flow_error(self) -> float:
        """The root mean square error of the flows across borders, over that of the flows."""
        return _relative_error(self.small.flows, self.true.flows)

    @property
    def potential_error(self) -> float:
        """The same for the groups' potentials, each weighed by its mass."""
        roots = np.sqrt(self.masses)[:, None]
        return _relative_error(roots * self.small.potentials, roots * self.true.potentials)


def compared_flows(
    full: GroupedNetwork, small: Pencil, spread: sp.sparray, loads: np.ndarray
) -> FlowComparison:
    """Apply the same loads to the nodes and to the groups.

    Args:
        full: The network and its groups.
        small: The network of the m groups.
        spread, loads: (n, j) and (j, s). Their product is the current into each node.

    Returns:
        Both networks' potentials (m, s) and flows (e, s), with the relative errors of each kind.
    """
    true, quotient = full.steady_states(spread, loads), full.quotient
    found = potentials(small, balanced(small, true.sources))
    weights, between = np.zeros(len(quotient.tails)), ~quotient.to_ground
    if between.any():
        weights[between] = -small.matrix[quotient.tails[between], quotient.heads[between]]
    if small.ground is not None:
        weights[quotient.to_ground] = small.ground[quotient.tails[quotient.to_ground]]
    flows = weights[:, None] * (quotient.incidence @ found)
    return FlowComparison(true, SteadyStates(true.sources, found, flows), full.masses)


def group_transfers(full: GroupedNetwork, seed: int) -> tuple[sp.sparray, np.ndarray]:
    """Loads on whole groups, of the kind that the fit uses: the `spread` (n, m) and the `loads` (m, s)."""
    return full.means.T, group_loads(full, TEST_LOADS, np.random.default_rng([seed, 1]))


def node_loads(full: GroupedNetwork, seed: int) -> tuple[sp.sparray, np.ndarray]:
    """Random loads on single nodes, which no fit sees: the `spread` (n, n) and the `loads` (n, s)."""
    weights = full.pencil.weights
    signs = np.random.default_rng([seed, 2]).choice(np.array([-1, 1], np.int8), (len(weights), TEST_LOADS))
    return sp.diags_array(np.sqrt(weights / weights.mean())), signs


def lost_potentials(full: GroupedNetwork, seed: int) -> float:
    """The share of the variance of the nodes' potentials, under random loads, that lies within groups."""
    fields = random_potentials(full.pencil, LOADS_AT_ONCE, seed)
    whole = (full.pencil.weights @ fields**2).sum()
    return float(max(1 - (full.masses @ (full.means @ fields) ** 2).sum() / whole, 0)) if whole else 0.0


def compared_resistances(true: Resistances, small: Pencil) -> tuple[np.ndarray, np.ndarray]:
    """Measure the effective resistances between terminals on the small network.

    Args:
        true: Those of the full network, from `terminal_resistances`.
        small: The network of the groups.

    Returns:
        The true resistances and the small network's, each (pairs,). A pair that it does not connect has ∞.
    """
    found = true.measured(potentials(small, balanced(small, true.sources)))
    circuits = np.r_[circuits_of(small, true.groups), 0]
    pairs = np.triu(true.targets > 0)
    return true.targets[pairs], np.where(circuits[:, None] == circuits, found, np.inf)[pairs]


def compared_potentials(true: Potentials, small: Pencil) -> tuple[np.ndarray, np.ndarray]:
    """Solve the small network under loads whose true potentials are known.

    Args:
        true: The s loads and the full network's response, from `smooth_responses`.
        small: The network of the m groups.

    Returns:
        Its potentials (m, s), and the relative error under each load (s,).
    """
    found = potentials(small, balanced(small, true.sources))
    misses, wholes = ((true.norms * each**2).sum(axis=0) for each in (found - true.targets, true.targets))
    return found, np.sqrt(misses / wholes)


def _relative_error(found: np.ndarray, true: np.ndarray) -> float:
    unit = np.abs(true).max(initial=0)  # the squares of extreme units would overflow
    if not unit:
        return 0.0
    return float(np.linalg.norm((found - true) / unit) / np.linalg.norm(true / unit))
