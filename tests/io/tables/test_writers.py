"""What networkx and pandas write is read back, however the weights are spread or ordered."""

import os

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

ROUNDS = int(os.environ.get("COARSEGRAIN_FUZZ", 250))
MODELS = {
    "random": lambda n, seed: nx.gnm_random_graph(n, 3 * n, seed),
    "sparse": lambda n, seed: nx.gnm_random_graph(n, n, seed),
    "dense": lambda n, seed: nx.gnp_random_graph(min(n, 30), 0.6, seed),
    "directed": lambda n, seed: nx.gnm_random_graph(n, 4 * n, seed, directed=True),
    "preferential": lambda n, seed: nx.barabasi_albert_graph(n, 1 + seed % 3, seed),
    "small world": lambda n, seed: nx.watts_strogatz_graph(n, 4, 0.2, seed),
    "grid": lambda n, seed: nx.convert_node_labels_to_integers(nx.grid_2d_graph(n // 4, 4)),
    "tree": lambda n, seed: nx.full_rary_tree(2 + seed % 3, n),
    "path": lambda n, seed: nx.path_graph(n),
    "star": lambda n, seed: nx.star_graph(n),
    "two halves": lambda n, seed: nx.complete_bipartite_graph(n // 8 + 2, n // 8 + 4),
}
WEIGHTS = {
    **{
        f"1 to {most}": lambda rng, count, n, most=most: rng.integers(1, most + 1, count)
        for most in (2, 5, 100, 200, 5000, 10**6)
    },
    "like the nodes": lambda rng, count, n: rng.integers(1, n + 1, count),
    "ranks": lambda rng, count, n: rng.permutation(count) + 1,
    "steps": lambda rng, count, n: 20 * rng.integers(1, 50, count),
    "counts": lambda rng, count, n: rng.geometric(0.2, count),
    "constant": lambda rng, count, n: np.full(count, 2000),
    "uniform": lambda rng, count, n: rng.uniform(0.01, 500, count),
    "rounded": lambda rng, count, n: rng.uniform(1, 900, count).round(rng.integers(1, 4)),
    "log-normal": lambda rng, count, n: rng.lognormal(0, 5, count),
}


def frame_of(edges):

    return pd.DataFrame(edges, columns=["source", "target", "weight"])


def network_of(edges, is_directed):
    network = nx.DiGraph() if is_directed else nx.Graph()
    network.add_weighted_edges_from(edges)
    return network


NETWORKX_WRITERS = {
    "weighted": nx.write_weighted_edgelist,
    "with commas": lambda network, path: nx.write_weighted_edgelist(network, path, delimiter=","),
    "dictionaries": nx.write_edgelist,
    "one attribute": lambda network, path: nx.write_edgelist(network, path, data=["weight"], delimiter="\t"),
    "adjacency": lambda network, path: nx.to_pandas_adjacency(network).to_csv(path),
}
PANDAS_OPTIONS = {
    "header": {"index": False},
    "index": {},
    "bare": {"index": False, "header": False},
    "tabs": {"index": False, "header": False, "sep": "\t"},
    "blanks": {"index": False, "header": False, "sep": " "},
}


@settings(max_examples=ROUNDS)
@given(
    st.sampled_from(list(MODELS)),
    st.sampled_from(list(WEIGHTS)),
    st.sampled_from(["as drawn", "ascending", "descending", "rows by weight", "shuffled"]),
    st.sampled_from([*NETWORKX_WRITERS, *PANDAS_OPTIONS]),
    st.sampled_from(["{}", "{}", "v{}"]),
    st.integers(0, 2**31),
)
def test_a_written_graph_is_read_back(read, model, distribution, order, writer, name, seed):
    rng = np.random.default_rng(seed)
    size, first = int(rng.integers(10, 120)), int(rng.integers(2))
    pairs = list((drawn := MODELS[model](size, seed)).edges)
    weights = WEIGHTS[distribution](rng, len(pairs), size)
    if order in ("ascending", "descending"):
        weights = np.sort(weights)[:: 1 if order == "ascending" else -1]
    called = {node: node + first if name == "{}" else name.format(node) for node in drawn}
    edges = [(called[a], called[b], weight) for (a, b), weight in zip(pairs, weights.tolist(), strict=True)]
    if order == "rows by weight":
        edges.sort(key=lambda edge: edge[2])
    elif order == "shuffled":
        edges = [edges[row] for row in rng.permutation(len(edges))]

    path = read.folder / "written.txt"
    if writer in NETWORKX_WRITERS:
        NETWORKX_WRITERS[writer](network_of(edges, drawn.is_directed()), path)
    else:
        frame_of(edges).to_csv(path, **PANDAS_OPTIONS[writer])
    arcs = {(source, target): weight for source, target, weight in edges}
    # A list without any mutual pair does not show that it is directed.
    is_directed = drawn.is_directed() and (writer == "adjacency" or any((b, a) in arcs for a, b in arcs))
    assert read.arcs(path) == pytest.approx(arcs if is_directed else read.both_ways(arcs))
