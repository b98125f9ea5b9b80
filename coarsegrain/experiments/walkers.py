"""The share of random walkers that a small network puts in the wrong group.

Walkers start on all nodes in proportion to their masses, and cross each link at the rate of its weight over
the node's mass. Let J[a, b] be the share that starts in group a and is in group b at time t. The *misplaced*
share is the total variation distance ½ Σ |J − J̃| between the full and the small network. It is the least
share of walkers that would have to be moved to make the two agree.

One column of J costs a run of the full network, so a large one is followed for a sample of the groups only.
Each sampled column is divided by its chance of being drawn, which makes the sum unbiased (Horvitz and
Thompson 1952). No walker is simulated, so there is no other noise.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coarsegrain.linalg.algebra import diagonal, indicator, product, scaled
from coarsegrain.linalg.heat import heat_in_groups
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.propagation import propagated

FEWEST_SAMPLED = 16
"""With half as many groups the figure is often a fifth off, and with twice as many it dominates the run."""
CHEAP_WORK = 2_000_000
"""Columns times entries that cost a few milliseconds. A small network is followed for more groups, or all."""
BORROWED = 0.02
"""The share of all mass that hubs may borrow. It halves the work on a social graph, and moves the figure by
under a tenth of a point. That error grows with this share, and the work falls only as its square root."""
ACCURACY = 3e-3
"""Of the shares that are followed. The figure is shown to a tenth of a point, and is seldom under 3%."""


class Walks(NamedTuple):
    times: np.ndarray
    """(T,) the times of the comparison, which may be rounded."""
    groups: np.ndarray
    """(k,) the groups that were followed."""
    misplaced: np.ndarray
    """(T,) the misplaced share at each time."""
    full_stay: np.ndarray
    """(T, k) the chance that a walker who starts in the group is in it at each time."""
    small_stay: np.ndarray


def compared_walks(full: Pencil, small: Pencil, labels: np.ndarray, times: np.ndarray, seed: int) -> Walks:
    """Follow the walkers of both networks.

    Args:
        full: The Laplacian (n, n) of a directed or undirected network, with its masses.
        small: That of the groups, (m, m).
        labels: (n,) each node's group.
        times: (T,) positive and increasing.
        seed: For the sample of groups.
    """
    shares = small.weights / small.weights.sum()
    count = max(FEWEST_SAMPLED, CHEAP_WORK // max(full.matrix.nnz, 1))
    groups, chances = _sampled_groups(small, count, seed)
    targets = np.zeros((len(shares), len(groups)))
    targets[groups, np.arange(len(groups))] = 1

    if not full.hermitian:  # whole numbers of a common stride share one Krylov space
        mantissas, exponents = np.frexp(times)
        times = np.ldexp(np.round(16 * mantissas) / 16, exponents)
    elif len(groups) < len(shares):
        full = _with_slower_hubs(full, labels)
    true = _chances_of_arrival(full, labels, targets, times)
    predicted = _chances_of_arrival(small, np.arange(len(shares)), targets, times)
    misplaced = (shares @ np.abs(true - predicted)) @ (1 / chances) / 2
    own = np.s_[:, groups, np.arange(len(groups))]
    return Walks(times, groups, np.minimum(misplaced, 1), true[own], predicted[own])


def _with_slower_hubs(pencil: Pencil, labels: np.ndarray) -> Pencil:
    """The network in which the fastest nodes have borrowed mass from their neighbours, and so are slower.

    This is selective mass scaling, as in explicit structural dynamics. A hub is at the mean of its
    neighbours almost at once, so it hardly matters which of them holds the mass. But the fastest node sets
    the length of the series. Every group keeps its mass.
    """
    masses, degrees = pencil.weights, diagonal(pencil.matrix)
    rates = degrees / masses
    order = np.argsort(-rates)
    # With the limit at the k-th rate, the k fastest nodes need this much more mass.
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = np.cumsum(degrees[order]) / rates[order] - np.cumsum(masses[order])
    limit = rates[order[np.count_nonzero(needed <= BORROWED * masses.sum()) - 1]]
    if not limit > 0:
        return pencil
    per_link = np.maximum(1 / limit - 1 / np.maximum(rates, limit), 0)
    gained = degrees * per_link
    lent = gained - product(pencil.matrix, per_link)
    changed = masses + gained - np.minimum(lent, masses / 2)
    changed *= (np.bincount(labels, masses) / np.bincount(labels, changed))[labels]
    return replace(pencil, weights=changed)


def _chances_of_arrival(
    pencil: Pencil, labels: np.ndarray, targets: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """(T, m, k) the chance that a walker from each group is in each target group."""
    if pencil.hermitian:
        return heat_in_groups(pencil, labels, targets, times, ACCURACY)
    shares = pencil.weights / np.bincount(labels, pencil.weights)[labels]
    averaging = scaled(indicator(labels), shares).T.tocsr()
    return propagated(Chain(pencil), targets[labels], averaging, times, accuracy=ACCURACY)


def _sampled_groups(small: Pencil, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` groups or all of them, and the chance that each had of being drawn.

    The chances follow the number of walkers that a group can hold. The draw is systematic along the rates of
    leaving, so that it has slow and fast groups in their due proportions.
    """
    size = len(small.weights)
    if count >= size:
        return np.arange(size), np.ones(size)
    leaving = diagonal(small.matrix)
    importance = small.weights / small.weights.sum()
    if not small.hermitian and leaving.any():  # walkers gather where more weight leads in than out
        importance = importance + np.maximum(-small.matrix.sum(axis=0), 0) / leaving.sum()
    chances = _capped(importance, count)
    order = np.lexsort((leaving / small.weights, chances == 1))
    marks = np.arange(count) + np.random.default_rng(seed).random()
    places = np.searchsorted(np.cumsum(chances[order]), marks).clip(max=size - 1)
    groups = np.unique(order[places])
    return groups, chances[groups]


def _capped(importance: np.ndarray, count: int) -> np.ndarray:
    """Chances that sum to `count`, in proportion to `importance` but none above 1."""
    is_certain = np.zeros(len(importance), bool)
    while True:
        rest = np.where(is_certain, 0, importance)
        chances = np.where(is_certain, 1, rest / rest.sum() * (count - is_certain.sum()))
        if chances.max() <= 1:
            return chances
        is_certain |= chances > 1
