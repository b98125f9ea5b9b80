"""The reduced graph as a picture."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from coarsegrain.linalg.algebra import indicator
from coarsegrain.report.svg import INK, MUTED, PALETTE, Canvas, Figure

WIDTH, HEIGHT, MARGIN = 980, 520, 44
MOST_CIRCLES, MOST_LABELS, LINKS_PER_CIRCLE = 300, 60, 3
LAYOUT_STEPS = 60


def draw_graph(
    graph: sp.csr_array, masses: np.ndarray, directed: bool, describe: Callable[[int], str]
) -> Figure:
    """`describe` gives a group's tooltip."""
    weights, groups = sp.csr_array(abs(graph)), np.arange(len(masses))
    caption = "A circle's area is its group's mass, and a line's width is the weight between two groups."
    if len(masses) > MOST_CIRCLES:
        groups = np.argsort(-masses, kind="stable")[:MOST_CIRCLES]
        weights, masses = _gathered(weights, masses, groups)
        caption += (
            f" The {MOST_CIRCLES} heaviest groups are drawn, each with the lighter groups nearest to it."
        )
    links = weights.toarray()
    np.fill_diagonal(links, 0)
    shown = _backbone(links + links.T)
    if (shown & (links > 0)).sum() < (links > 0).sum():
        caption += " Only each group's strongest links are shown."
    count = len(masses)
    radii = np.maximum(
        min(38, 170 / count**0.5) * np.sqrt(masses / (masses.max() or 1)), 9 if count <= MOST_LABELS else 2
    )
    places = _spread_out(_fitted(_layout(shown)), radii)
    canvas = Canvas(WIDTH, HEIGHT)
    if directed:  # an arrow much weaker than its reverse is left out
        shown = shown & (links > 0.1 * links.T)
    sources, targets = np.nonzero(shown if directed else np.triu(shown))
    widths = 0.5 + min(6, 40 / count**0.5) * np.sqrt(links[sources, targets] / (links.max() or 1))
    for a, b, width in zip(sources, targets, widths.tolist(), strict=True):
        tip = f"{groups[a]} {'→' if directed else '–'} {groups[b]}: {links[a, b]:.4g}"
        _link(canvas, places[[a, b]], radii[[a, b]], width, directed, bool(shown[b, a]), tip)
    for index in np.argsort(-radii, kind="stable"):
        (x, y), group = places[index], int(groups[index])
        canvas.add("circle", describe(group), cx=x, cy=y, r=radii[index], fill="#cfe2f5", stroke=PALETTE[0])
        if count <= MOST_LABELS:
            canvas.text(x, y, str(group), fill=INK, font_size=11, pointer_events="none")
    return Figure("The reduced graph", caption, str(canvas), wide=True)


def _gathered(weights: sp.csr_array, masses: np.ndarray, hubs: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """Each group joins the hub that is fewest links away; those that reach none are left out."""
    nearest = csgraph.dijkstra(weights, False, hubs, True, unweighted=True, min_only=True)[2]
    position = np.full(len(masses), len(hubs))
    position[hubs] = np.arange(len(hubs))
    owners = np.where(nearest < 0, len(hubs), position[np.maximum(nearest, 0)])
    cells = indicator(owners, len(hubs) + 1)[:, :-1]
    return sp.csr_array(cells.T @ weights @ cells), cells.T @ masses


def _backbone(links: np.ndarray) -> np.ndarray:
    """All links of a sparse graph; of a dense one, each group's strongest and a spanning tree."""
    count = len(links)
    if np.count_nonzero(links) <= 2 * LINKS_PER_CIRCLE * count:
        return links > 0
    ranks = np.unique(-links, return_inverse=True)[1].reshape(links.shape) + 1.0
    kept = csgraph.minimum_spanning_tree(ranks * (links > 0)).toarray() > 0
    strongest = np.argsort(ranks, axis=1, kind="stable")[:, : LINKS_PER_CIRCLE - 1]
    np.put_along_axis(kept, strongest, True, axis=1)
    return (kept | kept.T) & (links > 0)


def _layout(linked: np.ndarray) -> np.ndarray:
    """Stress majorisation on hop counts (Gansner, Koren and North 2004), from classical scaling."""
    count = len(linked)
    if count < 3:
        return np.column_stack([np.arange(count), np.zeros(count)])
    hops = csgraph.shortest_path(sp.csr_array(linked), directed=False, unweighted=True)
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


def _fitted(places: np.ndarray) -> np.ndarray:
    """Filling the canvas, stretched by a factor of two at most."""
    scales = (np.array([WIDTH, HEIGHT]) - 2 * MARGIN) / np.maximum(np.ptp(places, axis=0), 1e-9)
    middle = (places.min(axis=0) + places.max(axis=0)) / 2
    return (places - middle) * np.minimum(scales, 2 * scales.min()) + [WIDTH / 2, HEIGHT / 2]


def _spread_out(places: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Nudge overlapping circles apart."""
    room = (radii[:, None] + radii + min(18, 40 / len(radii) ** 0.5)) * (1 - np.eye(len(radii)))
    for _ in range(20):
        pushes = np.maximum(room / _gaps(places) - 1, 0) / 3
        places = places + pushes.sum(axis=1)[:, None] * places - pushes @ places
        places = np.clip(places, radii[:, None] + 1, [WIDTH, HEIGHT] - radii[:, None] - 1)
    return places


def _link(
    canvas: Canvas, ends: np.ndarray, radii: np.ndarray, width: float, arrow: bool, two_way: bool, tip: str
) -> None:
    along = (ends[1] - ends[0]) / max(float(np.linalg.norm(ends[1] - ends[0])), 1e-9)
    aside = np.array([-along[1], along[0]])
    start, stop = (
        ends + (aside * (2 + 0.7 * width) if arrow and two_way else 0) + along * (radii * [1, -1])[:, None]
    )
    if arrow:
        tail = stop - along * (5 + 1.6 * width)
        canvas.polygon(stop, tail + aside * (2 + width), tail - aside * (2 + width), fill=MUTED, opacity=0.7)
        stop = tail
    canvas.line(start, stop, tip=tip, stroke=MUTED, stroke_width=width, opacity=0.5)
