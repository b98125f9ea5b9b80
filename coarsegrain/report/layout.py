"""Where the circles of a map go, and which of their links are worth drawing."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from coarsegrain.linalg.algebra import indicator

LINKS_PER_CIRCLE = 3
"""About how many lines are drawn for each circle. With many more, a map turns into a hairball."""
LAYOUT_STEPS, MEDIAN_STEPS, SPREADING_STEPS = 60, 10, 20
"""The steps of the three iterations. None need converge, since a picture is right to a few pixels."""
NEAR = 5
"""In pixels. A node that is nearer to the median pulls no harder, or the median would stick to it."""


def medians(places: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(m, 2) each group's weighted geometric median in pixels, by Weiszfeld's steps; NaN if it has no place.

    The weights are at most 1. A mean would put a group with a few far members where it has none.
    """
    size = labels.max() + 1
    given = np.isfinite(places[:, 0])
    x, y = places[given].T
    labels, weights = labels[given], weights[given] + 1e-15
    pulls = weights
    for _ in range(MEDIAN_STEPS):
        totals = np.bincount(labels, pulls, size)
        with np.errstate(invalid="ignore"):
            across = np.bincount(labels, pulls * x, size) / totals
            down = np.bincount(labels, pulls * y, size) / totals
        pulls = weights / np.sqrt((x - across[labels]) ** 2 + (y - down[labels]) ** 2 + NEAR**2)
    return np.column_stack([across, down])


def gathered(weights: sp.csr_array, masses: np.ndarray, hubs: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """The weights (k, k) and masses (k,) once each group has joined the nearest of the k groups `hubs`.

    Nearness counts links. Groups that reach no hub are left out.
    """
    _, _, nearest = csgraph.dijkstra(
        weights, directed=False, indices=hubs, return_predecessors=True, unweighted=True, min_only=True
    )
    position = np.full(len(masses), len(hubs))
    position[hubs] = np.arange(len(hubs))
    owners = np.where(nearest < 0, len(hubs), position[np.maximum(nearest, 0)])
    cells = indicator(owners, len(hubs) + 1)[:, :-1]
    return sp.csr_array(cells.T @ weights @ cells), cells.T @ masses


def backbone(links: np.ndarray) -> np.ndarray:
    """(k, k) which of the symmetric weights `links` (k, k) to draw.

    Those are all of a sparse graph's. Of a dense one, they are each group's strongest and a spanning tree.
    """
    count = len(links)
    if np.count_nonzero(links) <= 2 * LINKS_PER_CIRCLE * count:
        return links > 0
    ranks = np.unique(-links, return_inverse=True)[1].reshape(links.shape) + 1.0
    kept = csgraph.minimum_spanning_tree(ranks * (links > 0)).toarray() > 0
    strongest = np.argsort(ranks, axis=1, kind="stable")[:, : LINKS_PER_CIRCLE - 1]
    np.put_along_axis(kept, strongest, True, axis=1)
    return (kept | kept.T) & (links > 0)


def stress_layout(linked: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """(k, 2) by stress majorisation (Gansner, Koren and North 2004), from classical scaling.

    A link is as long as 1 plus the radii at its ends, so that large circles get room.
    """
    count = len(linked)
    if count < 3:
        return np.column_stack([np.arange(count), np.zeros(count)])
    wanted = csgraph.shortest_path(sp.csr_array(linked * (1 + radii[:, None] + radii)), directed=False)
    wanted[np.isinf(wanted)] = 1 + 0.6 * wanted[np.isfinite(wanted)].max()  # components lie side by side
    places = _classical_scaling(wanted)
    places += np.random.default_rng(0).normal(0, 0.05, (count, 2))  # parts circles that coincide

    # The stress is Σ (gap − wanted)² / wanted². Each step minimises a quadratic that lies above it.
    springs = 1 / (wanted**2 + np.eye(count)) - np.eye(count)
    inverse = np.linalg.inv(np.diag(springs.sum(axis=1)) - springs + 1 / count)
    for _ in range(LAYOUT_STEPS):
        pulls = springs * wanted / _gaps(places)
        places = inverse @ (pulls.sum(axis=1)[:, None] * places - pulls @ places)
    return places @ np.linalg.svd(places, full_matrices=False)[2].T  # the long axis lies across


def _classical_scaling(distances: np.ndarray) -> np.ndarray:
    """(k, 2) the two leading principal coordinates of points that are so far apart."""
    centred = distances**2 - (distances**2).mean(axis=0)
    values, vectors = np.linalg.eigh(centred.mean(axis=1)[:, None] - centred)
    return vectors[:, -2:] * np.sqrt(np.abs(values[-2:]) / 2)


def _gaps(places: np.ndarray) -> np.ndarray:
    squares = (places**2).sum(axis=1)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * places @ places.T, 1e-12))


def spread_out(places: np.ndarray, radii: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """Nudge overlapping circles apart, within the rectangle from the origin to `corner`."""
    clearance = min(18, 40 / len(radii) ** 0.5)
    room = (radii[:, None] + radii + clearance) * (1 - np.eye(len(radii)))
    for _ in range(SPREADING_STEPS):
        pushes = np.maximum(room / _gaps(places) - 1, 0) / 3
        places = places + pushes.sum(axis=1)[:, None] * places - pushes @ places
        places = np.clip(places, radii[:, None] + 1, corner - radii[:, None] - 1)
    return places
