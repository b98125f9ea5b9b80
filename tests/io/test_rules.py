"""Kind and direction."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from coarsegrain._util.errors import InputError
from coarsegrain.io import Load, Reading, describe
from coarsegrain.io.assemble import settled
from coarsegrain.io.nodes import finished
from tests.graphs import cycle, path, random_graph
from tests.sharding import Shards

CHAIN = random_graph(30, directed=True).toarray()
CHAIN /= CHAIN.sum(axis=1, keepdims=True)
RATES = (CHAIN - np.eye(30)) * np.linspace(0.01, 3, 30)[:, None]


@pytest.mark.parametrize(
    ("text", "directed"),
    [
        ("a b\nb c\na a\n", False),
        ("# Directed graph\na b\nb a\nb b\n", False),
        ("a b\nb a\nb c\n", True),
        ("a b 1\nb a 2\n", True),
        ("a b\na b\nb a\n", True),
        ("# Directed graph\na b\nb c\n", True),
        ("% asym unweighted\na b\nb c\n", True),
        ("# An undirected graph\na b\nb c\n", False),
        ("# directed: false\na b\nb c\n", False),
        ("# undirected\na b\nb a\nb c\n", False),
        ("Source,Target,Type\na,b,Directed\n", True),
        ("Source,Target,Type\na,b,Undirected\n", False),
    ],
)
def test_direction_of_an_edge_list(read, text, directed):
    assert read(text).directed is directed


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(1, 3)), min_size=1, max_size=9),
    st.sampled_from([None, True, False]),
    st.booleans(),
)
def test_direction_and_weights_match_the_rule_applied_pair_by_pair(read, rows, asked, weighted):
    arcs = {}
    for source, target, weight in rows:
        arcs[source, target] = arcs.get((source, target), 0) + (weight if weighted else 1)
    mirrors = [(weight, arcs.get(pair[::-1])) for pair, weight in arcs.items() if pair[0] != pair[1]]
    is_undirected = all(a == b for a, b in mirrors) or all(b is None for _, b in mirrors)
    directed = not is_undirected if asked is None else asked
    joined = {
        pair: np.mean([arcs[each] for each in (pair, pair[::-1]) if each in arcs])
        for pair in read.both_ways(arcs)
    }
    rows = [row[: 2 + weighted] for row in rows]
    assert read.arcs(rows, directed=asked) == (arcs if directed else joined)
    graph = read(rows, directed=asked)
    assert (graph.directed, graph.source["duplicates"]) == (directed, len(rows) - len(arcs))


def test_an_undirected_pair_in_both_directions_has_the_mean_weight(read):
    assert read.arcs("a b 1\nb a 3\nb c 5\nc c 7\n", directed=False) == read.both_ways(
        {("a", "b"): 2, ("b", "c"): 5, ("c", "c"): 7}
    )
    assert "mean" in read.notes


def test_one_mutual_pair_in_the_last_rows_makes_a_long_list_directed(read):
    star = np.column_stack([np.zeros(300_000, int), np.arange(1, 300_001)])
    assert not read(star, layout="edges").directed
    assert read(np.vstack([star, star[-1, ::-1]]), layout="edges").directed


def test_a_matrix_is_undirected_only_if_symmetric_to_rounding(read):
    weights = random_graph(20).toarray()
    assert read(np.triu(weights)).directed
    assert np.array_equal(read(np.triu(weights), directed=False).matrix.toarray(), weights)
    assert not read(weights + np.triu(weights) * 1e-15).directed
    assert read(weights + np.triu(weights) * 1e-6).directed


@pytest.mark.parametrize("saved", [lambda m: m, lambda m: m.astype(np.float32), lambda m: m.round(6)])
@pytest.mark.parametrize(("matrix", "kind"), [(CHAIN, "transitions"), (RATES, "rates")])
@pytest.mark.parametrize("turned", [False, True])
def test_chains_in_either_form_and_any_precision(read, saved, matrix, kind, turned):
    for declared in (None, kind):
        graph = read(saved(matrix.T if turned else matrix), kind=declared)
        assert (graph.kind, graph.transposed, graph.directed) == (kind, turned, True)
        assert np.array_equal(graph.matrix.toarray(), saved(matrix)) and not graph.signed


def test_a_slow_chain_in_column_form_is_not_taken_for_row_form(read):
    assert read((np.eye(30) + 1e-7 * RATES).T).transposed


def test_a_chain_with_a_faulty_or_empty_row_is_still_a_chain(read):
    for factor in (0.7, 0):
        faulty = CHAIN * np.where(np.arange(30) == 4, factor, 1)[:, None]
        assert read(faulty).kind == read(faulty.T).kind == "transitions"
        assert read(faulty.T).transposed


def test_a_list_of_probabilities_is_never_mirrored(read):
    assert read.arcs("a b .25\na c .75\nb c 1\nc c 1\n") == {
        ("a", "b"): 0.25,
        ("a", "c"): 0.75,
        ("b", "c"): 1,
        ("c", "c"): 1,
    }
    assert read.arcs("a b 4\nb c 2\n", kind="rates") == {("a", "b"): 4, ("b", "c"): 2}


@pytest.mark.parametrize(
    "data",
    [
        "a b\nb c\nc a\n",
        "a b 1\nb c 1\nc a 1\n",
        np.eye(3),
        np.roll(np.eye(4, dtype=bool), 1, 0),
        path(40) / 2,
    ],
)
def test_sums_of_one_by_chance_leave_a_graph_a_graph(read, data):
    assert read(data).kind == "graph"


def test_the_users_word_on_the_kind_wins(read):
    assert read(cycle(5) / 2).kind == read(np.roll(np.eye(4), 1, 0)).kind == "transitions"
    assert read(cycle(5) / 2, directed=False).kind == read(CHAIN, kind="graph").kind == "graph"
    assert np.array_equal(read(-RATES, kind="matrix").matrix.toarray(), -RATES)


@pytest.mark.parametrize("directed", [False, True])
def test_a_laplacian_becomes_its_graph(read, directed):
    weights = random_graph(12, directed=directed)
    laplacian = sp.diags_array(weights.sum(axis=1)) - weights
    for turned in (False, True):
        graph = read(laplacian.T if turned else laplacian)
        assert (graph.kind, graph.directed, graph.transposed) == ("graph", directed, turned and directed)
        assert (graph.matrix != weights).nnz == 0 and not graph.signed


def test_other_signed_or_complex_input_is_a_matrix(read):
    for matrix in ([[0, -1], [-1, 0]], [[2.1, -2], [-2, 2]], [[0, 1j], [-1j, 0]], [[-1, 2], [3, -5]]):
        graph = read(np.array(matrix))
        assert graph.kind == "matrix" and "weighs" in graph.signed
        assert np.array_equal(graph.matrix.toarray(), matrix)
    assert read(np.array([[0, 2], [2, 0]], complex)).kind == "graph"


@given(st.lists(st.lists(st.sampled_from([-2, 2, 3, 70]), max_size=12), max_size=3), st.integers(1, 4))
def test_trajectories_become_sliding_window_counts(read, runs, lag):
    runs, counts = [[2, 3, 3, 2, 3], *runs], {}
    for run in runs:
        for pair in zip(run, run[lag:], strict=False):
            counts[pair] = counts.get(pair, 0) + 1
    arrays = [np.array(run, np.int8) for run in runs]
    assert read.arcs(arrays, lag=lag) == counts
    graph = read(arrays, lag=lag)
    assert (graph.kind, graph.lag, graph.nodes.tolist()) == ("counts", lag, sorted(set(sum(runs, []))))


def test_trajectories_in_files(read):
    counts = {(1, 2): 2, (2, 1): 1, (2, 2): 1}
    for text in ("# states\n1\n2\n2\n1\n2\n", "state\n1\n2\n2\n1\n2", "1.0e+00\n2.0e+00\n2.0\n1\n2\n"):
        assert read.arcs(text) == counts
    assert read.arcs("1 2 2 1 2", kind="trajectory") == counts
    assert read.arcs("t,s\n.1,1\n.2,2\n.3,2\n.4,1\n.5,2\n", columns="s") == counts
    assert read.arcs("open\nshut\nopen\n") == {("open", "shut"): 1, ("shut", "open"): 1}
    paths = [read.file("1\n2\n2\n", "first.txt"), read.file("2\n1\n2\n", "second.txt")]
    assert read.arcs(None, path=paths) == read.arcs(paths) == counts


def test_senseless_requests_are_refused(read):
    assert "too few for a lag of 3" in read.refusal(np.array([0, 1, 0]), lag=3)
    assert "load.lag" in read.refusal(path(4), lag=2)
    assert "load.kind is trajectory" in read.refusal(path(4), kind="trajectory")
    assert "only be a trajectory" in read.refusal("1\n2\n1\n", kind="graph")
    assert "must all be" in read.refusal(None, path=[read.file("2 1\n2\n1\n", "edges.graph")] * 2)


@pytest.mark.parametrize(
    ("matrix", "options"),
    [
        (CHAIN.T, {}),
        (RATES.round(6), {}),
        (-RATES, {}),
        (CHAIN - 0.1 * np.eye(30, k=-20), {}),
        (CHAIN + 2 * CHAIN.T, {"directed": False}),
        (np.triu(CHAIN, 3) + np.eye(30), {"restrict": "largest", "nodes": dict.fromkeys(range(33), 2)}),
    ],
)
def test_the_rules_keep_to_the_backend_seam(read, matrix, options):
    arcs, nodes = sp.csr_array(matrix), np.arange(30)
    local = read(Reading(arcs, nodes, listed=True), **options)
    reading = Reading(sp.coo_array((30, 30)), nodes, listed=True, facts={"format": "Reading"})
    sharded = settled(reading, Shards.of(arcs), Shards.of(arcs.T), 0, Load(**options))
    sharded = finished(sharded, Load(**options))
    assert (sp.vstack(sharded.matrix.blocks) != local.matrix).nnz == 0 and sharded.source == local.source
    assert describe(sharded).items() <= describe(local).items()


def written(matrix, form):
    return np.array([[float(form % entry) for entry in row] for row in matrix])


@pytest.mark.parametrize("size", [3, 20, 60])
@pytest.mark.parametrize("form", ["%.2f", "%.3f", "%.4f", "%.2g", "%.3g", "%.6g", "%.17g"])
@pytest.mark.parametrize("total", [1, 100])
@pytest.mark.parametrize("turned", [False, True])
def test_a_rounded_chain_stays_a_chain(read, size, form, total, turned):
    chain = np.random.default_rng(size).dirichlet(np.ones(size), size)
    graph = read(written(total * (chain.T if turned else chain), form))
    assert (graph.kind, graph.transposed) == ("transitions", turned)
    assert np.allclose(graph.matrix.sum(axis=1), 1, atol=1e-3)
    assert np.allclose(graph.matrix.toarray(), chain, atol=0.011)


@pytest.mark.parametrize(("size", "decimals"), [(8, 1), (12, 1), (20, 1), (100, 2), (300, 2)])
def test_a_coarsely_rounded_chain_is_never_a_graph(read, size, decimals):
    chain = np.random.default_rng(size).dirichlet(np.ones(size), size).round(decimals)
    try:
        assert read(chain).kind == "transitions"
    except InputError as refusal:
        assert "load.kind" in str(refusal)


@pytest.mark.parametrize("form", ["%.2f", "%.4f", "%.3g", "%.6g"])
@pytest.mark.parametrize(("sign", "kind"), [(1, "rates"), (-1, "graph")])
def test_rounded_rates_and_laplacians(read, form, sign, kind):
    graph = read(written(sign * 10 * RATES, form))
    assert (graph.kind, graph.transposed, graph.signed) == (kind, False, None)


@pytest.mark.parametrize(("matrix", "kind"), [(CHAIN, "transitions"), (RATES, "rates")])
def test_noise_below_zero_leaves_a_chain_a_chain(read, matrix, kind):
    for declared in (None, kind):
        graph = read(np.where(matrix == 0, -1e-16, matrix), kind=declared)
        assert graph.kind == kind and np.array_equal(graph.matrix.toarray(), matrix)


@pytest.mark.parametrize(
    ("hop", "loss"), [(1e6, 3), (1e6, 1), (1, 1e-6), (1e3, 1e-3), (np.pi, 1e-8), (0.5, 0.01)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_loss_is_not_rounding(read, hop, loss, sign):
    hops = hop * path(40).toarray()
    for losses in (loss, loss * np.eye(40)[0]):
        matrix = sign * (hops - np.diag(hops.sum(axis=1) + losses))
        assert read(matrix).kind == "matrix"


def test_sums_near_one_that_rounding_does_not_explain(read):
    points = np.random.default_rng(0).random(30) * 0.1 + np.arange(30)
    for width in (0.15, 0.05):
        kernel = np.exp(-((points[:, None] - points) ** 2) / width)
        assert read(kernel).kind == read(kernel.round(4)).kind == "graph"
    assert (
        read(kernel := cycle(30).toarray() * np.add.outer(points % 1, points % 1) / 100 + cycle(30) / 2).kind
        == "graph"
    )
    for leaky in (0.997 * CHAIN, CHAIN * np.where(np.arange(30) == 4, 0.9999, 1)[:, None]):
        assert "load.kind" in read.refusal(leaky)
        assert read(leaky, kind="transitions").kind == "transitions"


@pytest.mark.parametrize("kind", ["graph", "transitions", "counts", "rates", "matrix"])
def test_the_kind_is_never_overridden(read, kind):
    for matrix in (CHAIN, 100 * CHAIN, CHAIN.round(1), RATES, -RATES, path(5), 1j * CHAIN, CHAIN - 0.1):
        assert read(matrix, kind=kind).kind == kind


def test_a_laplacian_with_some_negative_weights_is_a_laplacian(read):
    weights = random_graph(30).toarray()
    weights[0, 7] = weights[7, 0] = -0.05
    graph = read(np.diag(weights.sum(axis=1)) - weights)
    assert graph.kind == "graph" and graph.signed and not graph.directed
    assert np.array_equal(graph.matrix.toarray(), weights)
    points = np.random.default_rng(0).normal(size=(30, 3))
    points -= points.mean(axis=0)
    assert read(points @ points.T).kind == "matrix"
