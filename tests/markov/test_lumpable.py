"""Exact lumping, against plain refinement and dense powers."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain._util.errors import InputError
from coarsegrain.core.registry import registry
from coarsegrain.markov.lumpability import coarsest_lumping, lumping_defect
from coarsegrain.plugin import Partitioner, Stochastic
from tests import chains
from tests.graphs import DATA, needs_data, same_partition

DIE = [(1, 2), (3, 4), (5, 6), (1, 7), (8, 9), (10, 11), (2, 12), *((i, i) for i in range(7, 13))]
DIE = sp.csr_array((np.full(26, 0.5), (np.repeat(np.arange(13), 2), np.ravel(DIE))))


def refined(matrix, labels):
    """Split by each state's totals into the other groups, until nothing splits."""
    while True:
        members = np.eye(labels.max() + 1, dtype=int)[labels]
        finer = np.unique(np.c_[labels, matrix @ members * (1 - members)], axis=0, return_inverse=True)[1]
        if finer.max() == labels.max():
            return labels
        labels = finer


@given(st.integers(1, 8), st.integers(1, 6), st.integers(0, 9999))
@settings(max_examples=150)
def test_the_lumping_is_the_coarsest(blocks, copies, seed):
    rng, n = np.random.default_rng(seed), blocks * copies
    small = rng.integers(-1, 3, (blocks, blocks)) * (rng.random((blocks, blocks)) < 0.5)
    matrix = np.block(
        [
            [each * np.eye(copies, dtype=int)[rng.integers(copies, size=copies)] for each in row]
            for row in small
        ]
    )
    matrix[rng.integers(n), rng.integers(n)] += seed % 2
    labels = np.unique(rng.integers(2, size=blocks).repeat(copies), return_inverse=True)[1]
    found = coarsest_lumping(sp.csr_array(matrix / 10), labels, 1e-10)
    assert same_partition(found, refined(matrix, labels))
    assert lumping_defect(sp.csr_array(matrix / 10), found) < 1e-12
    assert same_partition(found, labels) or lumping_defect(sp.csr_array(matrix / 10), labels) > 0.01


def test_a_faint_link_into_the_largest_block_counts():
    matrix = sp.csr_array(([0.5, 0.5, 1e-14], ([0, 1, 1], [2, 2, 3])), shape=(9, 9))
    assert coarsest_lumping(matrix, np.array([0, 0, 1, 2, 2, 2, 2, 2, 2]), 1e-10).max() == 3


@pytest.mark.parametrize(
    ("options", "size"),
    [({"constraints": {"alone": [7]}}, 5), ({"structure": {"method": "stochastic", "targets": [7]}}, 8)],
)
def test_the_die_is_exact_from_any_start(options, size):
    """With targets the time to the end is kept too, which takes more states."""
    result = cg.coarsen(DIE, partition="lumpable", **options)
    assert result.size == size and result.report["verdict"]["grade"] == "Faithful"
    assert np.allclose((DIE @ result.R.T).toarray(), (result.R.T @ result.matrix).toarray())
    assert chains.absorption(result.matrix, [np.arange(size) == result.labels[7]])[0][0, 0] == pytest.approx(
        1 / 6
    )


def test_a_tolerance_that_no_search_meets_gets_the_exact_lumping():
    result = cg.coarsen(DIE, tolerance=1e-9, constraints={"alone": [7]})
    assert result.size == 5 and result.report["error"] == 0 and "lumped exactly" in str(result)


def test_a_structure_declares_its_exact_partition(request):
    class Folded(Partitioner):
        name = "folded-die"

        def sets_size(self):
            return True

        def partition(self, task, size):
            return np.array([0, 1, 2, 3, 2, 2, 2, 4, 2, 2, 2, 2, 2])

    class Die(Stochastic):
        exact_partition = "folded-die"

    cg.register(Folded)
    request.addfinalizer(registry.cache_clear)
    options = {"tolerance": 1e-9, "constraints": {"alone": [7]}}
    assert cg.coarsen(DIE, structure=Die(), **options).config["partition"]["method"] == "folded-die"


def test_a_size_that_is_too_small_is_refused():
    with pytest.raises(InputError, match="exact lumping has 5 groups"):
        cg.coarsen(DIE, partition="lumpable", size=4, constraints={"alone": [7]})


@needs_data
@pytest.mark.parametrize("options", [{"partition": "lumpable"}, {"tolerance": 1e-6}])
def test_crowds_has_65_states(options):
    load = {"nodes": DATA / "labelled/crowds5_5.lab"}
    result = cg.coarsen(
        DATA / "chains/crowds5_5.tra", load=load, constraints={"within": "observe0Greater1"}, **options
    )
    lines = load["nodes"].read_text().splitlines()[3:]
    goal = np.isin(
        np.arange(65), [result.labels[int(line.split()[0])] for line in lines if "0Greater1" in line]
    )
    assert result.size == 65
    assert chains.absorption(result.matrix, [goal])[0][result.labels[0], 0] == pytest.approx(
        0.33288, abs=5e-6
    )


@pytest.mark.parametrize("structure", ["laplacian", "adjacency"])
@pytest.mark.parametrize(
    ("graph", "size"), [(nx.balanced_tree(3, 4), 5), (nx.path_graph(41), 21), (nx.karate_club_graph(), 27)]
)
def test_a_graph_gets_its_equitable_partition(graph, size, structure):
    matrix = nx.to_scipy_sparse_array(graph, weight=None)
    result = cg.coarsen(matrix, partition="lumpable", structure=structure)
    totals = matrix @ np.eye(size)[result.labels]
    assert result.size == size and len(np.unique(np.c_[result.labels, totals], axis=0)) == size
    assert result.report["lumpability"]["exact"]


def test_given_groups_keep_their_states_and_names():
    matrix = np.array([[0, 0.5, 0.5, 0], [0, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]])
    result = cg.coarsen(matrix, partition={"method": "given", "labels": ["start", "lost", "won", "lost"]})
    assert result.labels.tolist() == [0, 1, 2, 1] and list(result.group_table()["name"]) == [
        "start",
        "lost",
        "won",
    ]
    assert np.allclose(result.matrix.toarray(), [[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]])
