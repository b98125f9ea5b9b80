"""Where the circles of a map go, and which of their links are worth drawing."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from coarsegrain.linalg.algebra import indicator

LINKS_PER_CIRCLE = 3
LAYOUT_STEPS = 60
MEDIAN_STEPS = 10


def medians(places: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(m, 2) each group's weighted geometric median in pixels, by Weiszfeld's steps; NaN if it has no place.

    The weights are at most 1. A mean would put a group with a few far members where it has none.
    """
    given, size = np.isfinite(places[:, 0]), labels.max() + 1
    (x, y), labels = places[given].T, labels[given]
    pulls = weights = weights[given] + 1e-15
    for _ in range(MEDIAN_STEPS):
        with np.errstate(invalid="ignore"):
            across, down = (
                np.bincount(labels, pulls * each, size) / np.bincount(labels, pulls, size) for each in (x, y)
            )
        pulls = weights / np.sqrt((x - across[labels]) ** 2 + (y - down[labels]) ** 2 + 25)
    return np.column_stack([across, down])


def gathered(weights: sp.csr_array, masses: np.ndarray, hubs: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """Each group joins the hub that is fewest links away; those that reach none are left out."""
    nearest = csgraph.dijkstra(weights, False, hubs, True, unweighted=True, min_only=True)[2]
    position = np.full(len(masses), len(hubs))
    position[hubs] = np.arange(len(hubs))
    owners = np.where(nearest < 0, len(hubs), position[np.maximum(nearest, 0)])
    cells = indicator(owners, len(hubs) + 1)[:, :-1]
    return sp.csr_array(cells.T @ weights @ cells), cells.T @ masses


def backbone(links: np.ndarray) -> np.ndarray:
    """All links of a sparse graph; of a dense one, each group's strongest and a spanning tree."""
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
    hops = csgraph.shortest_path(sp.csr_array(linked * (1 + radii[:, None] + radii)), directed=False)
    hops[np.isinf(hops)] = 1 + 0.6 * hops[np.isfinite(hops)].max()
    centred = hops**2 - (hops**2).mean(axis=0)
    values, vectors = np.linalg.eigh(centred.mean(axis=1)[:, None] - centred)
    places = vectors[:, -2:] * np.sqrt(np.abs(values[-2:]) / 2)
    places += np.random.default_rng(0).normal(0, 0.05, (count, 2))
    springs = 1 / (hops**2 + np.eye(count)) - np.eye(count)
    inverse = np.linalg.inv(np.diag(springs.sum(axis=1)) - springs + 1 / count)
    springs *= hops
    for _ in range(LAYOUT_STEPS):
        pulls = springs / _gaps(places)
        places = inverse @ (pulls.sum(axis=1)[:, None] * places - pulls @ places)
    return places @ np.linalg.svd(places, full_matrices=False)[2].T  # the long axis lies across


def _gaps(places: np.ndarray) -> np.ndarray:
    squares = (places**2).sum(axis=1)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * places @ places.T, 1e-12))


def spread_out(places: np.ndarray, radii: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """Nudge overlapping circles apart, within the rectangle from the origin to `corner`."""
    room = (radii[:, None] + radii + min(18, 40 / len(radii) ** 0.5)) * (1 - np.eye(len(radii)))
    for _ in range(20):
        pushes = np.maximum(room / _gaps(places) - 1, 0) / 3
        places = places + pushes.sum(axis=1)[:, None] * places - pushes @ places
        places = np.clip(places, radii[:, None] + 1, corner - radii[:, None] - 1)
    return places
