"""The terminal states of a chain: the traps in which its walks end up, such as mature cell types.

A trap is a set of states with much flux inside, and only a trickle to any other such set. The states are
joined along their links, strongest stationary flux first, as in single-linkage clustering. When two clusters
meet, the *prominence* of the weaker is its strongest flux over that of the link that joins them. Noise makes
peaks of small prominence, and traps stand out by orders of magnitude. This is clustering by persistence
(Chazal, Guibas, Oudot and Skraba, J. ACM 2013), and it needs no eigenvector.

A trap's terminal states are its heaviest, since a walk that has reached those has surely arrived.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.closed_classes import TRANSIENT, off_diagonal
from coarsegrain.linalg.components import components

PROMINENCE = 20.0
"""Peaks of noise reach about 5 on neighbour graphs of cells, and their terminal types 100 and more."""
LEAST_SHARE = 0.005
"""A trap holds this share of its closed class's states. Without it, a few outliers that cling to each other
are one; with much more, a rare cell type is missed."""
MOST_STATES, MOST_SHARE = 30, 0.2
"""A trap has at most this many terminal states, as in CellRank, and this share of its own. Many more reach
out to where the fate is still open, and a single one takes a walk long to find."""


def terminal_sets(flux: sp.csr_array, masses: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
    """The indices of each trap's terminal states, heaviest trap first. Every closed class has one at least.

    Args:
        flux: (n, n) the stationary flux along each link.
        masses: (n,) the stationary distribution.
        classes: (n,) each state's closed class, or `TRANSIENT`.
    """
    recurrent = classes != TRANSIENT
    traps = _traps(flux, np.where(recurrent, np.bincount(classes + 1)[classes + 1], 0))
    has_trap = np.zeros(classes.max() + 1, bool)
    has_trap[[classes[trap[0]] for trap in traps]] = True
    others = np.flatnonzero(recurrent & ~has_trap[classes])
    others = others[np.argsort(classes[others], kind="stable")]
    if len(others):
        traps += np.split(others, np.flatnonzero(np.diff(classes[others])) + 1)
    traps.sort(key=lambda trap: -masses[trap].sum())
    counts = [min(MOST_STATES, max(int(MOST_SHARE * len(trap)), 1)) for trap in traps]
    return [
        trap[np.argsort(-masses[trap], kind="stable")[:count]]
        for trap, count in zip(traps, counts, strict=True)
    ]


def _traps(flux: sp.csr_array, class_sizes: np.ndarray) -> list[np.ndarray]:
    """The states of each prominent cluster, as it was when it first met another."""
    tails, heads, strengths = _spanning_tree(flux)
    size = len(class_sizes)
    parents, counts, peaks = list(range(size)), [1] * size, flux.diagonal().tolist()
    holds_trap, traps = [False] * size, []

    def root(state: int) -> int:
        while parents[state] != state:
            parents[state] = parents[parents[state]]
            state = parents[state]
        return state

    for link, (tail, head, strength) in enumerate(
        zip(tails.tolist(), heads.tolist(), strengths, strict=True)
    ):
        pair = root(tail), root(head)
        least = LEAST_SHARE * class_sizes[tail]
        if all(peaks[each] > PROMINENCE * strength and counts[each] >= least for each in pair):
            joined = sp.csr_array((np.ones(link), (tails[:link], heads[:link])), shape=flux.shape)
            clusters = components(joined)
            traps += [np.flatnonzero(clusters == clusters[each]) for each in pair if not holds_trap[each]]
            holds_trap[pair[0]] = True
        large, small = sorted(pair, key=lambda each: -counts[each])
        if counts[small] >= least or counts[large] < least:  # outliers lend no prominence to a large cluster
            peaks[large] = max(peaks[large], peaks[small])
        parents[small], counts[large] = large, counts[large] + counts[small]
        peaks[large], holds_trap[large] = max(peaks[large], strength), holds_trap[large] or holds_trap[small]
    return traps


def _spanning_tree(flux: sp.csr_array) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """The ends and the mean flux of the links of the strongest spanning forest, strongest first."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    links = sp.csr_array(sp.triu(off_diagonal(flux) + off_diagonal(flux).T) / 2)
    links.eliminate_zeros()
    tree = sp.coo_array(minimum_spanning_tree(-links))
    order = np.argsort(tree.data, kind="stable")
    return tree.row[order], tree.col[order], (-tree.data[order]).tolist()
