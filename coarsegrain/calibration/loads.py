"""Loads on the full network of n nodes, and its responses to them as its m groups see them.

A *load* is a current into each node, and the response is the potentials X with K X = load. The groups see
three things of it: the sum of the currents into each, the average of its potentials, and the total flow
across each border. Sums and flows obey Kirchhoff's current law on the groups exactly, so a small network can
be asked to match them. They are the targets of a fit, and the truth in a test. Each load costs one solve of
the full network.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

from coarsegrain.calibration.aims import Potentials, Resistances, resistances_from
from coarsegrain.calibration.network import Network
from coarsegrain.linalg.algebra import (
    diagonal,
    group_sums,
    indicator,
    laplacian,
    magnitudes,
    of_groups,
    scaled,
)
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import balanced, floating, potentials

LOADS_AT_ONCE = 16
"""The loads of one solve. More would hold more arrays of n rows, and fewer would solve more slowly."""
MOST_TERMINALS = 1000
"""Each terminal costs a solve of the full network, and each pair an entry of a dense array."""
LOAD_WIDTH = 0.15
"""The share of the mass that a smooth load covers. A much narrower one would vary within single groups, which
no small model can follow. Much wider ones would all be alike."""
MOST_NODES_FOR_LOADS = 300_000
"""Steady loads need a factor of the whole network, which beyond this size takes longer than the rest of a
run."""
LEAST_RESISTANCE = 1e-10
"""A resistance below this share of the potentials that it is the difference of is lost in their rounding."""


class SteadyStates(NamedTuple):
    """A network under s loads, as its groups see it."""

    sources: np.ndarray
    """(m, s) the current into each group."""
    potentials: np.ndarray
    """(m, s) each group's average."""
    flows: np.ndarray
    """(e, s) the total along each link of the quotient, from its tail to its head."""


@dataclass(frozen=True, eq=False)
class GroupedNetwork:
    """The full network, and the group of each node."""

    pencil: Pencil
    """The symmetric network of n nodes, with their masses and any links to ground."""
    labels: np.ndarray
    """(n,) the group of each node, 0..m-1."""

    @cached_property
    def masses(self) -> np.ndarray:
        """(m,)."""
        return np.bincount(self.labels, self.pencil.weights)

    @cached_property
    def sums(self) -> sp.csr_array:
        """(m, n) adds up the currents into each group."""
        return sp.csr_array(indicator(self.labels).T)

    @cached_property
    def means(self) -> sp.csr_array:
        """(m, n) averages the potentials of each group, by mass. Its transpose spreads a group's load."""
        return sp.csr_array(scaled(self.sums, 1 / self.masses, self.pencil.weights))

    @cached_property
    def quotient(self) -> Network:
        """The network of the groups, with the summed magnitudes of the links between them."""
        if self.pencil.signed:
            links = group_sums(magnitudes(self.pencil.matrix), self.labels)
        else:
            links = self.pencil.links_between(self.labels)
        return Network.of(abs(links), self.masses, self._summed_ground())

    @cached_property
    def borders(self) -> sp.csr_array:
        """(e, n) maps the nodes' potentials to the total flow along each of the quotient's links."""
        lines, quotient = self.pencil.matrix.tocoo(), self.quotient
        is_cut = (self.labels[lines.row] < self.labels[lines.col]) & (lines.data != 0)
        tails, heads, weights = lines.row[is_cut], lines.col[is_cut], -lines.data[is_cut]
        links = quotient.link_numbers(self.labels[tails], self.labels[heads])
        shape = len(quotient.tails), len(self.labels)
        borders = sp.csr_array((np.r_[weights, -weights], (np.r_[links, links], np.r_[tails, heads])), shape)
        if self.pencil.ground is None:
            return borders
        nodes = np.flatnonzero(self.pencil.ground)
        links = quotient.link_numbers(self.labels[nodes], np.full(len(nodes), quotient.size))
        return borders + sp.csr_array((self.pencil.ground[nodes], (links, nodes)), shape)

    def _summed_ground(self) -> np.ndarray | None:
        """(m,) the groups' links to ground, each limited to what the rest of its group can feed into it.

        A boundary that is held by a penalty of 1e30 would otherwise pin its whole group.
        """
        if self.pencil.ground is None:
            return None
        ground, weights = np.abs(self.pencil.ground), self.pencil.weights
        least = np.full(len(self.masses), np.inf)
        np.minimum.at(least, self.labels, ground / weights)
        degrees = np.abs(diagonal(laplacian(self.pencil.matrix)))
        limits = np.where(degrees > 0, least[self.labels] * weights + degrees, np.inf)
        return self.sums @ np.minimum(ground, limits)

    def seen_by_groups(self, currents: np.ndarray, node_potentials: np.ndarray) -> SteadyStates:
        return SteadyStates(
            self.sums @ currents, self.means @ node_potentials, self.borders @ node_potentials
        )

    def steady_states(self, spread: sp.sparray, loads: np.ndarray) -> SteadyStates:
        """The states under the currents `spread` (n, j) @ `loads` (j, s), which are first balanced."""
        batches = []
        for columns in spans(loads.shape[1], LOADS_AT_ONCE):
            currents = balanced(self.pencil, spread @ loads[:, columns])
            batches.append(self.seen_by_groups(currents, potentials(self.pencil, currents)))
        return SteadyStates(*map(np.hstack, zip(*batches, strict=True)))


def smooth_responses(full: GroupedNetwork, count: int, rng: np.random.Generator) -> Potentials | None:
    """A grounded network's steady potentials under smooth loads, each around a random node.

    The slowest modes of an uneven medium lie in its badly conducting pockets, and say nothing of the rest.
    These loads reach every part, and each counts alike.

    Args:
        full: The network and its m groups.
        count: The number of loads.
        rng: Draws their centres.

    Returns:
        The groups' currents and mean potentials, each (m, count), as an aim. None without a ground, or where
        the solves would cost too much.
    """
    pencil, weights = full.pencil, full.pencil.weights
    if pencil.ground is None or len(weights) > MOST_NODES_FOR_LOADS or not pencil.can_be_factored:
        return None
    drained = weights * ~floating(pencil)[pencil.components]
    loads, links = np.zeros((len(weights), count), np.float32), magnitudes(pencil.matrix)
    for load, centre in zip(loads.T, rng.choice(len(weights), count, p=drained / drained.sum()), strict=True):
        # In a plane, the mass within a distance grows with its square, so this is a bell curve.
        outwards = breadth_first_order(links, centre, return_predecessors=False)
        nearer = np.cumsum(weights[outwards]) - weights[outwards]
        load[outwards] = np.exp(-nearer / (LOAD_WIDTH * weights[outwards].sum()))
    sources, averages, _ = full.steady_states(sp.diags_array(weights), loads)
    peaks = np.abs(averages).max(axis=0)
    sources, averages = sources / peaks, averages / peaks
    return Potentials(sources, averages, full.masses[:, None] / (full.masses @ averages**2) / count)


def circuits_of(pencil: Pencil, nodes: np.ndarray) -> np.ndarray:
    """Numbers that agree where a current can pass between two `nodes`. Those that reach ground get 0."""
    parts = pencil.components[nodes]
    return np.where(floating(pencil)[parts], parts + 1, 0)


def terminal_resistances(full: GroupedNetwork, terminals: np.ndarray | None, seed: int) -> Resistances | None:
    """The true effective resistances between terminals, and from each to the ground, if any.

    Args:
        full: The network and its groups.
        terminals: (t,) the indices of nodes that are groups of their own.
        seed: For the sample that is taken of more than `MOST_TERMINALS`.

    Returns:
        An aim whose targets are (t + 1, t + 1), with the ground last. None if there is no resistance to
        measure.
    """
    if terminals is None or not len(terminals):
        return None
    if len(terminals) > MOST_TERMINALS:
        terminals = np.sort(np.random.default_rng(seed).choice(terminals, MOST_TERMINALS, replace=False))
    count, circuits = len(terminals), np.r_[circuits_of(full.pencil, terminals), 0]
    # The last terminal of each circuit, or else the ground, takes the others' currents back.
    references = of_groups(np.arange(count + 1), circuits)[circuits[:-1]]
    loads = np.eye(count) - (np.arange(count)[:, None] == references)
    if not loads.any():
        return None
    spread = indicator(terminals, len(full.labels)).T
    batches = spans(count, LOADS_AT_ONCE)
    responses = np.hstack([potentials(full.pencil, spread @ loads[:, batch])[terminals] for batch in batches])
    targets = resistances_from(responses)
    sizes = np.r_[np.abs(responses).max(axis=0), 0]
    targets *= (circuits[:, None] == circuits) & (targets > LEAST_RESISTANCE * (sizes[:, None] + sizes))
    groups = full.labels[terminals]
    sources = np.zeros((len(full.masses), count))
    sources[groups] = loads
    return Resistances(groups, sources, references, targets) if targets.any() else None
