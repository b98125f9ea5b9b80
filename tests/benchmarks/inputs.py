"""Generated inputs, and one graph written in every format."""

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
from scipy.spatial import Delaunay

from tests.chains import four_wells
from tests.graphs import from_edges, planted


def mesh(n, seed):
    """A triangulated grid with random weights: three edges a node."""
    side = round(n**0.5)
    index = np.arange(side * side, dtype=np.int32).reshape(side, side)
    pairs = (index[:, :-1], index[:, 1:]), (index[:-1], index[1:]), (index[:-1, :-1], index[1:, 1:])
    sources, targets = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    return from_edges(
        side * side, sources, targets, np.random.default_rng(seed).integers(1, 5, len(sources)) * 1.0
    )


def triangulation(n, seed):
    """Delaunay's, of random points. They are numbered from one side of the square to the other."""
    points = np.random.default_rng(seed).random((n, 2))
    corners = Delaunay(points[np.argsort(points[:, 0])]).simplices
    return from_edges(n, corners.ravel(), np.roll(corners, 1, axis=1).ravel()).sign()


def power_law(n, seed):
    return planted(n, 8 * n, 50, 0.8, seed, directed=False, exponent=2.5)[0]


def shuffled(links, seed):
    """The same graph with its nodes numbered at random."""
    order = np.random.default_rng(seed).permutation(links.shape[0])
    return links[order][:, order].sorted_indices()


def arcs(n, seed):
    return planted(n, 10 * n, 16, 0.7, seed)[0]


def chain(n, seed):
    return four_wells(round(n**0.5))


def rates(n, seed):
    return sp.csr_array(chain(n, seed) - sp.eye_array(round(n**0.5) ** 2))


def write(graph, path):
    """An undirected graph, in the format of the path's suffix."""
    n, upper = graph.shape[0], sp.triu(graph).tocoo()
    edges = pd.DataFrame({"source": upper.row + 1, "target": upper.col + 1, "weight": upper.data.astype(int)})
    nodes, rows = [[node] for node in range(1, n + 1)], edges.to_numpy().tolist

    def lines(form, items):
        return "".join(form.format(*item) + "\n" for item in items)

    def metis():
        cells = [f"{j + 1} {w:.0f}" for j, w in zip(graph.indices.tolist(), graph.data.tolist(), strict=True)]
        spans = zip(graph.indptr.tolist(), graph.indptr[1:].tolist(), strict=False)
        return f"{n} {len(edges)} 1\n" + "".join(" ".join(cells[a:b]) + "\n" for a, b in spans)

    texts = {
        ".graph": metis,
        ".gr": lambda: f"p sp {n} {2 * len(edges)}\n" + lines("a {0} {1} {2}\na {1} {0} {2}", rows()),
        ".net": lambda: f"*Vertices {n}\n*Edges\n" + lines("{} {} {}", rows()),
        ".gml": lambda: (
            f"graph [\n{lines('node [ id {} ]', nodes)}"
            + lines("edge [ source {} target {} value {} ]", rows())
            + "]\n"
        ),
        ".graphml": lambda: (
            '<graphml><key id="w" for="edge" attr.name="weight"/><graph edgedefault="undirected">'
            + lines('<node id="{}"/>', nodes)
            + lines('<edge source="{}" target="{}"><data key="w">{}</data></edge>', rows())
            + "</graph></graphml>"
        ),
        ".gexf": lambda: (
            '<gexf><graph defaultedgetype="undirected"><nodes>'
            + lines('<node id="{}"/>', nodes)
            + "</nodes><edges>"
            + lines('<edge source="{}" target="{}" weight="{}"/>', rows())
            + "</edges></graph></gexf>"
        ),
    }
    libraries = {
        ".csv": lambda: edges.to_csv(path, index=False),
        ".parquet": lambda: edges.to_parquet(path),
        ".xlsx": lambda: edges.to_excel(path, index=False),
        ".mtx": lambda: scipy.io.mmwrite(path, graph, symmetry="symmetric"),
        ".mat": lambda: scipy.io.savemat(path, {"A": graph}),
    }
    if path.suffix in texts:
        path.write_text(texts[path.suffix]())
    else:
        libraries[path.suffix]()


def one_way_streets(n, seed):
    """A triangulation in which about a third of the streets run one way."""
    streets = sp.coo_array(triangulation(n, seed))
    is_open = np.random.default_rng(seed).random(streets.nnz) < 0.8
    return sp.csr_array((streets.data[is_open], (streets.row[is_open], streets.col[is_open])), streets.shape)
