"""The reduced graph as a map: a named circle for each group, at its coordinates where it has any."""

import textwrap
import unicodedata
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.formatting import shortened
from coarsegrain.report.attributes import coordinates
from coarsegrain.report.colouring import GREY, Colouring, by_neighbours, colouring, heading
from coarsegrain.report.groups import Groups, Moves
from coarsegrain.report.layout import backbone, gathered, medians, spread_out, stress_layout
from coarsegrain.report.svg import INK, MUTED, Canvas, Figure

WIDTH, MARGIN = 980, 48
"""In pixels. The margin leaves room for circles and names at the edge."""
LEAST_HEIGHT, USUAL_HEIGHT, MOST_HEIGHT = 300, 620, 860
"""In pixels. Only a map with coordinates may be higher than usual."""
MOST_CIRCLES = 300
"""More could not be told apart, and the layout's time grows as the cube."""
MOST_LABELS = 50
"""More names would cover the map."""
MOST_DOTS = 8000
"""More nodes add to the size of the page, and nothing to the picture."""
LINE_LENGTH, LINE_HEIGHT = 16, 14
"""Of a name, in characters and in pixels."""
SLIGHT_EXIT, MAIN_EXIT = 0.02, 0.15
"""A chain's move is never drawn below the first share of its group's exits, and always from the second."""
RATE_PLACES = (0.7, 0.55, 0.82, 0.4, 0.25)
"""How far along its arrow a rate may stand. It takes the first place where it covers nothing."""
MOST_RATES = 40
"""With more arrows, their rates would cover each other, and are left to the tooltips."""
MUTUAL, NEGLIGIBLE = 0.8, 0.1
"""If the weaker direction has the first share of the stronger, the two are drawn as one line. If it has no
more than the second, it is not drawn."""
BERING_STRAIT = 191
"""In degrees east."""


@dataclass(frozen=True, eq=False)
class _Circles:
    """k groups, heaviest first, in pixels."""

    groups: np.ndarray
    places: np.ndarray
    radii: np.ndarray
    height: int


def draw_map(groups: Groups, colour: str | None = None, y_down: bool = False) -> Figure:
    """`colour` names a node attribute. `y_down` says that the coordinates are a screen's."""
    dots = _node_places(groups, y_down)
    # A node table may list many nodes that have no links, and their mass would hide the rest.
    hides_some = groups.strengths.any() and groups.moves is None
    linked = groups.strengths > 0 if hides_some else np.ones(len(groups.labels), bool)
    masses = groups.masses * np.bincount(groups.labels, linked) / groups.counts
    drawn = np.argsort(-masses, kind="stable")
    captions = ["A circle's area is its group's mass, and a line's width is the weight between two groups."]
    # Each group of a chain shows where it leads, even if it has no stationary mass, and so no flux.
    moves = groups.moves if len(masses) <= MOST_LABELS else None
    if moves:
        captions = [
            "A circle's area is its group's stationary mass. An arrow's width is its share of the exits."
        ]
    if not linked.all():
        captions.append(f"Nodes without links ({np.count_nonzero(~linked):,}) add nothing to the area.")
    if dots is not None:
        dots, height = _fitted(dots, MOST_HEIGHT, stretch=1)
        centres = medians(dots, groups.labels, (groups.strengths / (groups.strengths.max() or 1)) ** 2)
        drawn = drawn[np.isfinite(centres[drawn, 0])]
        captions.append("The dots are nodes.")
        if unplaced := len(centres) - len(drawn):
            captions.append(f"Groups without coordinates ({unplaced:,}) are left out.")
    weights = sp.csr_array(abs(groups.graph)) if moves is None else _shares_of_exits(moves)
    if len(drawn) > MOST_CIRCLES:
        drawn = drawn[:MOST_CIRCLES]
        weights, masses = gathered(weights, masses, drawn)
        captions.append(
            f"The {MOST_CIRCLES} heaviest groups are drawn, each with the lighter groups nearest to it."
        )
    else:
        weights, masses = weights[drawn][:, drawn], masses[drawn]
    links = weights.toarray()
    np.fill_diagonal(links, 0)
    shown = backbone(links + links.T)
    if moves:
        shown |= np.maximum(links, links.T) >= MAIN_EXIT
        is_labelled = int(np.count_nonzero(shown & (links >= SLIGHT_EXIT))) <= MOST_RATES
        if is_labelled:
            captions.append(f"The numbers are {moves.meaning}.")
        links[links < SLIGHT_EXIT] = 0
        if np.count_nonzero(shown & (links > 0)) < weights.count_nonzero():
            captions.append("Rare moves are left out.")
    elif (shown & (links > 0)).sum() < (links > 0).sum():
        captions.append("Only each group's strongest links are shown.")

    least_radius = 4 if len(drawn) <= MOST_LABELS else 2
    if moves:  # a transient group has no mass, and its arrows must still be told apart
        least_radius = 9
    if dots is None:
        radii = _radii(masses, 130, least_radius)
        most_height = min(USUAL_HEIGHT, 240 + 20 * len(drawn))
        places, height = _fitted(stress_layout(shown, radii / 25), most_height, stretch=2)
        places = spread_out(places, radii, np.array([WIDTH, height]))
    else:  # smaller circles leave the dots in view
        radii, places = _radii(masses, 0.08 * height + 25, least_radius), centres[drawn]
    circles = _Circles(drawn, places, radii, height)
    colours = colouring(groups, colour) or by_neighbours(len(groups.masses), drawn, places)
    legend = _legend_places(colours)

    canvas = Canvas(WIDTH, height + (legend[-1][1] + 16 if legend else 0))
    if dots is not None:
        _draw_dots(canvas, dots, np.where(linked, colours.fills[groups.labels], GREY))
    if moves:
        _draw_moves(canvas, groups, moves, circles, links * shown, is_labelled)
    else:
        _draw_links(canvas, groups, circles, links, shown)
    for group, (x, y), radius in zip(drawn, places, radii, strict=True):
        tip = _tooltip(groups, group, colours.attribute)
        canvas.add(
            "circle", tip, cx=x, cy=y, r=radius, fill=colours.fills[group], stroke="white", opacity=0.9
        )
    _draw_names(canvas, groups, circles)
    if legend:
        _draw_legend(canvas, colours, legend, height)
        summary = "commonest" if colours.attribute in groups.categories else "mean"
        captions.append(f"The colour is the members' {summary} {heading(str(colours.attribute))}.")
    return Figure("Map of the groups", " ".join(captions), str(canvas))


def _radii(masses: np.ndarray, whole: float, least: float) -> np.ndarray:
    """In pixels, with areas by mass. All the mass would have the radius `whole`, but no circle exceeds 40."""
    shares = masses / (masses.sum() or 1)
    radii = np.sqrt(shares) * min(whole, 40 / (shares.max() or 1) ** 0.5)
    return np.maximum(radii, least)


def _node_places(groups: Groups, y_down: bool) -> np.ndarray | None:
    """(n, 2) with y running down, and NaN for a node that has none. None unless most nodes have a place."""
    if not (axes := coordinates(groups.attributes)):
        return None
    places = np.column_stack([groups.attributes[axes.across], groups.attributes[axes.up]]).astype(float)
    given = np.isfinite(places).all(axis=1)
    if given.mean() < 0.5 or not np.ptp(places[given], axis=0).any():
        return None
    places[~given] = np.nan
    if axes.on_globe:  # equirectangular, and true at the middle latitude
        around = np.sort(places[given, 0] % 360)
        gaps = np.diff(around, append=around[0] + 360)
        # A region is cut on its far side, and the whole world in the Bering Strait.
        west = around[(gaps.argmax() + 1) % len(around)] if gaps.max() > 60 else BERING_STRAIT
        middle = (places[given, 1].min() + places[given, 1].max()) / 2
        places[:, 0] = (places[:, 0] % 360 - west) % 360 * np.cos(np.radians(middle))
    return places if y_down and not axes.on_globe else places * [1, -1]


def _fitted(places: np.ndarray, most_height: int, stretch: float) -> tuple[np.ndarray, int]:
    """The places in pixels, and the height that they need. One axis is stretched by `stretch` at most."""
    low, high = np.nanmin(places, axis=0), np.nanmax(places, axis=0)
    extent = np.maximum(high - low, 1e-9 * (high - low).max() or 1)
    scales = (np.array([WIDTH, most_height]) - 2 * MARGIN) / extent
    scales = np.minimum(scales, stretch * scales.min())
    height = max(round(extent[1] * scales[1]) + 2 * MARGIN, LEAST_HEIGHT)
    return (places - (low + high) / 2) * scales + [WIDTH / 2, height / 2], height


def _draw_dots(canvas: Canvas, dots: np.ndarray, fills: np.ndarray) -> None:
    chosen = np.flatnonzero(np.isfinite(dots[:, 0]))
    if len(chosen) > MOST_DOTS:
        chosen = np.random.default_rng(0).choice(chosen, MOST_DOTS, replace=False)
    width = float(np.clip(190 / len(chosen) ** 0.5, 2.2, 6))
    for fill in sorted(set(fills[chosen].tolist()), key=lambda each: (each != GREY, each)):
        path = "".join(f"M{x:.0f} {y:.0f}h0" for x, y in dots[chosen[fills[chosen] == fill]].tolist())
        canvas.add("path", d=path, stroke=fill, stroke_width=width, stroke_linecap="round", opacity=0.6)


def _draw_links(
    canvas: Canvas, groups: Groups, circles: _Circles, links: np.ndarray, shown: np.ndarray
) -> None:
    """About equal flows both ways are one line. Others are arrows, less any much weaker reverse."""
    is_mutual = np.minimum(links, links.T) >= MUTUAL * np.maximum(links, links.T)
    if groups.directed:
        arrows = shown & ~is_mutual & (links > NEGLIGIBLE * links.T)
        lines = np.triu(shown & is_mutual)
    else:
        arrows, lines = np.zeros_like(shown), np.triu(shown)
    names = [shortened(str(name), 40) for name in groups.names[circles.groups]]
    widths = 0.5 + min(6, 40 / len(links) ** 0.5) * np.sqrt(links / (links.max() or 1))
    for a, b in zip(*np.nonzero(arrows | lines), strict=True):
        tip = f"{names[a]} {'→' if arrows[a, b] else '–'} {names[b]}: {links[a, b]:.4g}"
        _draw_link(canvas, circles, (a, b), float(widths[a, b]), tip, arrows[a, b], arrows[b, a])


def _shares_of_exits(moves: Moves) -> sp.csr_array:
    rates = sp.csr_array(moves.rates.maximum(0))
    return sp.csr_array(sp.diags_array(1 / np.maximum(rates.sum(axis=1), 1e-300)) @ rates)


def _draw_moves(
    canvas: Canvas, groups: Groups, moves: Moves, circles: _Circles, shares: np.ndarray, is_labelled: bool
) -> None:
    """An arrow for each move that has a share, with its rate on its outer side."""
    names = [shortened(str(name), 40) for name in groups.names[circles.groups]]
    rates, labels = moves.rates[circles.groups][:, circles.groups].toarray(), []
    for a, b in zip(*np.nonzero(shares), strict=True):
        tip = f"{names[a]} → {names[b]}: {rates[a, b]:.4g}"
        width = 0.6 + 3.4 * float(shares[a, b])
        if ends := _draw_link(canvas, circles, (a, b), width, tip, is_arrow=True, has_twin=shares[b, a] > 0):
            labels.append((-shares[a, b], f"{rates[a, b]:.2g}", ends))
    taken = np.c_[circles.places, circles.radii, circles.radii]  # middles and half sizes
    for _, words, (start, stop, aside) in sorted(labels, key=lambda each: each[0]) if is_labelled else ():
        half = np.array([_text_width(words) / 2 + 1, LINE_HEIGHT / 2])
        spots = start + np.outer(RATE_PLACES, stop - start) + aside * (np.abs(aside) @ half + 3)
        is_free = ~(np.abs(spots[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2).any(axis=1)
        if is_free.any():
            x, y = spots[is_free.argmax()]
            taken = np.r_[taken, [[x, y, *half]]]
            canvas.label(x, y, words)


def _draw_link(
    canvas: Canvas,
    circles: _Circles,
    pair: tuple[int, int],
    width: float,
    tip: str,
    is_arrow: bool,
    has_twin: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """From one circle's rim to another's; an arrow with a twin keeps to its side.

    Returns its ends and the unit vector to that side, or None if the circles touch.
    """
    (start, stop), radii = circles.places[list(pair)], circles.radii[list(pair)]
    length = float(np.hypot(*(stop - start)))
    if length <= radii.sum():
        return None
    along = (stop - start) / length
    aside = np.array([-along[1], along[0]])
    shift = aside * (2 + 0.7 * width) if is_arrow and has_twin else 0.0
    start, stop = start + shift + along * radii[0], stop + shift - along * radii[1]
    if is_arrow:
        tail = stop - along * (5 + 1.6 * width)
        canvas.polygon(stop, tail + aside * (2 + width), tail - aside * (2 + width), fill=MUTED, opacity=0.5)
        stop = tail
    canvas.line(start, stop, tip=tip, stroke=MUTED, stroke_width=width, opacity=0.35)
    return start, stop, aside


def _draw_names(canvas: Canvas, groups: Groups, circles: _Circles) -> None:
    """Heaviest first, each name goes where it covers no other: on a large circle, or beside a small one."""
    taken = np.empty((0, 4))  # the middles and the half sizes of the names so far
    for index, group in enumerate(circles.groups[: 2 * MOST_LABELS]):
        if len(taken) == MOST_LABELS:
            break
        name = shortened(str(groups.names[group]), 100)
        lines = textwrap.wrap(name, LINE_LENGTH, max_lines=2, placeholder="…") or [""]
        half = np.array([max(map(_text_width, lines)) / 2 + 2, len(lines) * LINE_HEIGHT / 2])
        spot = _spot_for_name(circles, index, half, taken)
        if spot is None:
            continue
        x, y = spot
        taken = np.r_[taken, [[x, y, *half]]]
        for row, line in enumerate(lines):
            canvas.label(x, y - half[1] + (row + 0.5) * LINE_HEIGHT, line)


def _spot_for_name(circles: _Circles, index: int, half: np.ndarray, taken: np.ndarray) -> np.ndarray | None:
    """The best middle for a box of the half size `half`: on the circle, below, above, right or left of it."""
    radius, corner = circles.radii[index], np.array([WIDTH, circles.height])
    directions = np.array([[0, 0], [0, 1], [0, -1], [1, 0], [-1, 0]])
    spots = np.clip(circles.places[index] + directions * (radius + half), half, corner - half)

    # A spot costs the depth to which the box would reach into other circles.
    gaps = np.linalg.norm(np.maximum(np.abs(spots[:, None] - circles.places) - half, 0), axis=2)
    costs = np.delete(np.maximum(circles.radii - gaps, 0), index, axis=1).sum(axis=1)
    costs[costs > max(radius, 6)] = np.inf  # it would seem to name another circle
    fits_on_circle = radius > min(half[0] - 4, 16)
    costs[0] = -1 if fits_on_circle else np.inf
    overlaps_name = (np.abs(spots[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2).any(axis=1)
    costs[overlaps_name] = np.inf
    return spots[costs.argmin()] if costs.min() < np.inf else None


def _text_width(text: str) -> float:
    """In pixels at the map's font size, with room for a wide font."""
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 12.5
    return 8.8 if character.isupper() else 6.9


def _draw_legend(canvas: Canvas, colours: Colouring, places: list[tuple[float, int]], top: int) -> None:
    for (x, y), (fill, meaning) in zip(places, colours.legend, strict=True):
        canvas.add("rect", x=x, y=top + y - 6, width=12, height=12, rx=3, fill=fill)
        canvas.text(x + 17, top + y, meaning, "start", fill=INK)
    canvas.text(0, top + places[0][1], heading(str(colours.attribute)), "start", font_weight=600)


def _legend_places(colours: Colouring) -> list[tuple[float, int]]:
    """Each entry's place below the map."""
    left = _text_width(heading(colours.attribute or "")) + 24
    x, y, places = left, 10, []
    for _, meaning in colours.legend:
        width = _text_width(meaning) + 32
        if x + width > WIDTH:
            x, y = left, y + 20
        places.append((x, y))
        x += width
    return places


def _tooltip(groups: Groups, group: int, attribute: str | None) -> str:
    facts = f"Group {group}: {groups.counts[group]:,} nodes, mass {groups.masses[group]:.4g}"
    if attribute in groups.categories:
        facts += f", {groups.majority(attribute, group)}"
    return f"{shortened(str(groups.names[group]), 60)}\n{facts}\n{groups.listed(group, 5)}"
