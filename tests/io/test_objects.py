"""Data in memory."""

import pickle
from types import SimpleNamespace

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from tests.graphs import random_graph

WEIGHTS = random_graph(6, directed=True).toarray()


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_every_sparse_format(read, form):
    for matrix in (sp.csr_array(WEIGHTS).asformat(form), sp.csr_matrix(WEIGHTS).asformat(form)):
        assert np.array_equal(read(matrix).matrix.toarray(), WEIGHTS)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("dtype", [np.int8, float])
def test_the_callers_arrays_are_neither_changed_nor_shared(read, kind, dtype):
    untidy = kind(
        (np.array([100, 0, 100, 3], dtype), np.array([1, 0, 1, 0]), np.array([0, 3, 4])), shape=(2, 2)
    )
    before = pickle.dumps((untidy.data, untidy.indices, untidy.indptr))
    graph = read(untidy)
    assert sorted(graph.matrix.data) == [3, 200] and not np.shares_memory(graph.matrix.data, untidy.data)
    assert pickle.dumps((untidy.data, untidy.indices, untidy.indptr)) == before


def test_lists_and_arrays(read):
    arcs = {(5, 7): 1, (7, 9): 1, (9, 5): 1}
    pairs = np.array(list(arcs))
    assert read.arcs(list(arcs), directed=True) == arcs
    assert (
        read.arcs(pairs, layout="edges", directed=True)
        == read.arcs(pairs.T, layout="edges", directed=True)
        == arcs
    )
    assert (
        read.arcs([5, 7, 9, 5])
        == read.arcs(np.array([5.0, 7, 9, 5]))
        == read.arcs(pd.Series([5, 7, 9, 5]))
        == arcs
    )
    assert read.arcs([[5, 7], [7, 9, 5]]) == read.arcs(pairs, kind="trajectory") == arcs
    assert read.arcs([("a", "b", 2.5)], directed=True) == {("a", "b"): 2.5}
    assert read.arcs([("a", "b", 1_600_000_000)], directed=True) == {("a", "b"): 1}
    assert "empty" in read.refusal([("a", "b", None), ("b", "c", 2)])
    assert np.array_equal(read(WEIGHTS.tolist()).matrix.toarray(), WEIGHTS)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_and_igraph_agree_with_networkx(read, kind):
    network = kind()
    network.add_node("alone", colour="red")
    network.add_weighted_edges_from([((0, 1), 7, 2.0), (7, (0, 1), 3.0), (7, "7", 0.5), (7, 7, 4.0)])
    for data in (network, igraph.Graph.from_networkx(network)):
        graph = read(data)
        assert graph.nodes.tolist() == list(network) and graph.directed == network.is_directed()
        assert np.array_equal(graph.matrix.toarray(), nx.to_numpy_array(network))
        assert graph.attributes["colour"].tolist() == ["red", None, None, None]


def test_data_frames(read):
    arcs = {(1, 2): 0.5, (2, 3): 4, (3, 1): 2}
    rows = [(*pair, weight) for pair, weight in arcs.items()]
    named = pd.DataFrame(rows, columns=["source", "target", "weight"])
    square = named.pivot(index="source", columns="target", values="weight").fillna(0)
    for frame in (
        named,
        named.iloc[::-1, ::-1],
        named.astype({"source": float, "target": "category", "weight": "Float64"}),
        named.set_index(["source", "target"]),
        pd.DataFrame(rows),
        square.iloc[:, ::-1],
        square.rename(columns=str),
        square.reset_index(),
    ):
        assert read.arcs(frame, directed=True) == arcs
    assert read(pd.DataFrame({"a": ["1", "NA"], "b": [" 1", 2]})).nodes.tolist() == ["1", " 1", "NA", "2"]
    assert np.array_equal(read(pd.DataFrame(WEIGHTS)).matrix.toarray(), WEIGHTS)


def test_anndata(read):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"type": pd.Categorical(list("xxyyzz"))}, index=list("abcdef"))
    cells = anndata.AnnData(
        obs=obs, obsp={"connectivities": sp.csr_matrix(WEIGHTS), "distances": 2 * WEIGHTS}
    )
    cells.write_h5ad(read.folder / "cells.h5ad")
    for data in (cells, read.folder / "cells.h5ad"):
        graph = read(data)
        assert (graph.nodes.tolist(), graph.attributes["type"].tolist()) == (list("abcdef"), list("xxyyzz"))
        assert np.array_equal(graph.matrix.toarray(), WEIGHTS)
        assert np.array_equal(read(data, key="distances", weights="strengths").matrix.toarray(), 2 * WEIGHTS)


def test_deeptime_models_keep_their_states_and_lag(read):
    markov = pytest.importorskip("deeptime.markov")
    frames = np.random.default_rng(0).choice([2, 5, 6], 200)
    counts = markov.TransitionCountEstimator(3, "sliding").fit_fetch(frames).submodel_largest()
    assert read.arcs(counts) == read.arcs(frames, lag=3)
    model = markov.msm.MaximumLikelihoodMSM().fit_fetch(counts)
    graph = read(model)
    assert (graph.kind, graph.lag, graph.nodes.tolist()) == ("transitions", 3, [2, 5, 6])
    assert np.array_equal(graph.matrix.toarray(), model.transition_matrix)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (np.ones((3, 4)), "not square"),
        (sp.csr_array((3, 4)), "not square"),
        (np.ones((2, 2, 2)), "the shape (2, 2, 2)"),
        (np.ones((0, 0)), "no nodes"),
        (np.array([[0, np.nan], [1, 0]]), "0 -> 1 weighs nan"),
        (np.array([["a", "b"], ["c", "d"]]), "give numbers"),
        (np.array([0.5, 1.5]), "frame 0 is 0.5"),
        ([], "empty"),
        ([1, None, 2], "frame 1 has no state"),
        ({"a": "b"}, "cannot read a dict"),
        (None, "nothing to read"),
        (nx.Graph(), "no nodes"),
        (nx.Graph([("a", "b", {"weight": "heavy"})]), "a -> b: the weight 'heavy' is not a number"),
        (pd.DataFrame({"source": ["a", None], "target": ["b", "c"]}), "row 1: a node name is empty"),
        (pd.DataFrame({"source": [1, np.nan], "target": [2, 3]}), "row 1: a node name is empty"),
        (pd.DataFrame({"source": [1], "target": [2], "weight": [np.nan]}), "row 0: the weight is empty"),
        (pd.DataFrame({"x": [0, 1, 1], "y": [1, 0, 1]}, index=list("abc")), "not square"),
        (pd.DataFrame(columns=["source", "target"]), "no rows"),
        (SimpleNamespace(transition_matrix=None), "fit it first"),
    ],
)
def test_refusals(read, data, expected):
    assert expected in read.refusal(data)
