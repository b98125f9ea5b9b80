"""A node's star of links, and the random links that replace it when the node is removed.

With the neighbours sorted heaviest first, the exact clique joins each to all before it, and those links sum
to its share of the pivot times their weight. Here that sum is split among a few draws, each of which picks an
earlier neighbour in proportion to its weight. So the mean is exact, and the neighbours stay connected.

The `EXACT` heaviest neighbours are joined exactly, without draws. In circuit theory the exact step is the
star-mesh transform, and `reduction` gives the source of the sampled one.
"""

from typing import NamedTuple

import numpy as np

from coarsegrain._util.jit import kernel

DRAWS = 2
"""The heavier neighbours that each one is joined to. With one, slow vectors get five times the error in
energy. Three halve that error, and take three times as long on a mesh."""
FAINT = 0.015
"""A link below this share of the degrees at both its ends gets one draw. Without that, faint links multiply
until they take most of the time. At three times this share, the error in the rates triples."""
EXACT = 4
"""The heaviest neighbours, this many, get their exact clique. That one link more halves a road map's
error."""
GOLDEN = 0.6180339887498949
"""The step from one draw's random offset to the next. It spreads the draws more evenly than chance would."""
GONE = 1.0
"""Any number but 0: the mark of a removed node in `Star.sums`."""


class Star(NamedTuple):
    """Room for one node's distinct neighbours."""

    sums: np.ndarray
    """(n,) 0 between uses, or GONE."""
    nodes: np.ndarray
    weights: np.ndarray
    sorted_nodes: np.ndarray
    sorted_weights: np.ndarray
    """Heaviest first."""
    heavier: np.ndarray
    """The sum of the weights before each in that order."""


class Clique(NamedTuple):
    """Room for the links that replace a star. Their ends are places in its sorted order."""

    ones: np.ndarray
    others: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    """The number of these links at each place."""


@kernel(_nrt=False, forceinline=True)
def sort_star(star: Star, count: int) -> float:
    """Order the star, heaviest first, and return the sum of its links.

    Counting ranks takes count² steps without a branch. Nodes with many links are the last to be removed.
    """
    for place in range(count):
        weight, rank = star.weights[place], np.uint64(0)
        for other in range(count):
            rank += np.uint64(
                (star.weights[other] > weight) | ((star.weights[other] == weight) & (other < place))
            )
        star.sorted_nodes[rank], star.sorted_weights[rank] = star.nodes[place], weight
    total = 0.0
    for place in range(count):
        star.heavier[place] = total
        total += star.sorted_weights[place]
    star.heavier[count] = total
    return total


@kernel(_nrt=False, forceinline=True)
def _add(clique: Clique, links: int, one: int, other: int, weight: float) -> int:
    at = np.uint64(links)
    clique.ones[at], clique.others[at], clique.weights[at] = one, other, max(weight, 1e-300)
    clique.counts[np.uint64(one)] += 1
    clique.counts[np.uint64(other)] += 1
    return links + 1


@kernel(_nrt=False, forceinline=True)
def sample_clique(
    degrees: np.ndarray, star: Star, count: int, pivot: float, offset: float, clique: Clique
) -> int:
    """Join each node of a sorted star to heavier ones, from a random `offset`. Counts the links."""
    links, per_pivot = 0, 1 / pivot
    for place in range(count):
        share, clique.counts[place] = star.sorted_weights[place] * per_pivot, 0
        if place < EXACT:
            for other in range(place):
                links = _add(clique, links, place, other, share * star.sorted_weights[other])
            continue
        # Stratified: the draws are evenly spaced along the heavier weights.
        offset += GOLDEN
        offset -= np.floor(offset)
        own_degree = degrees[np.uint32(star.sorted_nodes[place])]
        draws = 1 if star.sorted_weights[place] < FAINT * min(pivot, own_degree) else DRAWS
        spacing = star.heavier[place] / draws
        for draw in range(draws):
            aim, chosen = (offset + draw) * spacing, 0
            for other in range(1, place):
                chosen += star.heavier[other] <= aim
            links = _add(clique, links, place, chosen, share * spacing)
    return links
