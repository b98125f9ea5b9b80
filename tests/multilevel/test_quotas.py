"""Sharing out groups, against the rules written one seat at a time."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coarsegrain.multilevel.quotas import apportioned, crowding, packed

seeds = st.integers(0, 10**6)


@given(seed=seeds, extra=st.integers(0, 60))
def test_apportioning_gives_each_next_seat_to_the_highest_average(seed, extra):
    rng = np.random.default_rng(seed)
    weights, least = rng.lognormal(0, 2, 7), rng.integers(1, 3, 7)
    most = least + rng.integers(0, 15, 7)
    seats = least.copy()
    for _ in range(min(extra, (most - least).sum())):
        seats[np.argmax(np.where(seats < most, weights / (seats + 0.5), 0))] += 1
    assert apportioned(least.sum() + extra, weights, least, most).tolist() == seats.tolist()


def test_equal_parts_that_tie_still_meet_the_total():
    ones = np.ones(6, int)
    assert sorted(apportioned(16, np.ones(6), ones, 9 * ones)) == [2, 2, 3, 3, 3, 3]


def test_small_pieces_share_only_if_they_would_take_half_of_the_large_ones_groups():
    weights, ones, owners = np.r_[990.0, np.ones(10)], np.ones(11, int), np.zeros(11, int)
    assert not crowding(weights, ones, owners, np.array([20])).any()
    assert crowding(weights, ones, owners, np.array([19])).tolist() == [False] + [True] * 10


@given(seed=seeds)
def test_packing_is_within_four_thirds_of_the_best(seed):
    weights = np.random.default_rng(seed).lognormal(0, 0.5, 6)
    best = min(np.bincount(bins, weights).max() for bins in product(range(3), repeat=6))
    assert np.bincount(packed(weights, 3), weights).max() <= 4 / 3 * best
