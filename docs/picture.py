"""Draws the README's picture: `python docs/picture.py`."""

from pathlib import Path

import networkx as nx
import numpy as np

import coarsegrain as cg
from coarsegrain.report.svg import INK, MUTED, Canvas

graph = nx.les_miserables_graph()
result = cg.coarsen(graph, size=10)
layout = nx.spring_layout(graph, k=0.45, iterations=400, weight=None, seed=3)
places = np.array([layout[name] for name in result.nodes])
places = (places - places.min(axis=0)) / np.ptp(places, axis=0) * [360, 240] + 20
colours = np.array([f"hsl({group * 137.5 % 360:.0f} 55% 58%)" for group in range(result.size)])
canvas = Canvas(860, 320)


def draw(points, weights, masses, fills):
    for a, b in zip(*np.triu(weights, 1).nonzero(), strict=True):
        canvas.line(points[a], points[b], stroke=MUTED, stroke_width=0.5 * weights[a, b] ** 0.5, opacity=0.4)
    for (x, y), mass, fill in zip(points, masses, fills, strict=True):
        canvas.add("circle", cx=x, cy=y, r=4.5 * mass**0.5, fill=fill, stroke="white")


draw(places, nx.to_numpy_array(graph, list(result.nodes)), np.ones(len(places)), colours[result.labels])
draw(result.restrict(places) + [460, 0], result.graph.toarray(), result.masses, colours)
off = result.report["behaviour"]["diffusion_error"]
canvas.text(430, 140, "→", font_size=32)
canvas.text(200, 300, f"Les Misérables: {len(places)} characters", fill=INK, font_size=14)
caption = f"{result.size} groups; slow diffusion is off by {off:.1%}"
canvas.text(640, 300, caption, fill=INK, font_size=14)
Path(__file__).with_name("picture.svg").write_text(str(canvas), "utf-8")
