"""Bringing groups under a cap."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coarsegrain.multilevel.balancing import capped, running_totals
from tests.graphs import path, random_graph, star


def test_on_a_path_the_surplus_travels_through_full_groups_and_all_stay_connected():
    labels = np.repeat(np.arange(4), [16, 10, 10, 4])
    assert capped(path(40), labels, np.zeros(40, int), 10).tolist() == (np.arange(40) // 10).tolist()


def test_the_leaves_of_a_star_go_to_groups_that_they_do_not_touch():
    labels = np.r_[np.zeros(27, int), 1, 2, 3]
    assert np.bincount(capped(star(30), labels, np.zeros(30, int), 8)).max() == 8


@given(seed=st.integers(0, 10**6))
def test_the_cap_holds_and_no_node_leaves_its_class(seed):
    classes = np.arange(120) % 2
    labels = 5 * classes + np.r_[np.arange(10) // 2, np.random.default_rng(seed).binomial(4, 0.2, 110)]
    found = capped(random_graph(120, seed=seed), labels, classes, 13)
    assert np.bincount(found).max() <= 13 and len(set(found)) == 10
    assert (found // 5 == classes).all()


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), min_size=1))
def test_running_totals(items):
    keys, values = np.array(items).T
    expected = [values[: i + 1][keys[: i + 1] == key].sum() for i, key in enumerate(keys)]
    assert running_totals(keys, values).tolist() == expected
