"""Choosing groups for the fit: split those whose insides cause the error that no weights can remove.

The small network treats each group as one junction, as if the lines inside it had no resistance. Fitted
weights make up for that where such a line is in series with a border. They cannot where current passes
through a group by several separate routes. So the fit's remaining error is traced back to the lines inside
the groups, and the worst groups are cut at their worst lines. That is adaptive refinement by the
dual-weighted residual, as in finite elements (Becker and Rannacher 2001, "An optimal control approach to a
posteriori error estimation in finite element methods").

The blame of line (u, v) with the weight w is w (x_u − x_v) (z_u − z_v), summed over the loads. Here x are the
full network's potentials under a load, and z those under the adjoint load, which is the remaining error fed
back in as currents. It is the rate at which the true responses would near the small network's if that line's
resistance shrank.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from coarsegrain._util.threads import using_threads
from coarsegrain.calibration.aims import Resistances
from coarsegrain.calibration.fit import least_squares
from coarsegrain.calibration.flows import flow_aim, group_loads
from coarsegrain.calibration.loads import GroupedNetwork, terminal_resistances
from coarsegrain.calibration.network import drop_products
from coarsegrain.linalg.algebra import indicator, of_groups, renumbered
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import balanced, potentials

Blame = Callable[[GroupedNetwork, sp.coo_array], np.ndarray]
"""From the groups and the full network's lines to the blame of each line."""

ROUNDS = 8
"""Each round costs a fit and two batches of solves. With two or three, most splits would rest on stale
blame."""
LOADS = 16
"""The loads of one round. Each round draws new ones, so their noise does not add up."""
FIT_STEPS = 30
"""A rough fit is enough to tell what weights can mend from what they cannot."""
FLOW_START = 1 / 3
"""The share of the zones that begin as plain regions. With more, the flows are less accurate. With fewer,
they gain a little, but the zones of the quiet parts grow very large."""
LEAST_START = 6
"""With fewer regions than this there are hardly any borders, and so no error to trace."""
SPLITS_PER_TERMINAL = (0.5, 1, 2)
"""The attempts, in order. The paths between t terminals of a tree meet at fewer than t junctions, and a mesh
needs a few more. Every split takes a group from the regions, which the modes then lack."""
GOOD_RESISTANCE = 0.02
"""Regions stay as they are if weights alone bring every resistance this near. The final fit must also serve
the modes, which adds to the error."""


@dataclass(frozen=True, eq=False)
class Budget:
    """How many groups each of the p parts of a network gets, and how to begin with fewer."""

    regions: Callable[[np.ndarray], np.ndarray]
    """From a number of groups for each part (p,) to connected groups (n,)."""
    parts: np.ndarray
    """(n,) each node's part, or −1 where the groups are not to be split."""
    least: np.ndarray
    """(p,) the fewest groups that `regions` may be asked for."""
    quotas: np.ndarray
    """(p,) the number of groups in the end."""


def count_by_part(parts: np.ndarray, count: int) -> np.ndarray:
    """(count,) how often each part occurs in `parts`. The part −1 is left out."""
    return np.bincount(parts + 1, minlength=count + 1)[1:]


def zones_for_flows(pencil: Pencil, budget: Budget, seed: int) -> np.ndarray:
    """Connected groups (n,) of a symmetric network, between which fitted weights give accurate flows.

    Args:
        pencil: The network, of n nodes.
        budget: How many groups each part gets, and the regions to begin with.
        seed: For the random loads.
    """
    rng = np.random.default_rng(seed)
    start = np.maximum(np.ceil(FLOW_START * budget.quotas).astype(int), np.maximum(budget.least, LEAST_START))

    def blame(full: GroupedNetwork, lines: sp.coo_array) -> np.ndarray:
        return _blame_for_flows(full, lines, rng)

    return _split(pencil, budget, np.minimum(start, budget.quotas), blame)


def regions_for_terminals(pencil: Pencil, budget: Budget, terminals: np.ndarray, seed: int) -> np.ndarray:
    """Groups (n,) with which fitted weights can keep the resistances between the nodes `terminals`.

    Where plain regions do not allow that, more and more of the groups are set aside for splits, up to two
    thirds of those that are free.

    Args:
        pencil: A symmetric network of n nodes.
        budget: How many groups each part gets, and the regions to begin with.
        terminals: (t,) the indices of nodes that those regions leave alone.
        seed: For the sample that is taken of very many terminals.
    """
    labels = renumbered(budget.regions(budget.quotas))
    true = terminal_resistances(GroupedNetwork(pencil, labels), terminals, seed)
    if true is None:
        return labels
    terminals = of_groups(np.arange(len(labels)), labels)[true.groups]  # only a sample, of very many

    def worst_error(labels: np.ndarray) -> float:
        return np.abs(_resistance_errors(GroupedNetwork(pencil, labels), terminals, true)).max()

    def blame(full: GroupedNetwork, lines: sp.coo_array) -> np.ndarray:
        return _blame_for_resistances(full, lines, terminals, true)

    counts = count_by_part(budget.parts[terminals], len(budget.quotas))
    most = np.maximum(2 * (budget.quotas - budget.least) // 3, 0)
    error = worst_error(labels)
    for share in SPLITS_PER_TERMINAL:
        if error < GOOD_RESISTANCE:
            break
        spare = np.minimum(np.ceil(share * counts).astype(int), most)
        trial = _split(pencil, budget, budget.quotas - spare, blame)
        if (trial_error := worst_error(trial)) < error:
            labels, error = trial, trial_error
    return labels


def _split(pencil: Pencil, budget: Budget, start: np.ndarray, blame: Blame) -> np.ndarray:
    """`start` (p,) regions, split in rounds until each part has its quota or no line is left inside."""
    labels, parts, rounds_left = renumbered(budget.regions(start)), budget.parts, ROUNDS
    lines = sp.coo_array(-sp.triu(pencil.matrix, 1))
    lines.eliminate_zeros()
    while True:
        room = budget.quotas - count_by_part(of_groups(parts, labels), len(budget.quotas))
        room = np.r_[np.maximum(room, 0), 0]  # the part −1 has none
        inside = np.flatnonzero((labels[lines.row] == labels[lines.col]) & (room[parts[lines.row]] > 0))
        if not len(inside):
            return labels
        with using_threads(1):
            blames = blame(GroupedNetwork(pencil, labels), lines)
        by_blame = inside[np.argsort(-blames[inside], kind="stable")]
        first_of_group = np.unique(labels[lines.row[by_blame]], return_index=True)[1]
        worst = by_blame[np.sort(first_of_group)]
        own_parts = parts[lines.row[worst]]
        is_chosen = _ranks_within(own_parts) < room[own_parts] / rounds_left
        labels = _cut_at(labels, lines, inside, worst[is_chosen])
        rounds_left = max(rounds_left - 1, 1)


def _ranks_within(classes: np.ndarray) -> np.ndarray:
    """How many earlier items are of the same class."""
    order = np.argsort(classes, kind="stable")
    ranks = np.empty(len(classes), int)
    ranks[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return ranks


def _cut_at(labels: np.ndarray, lines: sp.coo_array, inside: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Split the group of each of the lines `cuts`. A node joins the end that is nearer by resistance.

    Its shortest path to that end joins it too, so both halves are connected.
    """
    inside = inside[np.isin(labels[lines.row[inside]], labels[lines.row[cuts]])]
    lengths = sp.csr_array(
        (1 / np.abs(lines.data[inside]), (lines.row[inside], lines.col[inside])), lines.shape
    )
    ends = np.r_[lines.row[cuts], lines.col[cuts]]
    nearest = dijkstra(lengths, False, ends, return_predecessors=True, min_only=True)[2]
    return renumbered(np.where(np.isin(nearest, lines.col[cuts]), labels.max() + 1 + nearest, labels))


def _blame_for_flows(full: GroupedNetwork, lines: sp.coo_array, rng: np.random.Generator) -> np.ndarray:
    pencil, quotient = full.pencil, full.quotient
    currents = balanced(pencil, full.means.T @ group_loads(full, LOADS, rng))
    forward = potentials(pencil, currents)
    true = full.seen_by_groups(currents, forward)
    aim = flow_aim(true, full.masses)
    weights = least_squares(quotient, [aim], FIT_STEPS)
    found = quotient.solver(weights)(true.sources)

    missed_flows = true.flows - weights[:, None] * (quotient.incidence @ found)
    errors = full.borders.T @ missed_flows / (np.sum(true.flows**2) or 1.0)
    errors += full.means.T @ (aim.potentials.norms * (true.potentials - found))
    adjoint = potentials(pencil, balanced(pencil, errors))
    return lines.data * drop_products(lines.row, lines.col, forward, adjoint)


def _blame_for_resistances(
    full: GroupedNetwork, lines: sp.coo_array, terminals: np.ndarray, true: Resistances
) -> np.ndarray:
    """A resistance is its own adjoint, so the blame is each line's share of it, times the pair's error."""
    count, errors = len(terminals), np.triu(_resistance_errors(full, terminals, true))
    worst = np.argsort(-np.abs(errors), axis=None, kind="stable")[:LOADS]
    firsts, seconds = np.unravel_index(worst[errors.flat[worst] != 0], errors.shape)
    if not len(firsts):
        return np.zeros(lines.nnz)
    loads = (indicator(firsts, count + 1) - indicator(seconds, count + 1)).toarray().T[:count]
    forward = potentials(full.pencil, indicator(terminals, len(full.labels)).T @ loads)
    adjoint = forward * (-(errors[firsts, seconds] ** 3) / true.targets[firsts, seconds])
    return lines.data * drop_products(lines.row, lines.col, forward, adjoint)


def _resistance_errors(full: GroupedNetwork, terminals: np.ndarray, true: Resistances) -> np.ndarray:
    """(t + 1, t + 1) the log of each resistance over the true one, after a fit to these alone."""
    quotient, groups = full.quotient, full.labels[terminals]
    sources = indicator(groups, quotient.size).T @ true.sources[true.groups]
    aim = replace(true, groups=groups, sources=sources)
    with using_threads(1):
        weights = least_squares(quotient, [aim], 2 * FIT_STEPS, is_done=partial(aim.are_met, quotient))
        return aim.errors(quotient.solver(weights)(sources))
