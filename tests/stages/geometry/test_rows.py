import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain._util.errors import InputError
from coarsegrain.cluster.agreement import agreement
from coarsegrain.cluster.points import from_links, lagged
from tests import rows
from tests.chains import four_wells, stationary
from tests.graphs import random_graph

GRAPH = random_graph(30, seed=1, directed=True).toarray()
WALK = GRAPH / GRAPH.sum(axis=1, keepdims=True)
OWN = np.arange(30.0) % 4


def coarsened(data, size=3, **options):
    return cg.coarsen(data, size=size, geometry={"method": "rows", **options})


def assert_holds(result, name, points, weights):
    labels, found = result.labels, result.report["distortion"]
    left, whole = (rows.distortion(name, points, weights + 1e-30, each) for each in (labels, 0 * labels))
    assert (found["distortion"], found["total"]) == pytest.approx((left, whole))
    assert (found["explained"], result.report["error"]) == pytest.approx((1 - left / whole, left / whole))
    assert result.centres.toarray() == pytest.approx(
        rows.centres_of(points, weights, np.eye(result.size)[labels])
    )


@pytest.mark.parametrize("name", ["kl", "euclidean"])
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("links", ["out", "in", "both"])
def test_links(name, normalize, links):
    points = {"out": GRAPH, "in": GRAPH.T, "both": np.hstack([GRAPH, GRAPH.T])}[links]
    strengths = points.sum(axis=1)
    result = coarsened(GRAPH, distance=name, links=links, normalize=normalize)
    assert_holds(result, name, points / strengths[:, None] if normalize else points, strengths)


@pytest.mark.parametrize(
    ("option", "weights"),
    [
        ("uniform", np.ones(30)),
        ("stationary", stationary(WALK)),
        (OWN.tolist(), OWN),
        (dict(enumerate(OWN)), OWN),
    ],
)
def test_weights(option, weights):
    result = coarsened(GRAPH, links="out", weights=option)
    assert_holds(result, "kl", WALK, weights)
    groups = np.eye(3)[result.labels]
    assert result.matrix.toarray() == pytest.approx(rows.centres_of(GRAPH, weights, groups) @ groups)


def test_a_chain_defaults_to_its_out_rows_and_stationary_weights():
    assert_holds(coarsened(WALK), "kl", WALK, stationary(WALK))


def test_transient_states_count_by_their_visits():
    graph, groups = rows.supernode_graph(40, 0)
    leaking = np.block([[graph, np.full((40, 1), 0.1)], [np.zeros(40), 1]])
    result = coarsened(leaking / leaking.sum(axis=1, keepdims=True), 5)
    assert result.labels.tolist() == [*groups, 4] and 0.9 < result.report["distortion"]["explained"] < 1


def test_a_chains_in_rows_are_those_of_its_reversal():
    masses = stationary(WALK)
    assert_holds(coarsened(WALK, links="in"), "kl", WALK.T * masses / masses[:, None], masses)


@pytest.mark.parametrize("name", ["kl", "euclidean"])
@pytest.mark.parametrize(
    "limits", [{}, {"MOST_DENSE_STATES": 0}, {"MOST_DENSE_STATES": 0, "MOST_POWER_WORK": 0}]
)
def test_a_lag_gives_the_rows_of_the_power_however_it_is_formed(name, limits, monkeypatch):
    for limit, value in limits.items():
        monkeypatch.setattr(from_links, limit, value)
    assert_holds(
        coarsened(WALK, distance=name, lag=3), name, np.linalg.matrix_power(WALK, 3), stationary(WALK)
    )


def test_a_matrix_free_lag_finds_the_wells_of_a_grid(monkeypatch):
    monkeypatch.setattr(from_links, "MOST_DENSE_STATES", 0)
    monkeypatch.setattr(from_links, "MOST_POWER_WORK", 0)
    monkeypatch.setattr(lagged, "_SAMPLE_ENTRIES", 200 * 20**2)
    chain, halves = four_wells(20), np.arange(20) // 10
    result = coarsened(chain, 4, lag=25)
    masses = stationary(chain)
    likely = masses > np.median(masses)
    assert agreement(result.labels[likely], np.add.outer(2 * halves, halves).ravel()[likely])["ari"] > 0.95
    exact = rows.distortion("kl", np.linalg.matrix_power(chain.toarray(), 25), masses, result.labels)
    assert result.report["distortion"]["estimated"]
    assert result.report["distortion"]["distortion"] == pytest.approx(exact, abs=0.02 * np.log(4))


@pytest.mark.parametrize("factor", [-1, 1j])
def test_signed_and_complex_rows_default_to_euclidean(factor):
    signed = sp.csr_array(GRAPH + factor * GRAPH.T)
    with pytest.raises(InputError, match="non-negative.*euclidean"):
        coarsened(signed, distance="kl")
    result = coarsened(signed, links="out", normalize=False, weights="uniform")
    points = np.hstack([signed.real.toarray(), signed.imag.toarray()])
    expected = rows.distortion("euclidean", points, np.ones(30), result.labels)
    assert result.report["distortion"]["distortion"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [-1.0] + [1.0] * 29}, "must not be negative; node 0"),
        ({"weights": [0.0] * 30}, "all 0"),
        ({"weights": "input"}, "no node weights"),
        ({"weights": "strenght"}, "uniform, strength, stationary"),
        ({"lag": 2, "links": "in"}, "needs links: out"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        coarsened(GRAPH, **options)
