"""Draws the pictures of the README and of the guides for graphs: `python docs/pictures.py`."""

from pathlib import Path

import networkx as nx
import numpy as np
from scipy.sparse.linalg import expm_multiply

import coarsegrain as cg
from coarsegrain.report.svg import INK, Canvas

DOCS = Path(__file__).parent
DATA = DOCS.parent / "configs" / "data"
WIDTH, HEIGHT, PIXELS = 92, 64, 3
HOLES = [(26, 22, 11), (62, 44, 10), (70, 14, 6)]
SHADES = 24


def plate():
    """A square mesh with three round holes."""
    mesh = nx.grid_2d_graph(WIDTH, HEIGHT)
    for x, y, radius in HOLES:
        mesh.remove_nodes_from([node for node in list(mesh) if np.hypot(node[0] - x, node[1] - y) < radius])
    return mesh


def paint(canvas, left, places, kinds, colours):
    """One path for each colour, made of the vertical runs of nodes that have it."""
    for kind in np.unique(kinds):
        own = places[kinds == kind]
        starts = np.flatnonzero(np.r_[True, (np.diff(own, axis=0) != [0, 1]).any(axis=1)])
        lengths = np.diff(np.r_[starts, len(own)])
        runs = (
            f"M{left + PIXELS * x} {10 + PIXELS * y}h{PIXELS}v{PIXELS * length}h-{PIXELS}z"
            for (x, y), length in zip(own[starts], lengths, strict=True)
        )
        canvas.add("path", d="".join(runs), fill=colours[kind], shape_rendering="crispEdges")


def readme_picture():
    mesh = plate()
    result, places = cg.coarsen(mesh, size=150), np.array(list(mesh))
    start, time = 1.0 * (result.labels == result.labels[list(mesh).index((45, 20))]), 150
    full = expm_multiply(-time * nx.laplacian_matrix(mesh).astype(float), start)
    small = result.lift(expm_multiply(-time * result.matrix, result.restrict(start)))

    canvas = Canvas(880, 236)
    hues = [f"hsl({group * 137.5 % 360:.0f} 45% {55 + 10 * (group % 3)}%)" for group in range(result.size)]
    reds = [
        f"hsl({50 - 50 * shade / SHADES:.0f} 85% {94 - 56 * shade / SHADES:.0f}%)" for shade in range(SHADES)
    ]
    paint(canvas, 10, places, result.labels, hues)
    for left, heat in ((302, full), (594, small)):
        paint(canvas, left, places, np.minimum(SHADES * heat / full.max(), SHADES - 1).astype(int), reds)
    captions = (
        f"A mesh of {len(mesh):,} nodes in {result.size} regions",
        "Heat on the full mesh",
        "Heat on the small model",
    )
    for middle, caption in zip((148, 440, 732), captions, strict=True):
        canvas.text(middle, 222, caption, fill=INK, font_size=14)
    (DOCS / "picture.svg").write_text(str(canvas), "utf-8")
    result.figures()["diffusion"].save(DOCS / "guides" / "diffusion.svg")


def guide_pictures():
    novel = DATA / "les-miserables.csv"
    runs = {
        "communities": (cg.coarsen(novel, size=6), "graph"),
        "flows": (cg.coarsen(DATA / "lines.csv", size=40, purpose="flows"), "flows"),
        "spreading": (cg.coarsen(novel, size=20, purpose="spreading"), "outbreaks"),
        "roles": (cg.coarsen(DATA / "supernodes-40.txt", size=8, purpose="roles"), "information"),
        "eigenvalues": (
            cg.coarsen(novel, size=30, structure="adjacency", geometry={"count": 3}),
            "eigenvalues",
        ),
    }
    for purpose, (result, figure) in runs.items():
        result.figures()[figure].save(DOCS / "guides" / f"{purpose}.svg")


def learning_picture():
    """Six planted classes of falling size, with noisy features and ten labels each."""
    sizes = [600, 400, 300, 200, 150, 100]
    graph = nx.random_partition_graph(sizes, 0.02, 0.002, seed=0)
    classes = np.repeat(np.arange(6), sizes)
    features = np.eye(6, 12)[classes] + 0.6 * np.random.default_rng(0).standard_normal((len(graph), 12))
    ranks = np.arange(len(graph)) - np.searchsorted(classes, classes)
    geometry = {"method": "features", "labels": np.where(ranks < 10, classes, -1)}
    result = cg.coarsen(graph, ratio=0.02, load={"features": features}, geometry=geometry)
    result.figures()["learning"].save(DOCS / "guides" / "learning.svg")


if __name__ == "__main__":
    readme_picture()
    guide_pictures()
    learning_picture()
