"""Starts, targets and fates, and the states that have no stationary mass to speak of."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

import coarsegrain as cg
from coarsegrain._util.errors import ConfigError, InputError
from tests import chains
from tests.graphs import DATA, needs_data

cells = cache(chains.cells)
RUIN = chains.moving_chain("drift", 6, seed=0)


def ruin(size=4, nodes=None, **ends):
    return cg.coarsen(RUIN, size=size, structure={"method": "stochastic", **ends}, load={"nodes": nodes})


@given(
    st.sampled_from(chains.FAMILIES),
    st.integers(6, 20),
    st.integers(0, 999),
    st.booleans(),
    st.integers(4, 6),
)
@settings(max_examples=15)
def test_the_small_chain_is_exact_from_the_start(family, n, seed, continuous, size):
    matrix, rng = chains.random_chain(family, n, seed, continuous), np.random.default_rng(seed)
    start, marks = rng.random(n) * (rng.random(n) < 0.3), [np.arange(n) < 2, np.arange(n) == 2]
    start[-1] = 1
    method = "generator" if continuous else "stochastic"
    structure = {"method": method, "start": start, "targets": {"win": [0, 1], "lose": [2]}}
    result = cg.coarsen(
        matrix, size=size, structure=structure, load={"kind": "rates" if continuous else "transitions"}
    )
    fates, times = chains.absorption(matrix, marks)
    assert list(result.fates) == ["win", "lose"] and np.allclose(result.fates, fates, atol=1e-6)
    groups = [np.isin(np.arange(result.size), result.labels[each]) for each in marks]
    assert all((group[result.labels] == each).all() for group, each in zip(groups, marks, strict=True))
    small_fates, small_times = chains.absorption(result.matrix, groups)
    small_start = np.bincount(result.labels, start)
    assert np.allclose(small_start @ small_fates, start @ fates, atol=1e-6)
    assert small_start @ small_times == pytest.approx(start @ times, rel=1e-5, abs=0)
    assert np.allclose(
        result.report["kinetics"]["targets"]["reduced"], start @ fates / start.sum(), atol=1e-6
    )


@pytest.mark.parametrize(
    "start", [2, "2", [2], {2}, {2: 0.3}, "first", np.arange(6) == 2, np.eye(6)[2], np.eye(6, dtype=int)[2]]
)
def test_every_way_to_give_a_start(start):
    found = ruin(start=start, targets={"top": [5]}, nodes={"first": np.arange(6) == 2}).report["kinetics"]
    assert found["targets"]["reduced"] == pytest.approx(chains.absorption(RUIN, [np.arange(6) == 5])[0][2])


ENDS = ["low", None, None, None, None, "top"]


@pytest.mark.parametrize(
    "targets",
    [
        {"low": 0, "top": [5]},
        {"low": "low", "top": np.arange(6) == 5},
        ["low", "top"],
        "end",
        pd.Series(ENDS, dtype="category"),
        pd.Series(["low", "top", None], [0, 5, 2]),
    ],
)
def test_every_way_to_give_targets(targets):
    nodes = {"low": np.arange(6) == 0, "top": np.arange(6) == 5, "end": ENDS}
    fates = ruin(targets=targets, nodes=nodes).fates
    assert list(fates) == ["low", "top"] and np.allclose(fates, chains.absorption(RUIN, np.eye(6)[[0, 5]])[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 9}, "structure.start: there is no node"),
        ({"start": {2: -2}}, "has the weight -2"),
        ({"start": [True, False]}, "2 values for 6 states"),
        ({"targets": {"a": [0, 1], "b": [1]}}, "is in both"),
        ({"targets": {"a": []}}, "holds no state"),
        ({"targets": {"a": [0], "b": [5]}, "size": 2}, "at least 3"),
        ({"targets": [5], "teleport": 0.1}, "only one of teleport and targets"),
    ],
)
def test_senseless_ends_are_refused(options, message):
    with pytest.raises((InputError, ConfigError), match=message):
        ruin(**options)


@needs_data
@pytest.mark.parametrize("size", [3, 22])
def test_crowds_reaches_its_goal_at_any_size(size):
    structure = {"method": "stochastic", "start": "init", "targets": "observe0Greater1"}
    load = {"nodes": DATA / "labelled/crowds5_5.lab"}
    result = cg.coarsen(DATA / "chains/crowds5_5.tra", size=size, structure=structure, load=load)
    goal = np.zeros(size, bool)
    goal[result.labels[(result.fates.iloc[:, 0] == 1) & (result.masses[result.labels] > 0)]] = True
    assert chains.absorption(result.matrix, [goal])[0][result.labels[0], 0] == pytest.approx(
        0.33288, abs=5e-6
    )


@pytest.mark.parametrize(("seed", "size"), [(0, 10), (2, 8)])
def test_stem_cells_keep_their_fates_and_all_masses_stay_exact(seed, size):
    matrix, kind = cells(1500, seed)
    result = cg.coarsen(matrix, size=size)
    ends = [np.bincount(result.labels[kind == fate]).argmax() for fate in "ABCD"]
    full = chains.absorption(matrix, [result.labels == end for end in ends])[0][kind == "stem"]
    small = chains.absorption(result.matrix, np.eye(size)[ends])[0][result.labels[kind == "stem"]]
    assert full.mean(axis=0).min() > 0.08 and np.abs(full - small).mean(axis=0).max() < 0.05
    assert np.allclose(chains.stationary(result.matrix), result.masses, rtol=1e-6, atol=0)


def test_lost_fates_are_not_called_faithful():
    matrix = cells(1500, 0)[0]
    for options in ({"size": 4}, {"size": 10, "partition": "kmeans", "reduce": "galerkin"}):
        assert cg.coarsen(matrix, **options).report["verdict"]["grade"] in ("Rough", "Coarse")


def test_absorbing_cells_share_groups_by_their_fate():
    matrix, kind = cells(1500, 0)
    ends = np.isin(kind, list("ABCD"))
    labels = cg.coarsen(sp.diags_array(1.0 * ~ends) @ matrix + sp.diags_array(1.0 * ends), size=8).labels
    assert len({np.bincount(labels[kind == fate]).argmax() for fate in "ABCD"}) == 4


@pytest.mark.parametrize(("n", "stay", "size"), [(51, 0.975, 7), (101, 0.95, 4), (75, 0.99, 12)])
def test_the_tails_of_an_autoregression_stay_at_the_ends(n, stay, size):
    rows = [
        (binom.pmf(range(i + 1), i, stay), binom.pmf(range(n - i), n - 1 - i, 1 - stay)) for i in range(n)
    ]
    labels = cg.coarsen(np.array([np.convolve(*row) for row in rows]), size=size).labels
    assert np.count_nonzero(np.diff(labels)) == size - 1


@pytest.mark.parametrize("n", [120, 600])
def test_a_long_queue_keeps_its_order_and_the_time_to_empty(n):
    matrix = chains.birth_death(n, 0.2, 0.5)
    result = cg.coarsen(matrix, size=10)
    assert np.count_nonzero(np.diff(result.labels)) == 9
    full = chains.absorption(matrix, [result.labels == 0])[1][result.labels == 9].mean()
    assert chains.absorption(result.matrix, np.eye(10)[:1])[1][9] == pytest.approx(full, rel=0.05)
