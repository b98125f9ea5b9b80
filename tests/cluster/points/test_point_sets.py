"""Every kind of point set against the dense equations."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from coarsegrain.cluster.divergence import DIVERGENCES
from coarsegrain.cluster.points import leave_one_out, sparse
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.points.choice import point_set_of
from coarsegrain.cluster.points.lagged import Power
from tests import rows
from tests.sharding import Shards

N = 36
POINTS, WEIGHTS = rows.random_rows(N, N)
LABELS = np.random.default_rng(1).permutation(N) % 3
SHARES = np.random.default_rng(2).dirichlet(np.ones(3), N)
START = np.random.default_rng(3).standard_normal(N)

each_distance = pytest.mark.parametrize("name", DIVERGENCES)


def point_set(kind, name, points=POINTS, weights=WEIGHTS):
    if kind == "general":
        return PointSet(sp.csr_array(points), weights, DIVERGENCES[name])
    forms = {"dense": np.array, "sparse": sp.csr_array, "sharded": Shards.of}
    form = forms.get(kind, lambda points: Power(sp.csr_array(points), 1))
    return point_set_of(form(points), weights, DIVERGENCES[name])


def moved(labels, point, group):
    return np.where(np.arange(len(labels)) == point, group, labels)


@each_distance
@pytest.mark.parametrize("kind", ["general", "dense", "sparse", "sharded", "lagged"])
def test_centres_and_distortion(kind, name):
    found = point_set(kind, name)
    centres = rows.centres_of(POINTS, WEIGHTS, np.eye(3)[LABELS])
    assert sp.csr_array(found.centres(LABELS)).toarray() == pytest.approx(centres)
    own = WEIGHTS * rows.distances(name, POINTS, centres)[np.arange(N), LABELS]
    assert found.distortion(LABELS) == pytest.approx(own.sum())
    assert found.spreads(LABELS).sum() == pytest.approx(own.sum())


@each_distance
@pytest.mark.parametrize("kind", ["general", "dense", "lagged"])
def test_the_batch_update_is_eq_7_to_11_and_lowers_the_free_energy(kind, name):
    temperature = 0.5 * rows.critical_temperature(name, POINTS, WEIGHTS)
    mixture, shares, energies = point_set(kind, name).mixture(sp.csr_array(SHARES)), SHARES, []
    for _ in range(12):
        mixture.sweep(temperature)
        shares, bound = rows.batch_update(name, POINTS, WEIGHTS, shares, temperature)
        assert mixture.responsibilities == pytest.approx(shares, abs=1e-8)
        masses = mixture.masses()
        energies += [
            bound,
            mixture.distortion() - temperature * (masses @ np.log(masses) + mixture.entropy()),
        ]
    assert (np.diff(energies) < 0).all()


@each_distance
@pytest.mark.parametrize("kind", ["general", "dense", "lagged"])
def test_critical_temperatures_are_the_dense_eigenvalues(kind, name):
    expected = [rows.critical_temperature(name, POINTS[k == LABELS], WEIGHTS[k == LABELS]) for k in range(3)]
    assert point_set(kind, name).critical_temperatures(LABELS, START, 20)[0] == pytest.approx(
        expected, rel=1e-4
    )


@each_distance
def test_twin_centres_part_only_below_the_critical_temperature(name):
    general = point_set("general", name)
    (critical,), places = general.critical_temperatures(np.zeros(N, int), START, 30)
    for factor in (0.97, 1.03):
        mixture = general.mixture(sp.csr_array(0.5 + 1e-4 * np.c_[places, -places]))
        for _ in range(20):
            mixture.sweep(factor * critical)
        growth = (WEIGHTS * places) @ (mixture.responsibilities[:, 0] - 0.5) / 1e-4
        assert growth == pytest.approx(factor**-20, rel=0.01)


@each_distance
@pytest.mark.parametrize("kind", ["sparse", "sharded"])
def test_critical_temperatures_of_sparse_rows_leave_out_each_rows_own_pull(kind, name):
    temperatures, places = point_set(kind, name).critical_temperatures(LABELS, START, 20)
    for k in range(3):
        points, shares = POINTS[k == LABELS], WEIGHTS[k == LABELS] / WEIGHTS[k == LABELS].sum()
        centre, roots = shares @ points, np.sqrt(shares)
        offsets = roots[:, None] * (points - centre)
        response = offsets * (1 / (centre + centre[centre > 0].mean()) if name == "kl" else 2) @ offsets.T
        np.fill_diagonal(response, 0)
        aside = np.eye(len(roots)) - np.outer(roots, roots)
        values, vectors = np.linalg.eigh(aside @ response @ aside)
        assert temperatures[k] == pytest.approx(values[-1], rel=1e-3)
        assert abs(vectors[:, -1] @ (roots * places[k == LABELS])) == pytest.approx(1, abs=1e-3)


@each_distance
@pytest.mark.parametrize("size", [3, 20])
def test_a_sparse_row_answers_the_distortion_that_it_would_add(name, size):
    labels, temperature = np.arange(N) % size, 0.5 if name == "kl" else 0.05
    mixture = point_set("sparse", name).mixture(sp.csr_array(np.eye(size)[labels]))
    assert mixture.distortion() == pytest.approx(rows.distortion(name, POINTS, WEIGHTS, labels), rel=1e-4)
    mixture.sweep(temperature)
    added = np.array([rows.distortion(name, POINTS, WEIGHTS, moved(labels, 0, k)) for k in range(size)])
    expected = softmax(np.log(np.bincount(labels, WEIGHTS)) - added / WEIGHTS[0] / temperature)
    assert mixture.responsibilities[0] == pytest.approx(expected, abs=2e-3)


@each_distance
@pytest.mark.parametrize("kind", ["sparse", "waves", "sharded"])
def test_sweeps_of_sparse_rows_keep_their_statistics(kind, name, monkeypatch):
    if kind == "waves":
        monkeypatch.setattr(leave_one_out, "_THREADED_ENTRIES", 0)
        monkeypatch.setattr(leave_one_out, "_WAVE_ENTRIES", 100)
    mixture = point_set(kind.replace("waves", "sparse"), name).mixture(sp.csr_array(SHARES))
    assert sum(mixture.sweep(0.1 if name == "kl" else 0.01) for _ in range(4)) > 0.2
    shares = mixture.responsibilities.astype(float)
    to_centres = rows.distances(name, POINTS, rows.centres_of(POINTS, WEIGHTS, shares))
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert mixture.masses() == pytest.approx(WEIGHTS @ shares, abs=1e-5)
    assert mixture.entropy() == pytest.approx(
        -WEIGHTS @ (shares * np.log(shares.clip(1e-30))).sum(1), abs=1e-4
    )
    if name == "euclidean":
        assert mixture.distortion() == pytest.approx(WEIGHTS @ (shares * to_centres).sum(axis=1), rel=1e-4)


@each_distance
@pytest.mark.parametrize("kind", ["sparse", "sharded"])
def test_the_best_other_group_of_a_sparse_row_is_that_of_brute_force(kind, name):
    before = rows.distortion(name, POINTS, WEIGHTS, LABELS)
    for point, (other, cost) in enumerate(zip(*point_set(kind, name).runners_up(LABELS), strict=True)):
        others = set(range(3)) - {LABELS[point]}
        rises = {k: rows.distortion(name, POINTS, WEIGHTS, moved(LABELS, point, k)) - before for k in others}
        assert cost == pytest.approx(rises[other]) and cost < min(rises.values()) + 1e-4


@pytest.mark.parametrize(
    ("kind", "name", "few"),
    [("general", "euclidean", 0), ("dense", "euclidean", 0)]
    + [("sparse", name, few) for name in DIVERGENCES for few in (2, 96)],
)
def test_merger_costs_are_those_of_brute_force(kind, name, few, monkeypatch):
    monkeypatch.setattr(sparse, "MOST_SOFT", few)
    labels = np.arange(N) % 7
    before = rows.distortion(name, POINTS, WEIGHTS, labels)

    def rise(first, second):
        return rows.distortion(name, POINTS, WEIGHTS, np.where(labels == first, second, labels)) - before

    firsts, seconds, costs = point_set(kind, name).mergers(labels)
    assert costs == pytest.approx(list(map(rise, firsts, seconds)))
    assert costs.min() == pytest.approx(min(rise(a, b) for a in range(7) for b in range(a)))


@pytest.mark.parametrize(
    ("kind", "name"), [("dense", "euclidean"), ("sparse", "euclidean"), ("sparse", "kl")]
)
@given(seed=st.integers(0, 10**6), size=st.integers(2, 5))
def test_no_single_move_improves_settled_groups(kind, name, seed, size):
    points, weights = rows.random_rows(12, 6, 0.5, seed)
    settling = point_set(kind, name, points, weights)
    settling.is_soft = lambda size: False
    labels = settling.refine(np.arange(12) % size, 200)
    assert len(set(labels)) == size
    best = min(
        rows.distortion(name, points, weights, moved(labels, i, k)) for i in range(12) for k in range(size)
    )
    assert rows.distortion(name, points, weights, labels) <= best * (1 + 1e-3)


def test_a_group_of_one_row_does_not_draw_all_the_others():
    points, _ = rows.random_rows(3000, 3000, 0.004)
    found, labels = point_set("sparse", "kl", points, np.ones(3000)), np.r_[100, np.arange(2999) % 100]
    refined = found.refine(labels, 1)
    assert np.count_nonzero(refined == 100) <= 2 and np.count_nonzero(refined != labels) > 0


def test_weightless_groups_do_not_keep_rows_from_their_other_moves():
    """Such a group is every row's cheapest, and admits only one of them."""
    points, _ = rows.random_rows(3000, 3000, 0.004)
    weights, labels = np.r_[1e-9, 1e-9, np.ones(2998)], np.r_[998, 999, np.arange(2998) % 998]
    moves = [
        np.count_nonzero(point_set("sparse", "kl", points, each).refine(labels, 1) != labels)
        for each in (weights, np.ones(3000))
    ]
    targets, _ = point_set("sparse", "kl", points, weights).runners_up(labels)
    assert np.mean(targets >= 998) < 0.2 and moves[0] > moves[1] / 2
