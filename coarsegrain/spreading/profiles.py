"""Coordinates under which nodes are near if outbreaks reach them at the same times, and as hard.

A model on groups gives all the members of a group one chance of being infected. It goes wrong by as much as
their true chances differ, so the groups should follow snapshots of real outbreaks. That is the idea of proper
orthogonal decomposition, with groups in place of basis vectors.

The trial outbreaks need only the right shapes, so they advance a whole generation of cases at a time, as in
the Reed–Frost model. Some start everywhere, and tell hubs from the fringe. The others each start in one
community, and tell the communities apart.
"""

from collections.abc import Callable, Iterator
from operator import call
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.components import components
from coarsegrain.linalg.spmm import products
from coarsegrain.multilevel.regions.start import regions
from coarsegrain.spreading.outbreak import threshold

EVEN_RATES = (2.2, 3.5)
"""The rates of the even starts, over the threshold. Slower outbreaks hardly leave the densest core, and
faster ones reach everyone within a few generations."""
LOCAL_RATE = 3.0
"""The same for the local starts. A much slower one stays in its community, and a much faster one leaves at
once."""
EVEN_START, LOCAL_START = 0.005, 0.05
"""The chances of being a first case. With far fewer, the generations would run out before the peak."""
EVEN_WEIGHT = 1.8
"""How much an even start counts beside a local one. More helps even starts, at the cost of local ones."""
GROUPS_PER_COMMUNITY = 9
"""With fewer groups than this, a community has too few to tell its hubs from its fringe."""
MOST_COMMUNITIES = 22
"""Each costs a trial outbreak, and finer ones mix too fast to matter."""
SPARE_COMMUNITIES = 1.7
"""So many times more communities are sought than used. With 1, the small ones would be joined to large ones
that they hardly belong to. With far more, the large ones would be cut up."""
BATCH = 8
"""The trials that share one pass over the contacts. They fill one vector register."""
SNAPSHOTS = 7
"""They are two generations apart. That is enough for the slowest trial to pass its peak on a social graph."""
LINGERING = 0.3
"""The share of one snapshot that carries into the next. Without it, a bipartite graph's sides would
alternate."""
DIMENSIONS = 24
"""The principal components that are kept. Half as many blur the communities, and more slow the clustering."""


def outbreak_profiles(contacts: sp.csr_array, directed: bool, size: int) -> np.ndarray:
    """Points (n, d) for k-means into about `size` groups.

    `contacts` (n, n) has the contact from i to j at (i, j). If it is `directed`, outbreaks also run against
    the arcs, since a group should be as alike in whom it infects as in who infects it.
    """
    count = min(max(size // GROUPS_PER_COMMUNITY, 2), MOST_COMMUNITIES)
    jobs: list[Callable[[], Any]] = [
        lambda: largest_communities(contacts + contacts.T if directed else contacts, count),
        lambda: sp.csr_array(contacts * threshold(contacts), dtype=np.float32),
    ]
    communities, scaled = parallel_map(call, jobs)
    even = np.full((contacts.shape[0], len(EVEN_RATES)), EVEN_START, np.float32)
    starts = np.hstack([even, np.float32(LOCAL_START) * communities])
    rates = np.r_[EVEN_RATES, np.full(communities.shape[1], LOCAL_RATE)]
    weights = np.where(np.arange(len(rates)) < len(EVEN_RATES), EVEN_WEIGHT, 1)

    exposures = [scaled, scaled.T.tocsr()] if directed else [scaled]
    trials = [
        _snapshots(exposure, starts[:, batch], rates[batch], weights[batch])
        for exposure in exposures
        for batch in spans(len(rates), BATCH)
    ]
    points = np.empty((len(starts), 0), np.float32)
    for _ in range(SNAPSHOTS):
        points = _principal(np.hstack([points, *parallel_map(next, trials)]))
    return points.astype(float)


def largest_communities(links: sp.csr_array, count: int) -> np.ndarray:
    """(n, c) True where a node is in each of the `count` largest communities of the symmetric `links`."""
    nodes = links.shape[0]
    wanted = min(
        round(SPARE_COMMUNITIES * count) + int(components(links, symmetric=True).max()), nodes
    )  # each component takes one
    labels = regions(links, np.ones(nodes), None, np.zeros(nodes, np.int32), np.array([wanted]))
    largest = np.argsort(-np.bincount(labels), kind="stable")[:count]
    return labels[:, None] == largest


def _snapshots(
    exposure: sp.csr_array, starts: np.ndarray, rates: np.ndarray, weights: np.ndarray
) -> Iterator[np.ndarray]:
    """The new cases (n, s) of s outbreaks that begin at `starts` (n, s), in every second generation.

    The generations between are nearly the mean of their neighbours.
    """
    count = len(rates)
    starts = np.pad(starts, ((0, 0), (0, BATCH - count)))
    factors = np.pad(-rates, (0, BATCH - count)).astype(np.float32)
    susceptible, reached, active = 1 - starts, starts, starts
    while True:
        for _ in range(2):
            pressure = products(exposure, reached, slice(0, BATCH))(slice(0, len(starts)))
            further = starts - susceptible * np.expm1(factors * pressure)
            active = further - reached + LINGERING * active
            reached = further
        norms = np.sqrt(np.einsum("ns,ns->s", active, active)[:count]).clip(1e-30)
        # Each snapshot counts alike, until its outbreak dies down.
        vigour = np.clip(2 * np.einsum("ns->s", active)[:count] / np.einsum("ns->s", reached)[:count], 0, 1)
        yield active[:, :count] * (weights * np.sqrt(vigour) / norms).astype(np.float32)


def _principal(points: np.ndarray) -> np.ndarray:
    """The points (n, d) along their leading principal axes."""
    if points.shape[1] <= DIMENSIONS:
        return points
    mean = points.mean(axis=0).astype(float)
    scatter = (points.T @ points).astype(float) - len(points) * np.outer(mean, mean)
    return points @ np.linalg.eigh(scatter)[1][:, -DIMENSIONS:].astype(np.float32)
