from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg


def exact_cost(values, weights, labels):
    cost = Fraction(0)
    for group in set(labels):
        pairs = [
            (Fraction(v), Fraction(w)) for v, w, g in zip(values, weights, labels, strict=True) if g == group
        ]
        mean = sum(v * w for v, w in pairs) / sum(w for _, w in pairs)
        cost += sum(w * (v - mean) ** 2 for v, w in pairs)
    return cost


def brute_force(values, weights, groups):
    distinct = sorted(set(values))
    splits = combinations(distinct[1:], min(groups, len(distinct)) - 1)
    return min(
        exact_cost(values, weights, np.searchsorted(cuts, values, "right").tolist()) for cuts in splits
    )


def cost(values, weights, labels):
    total = 0.0
    for group in np.unique(labels):
        v, w = values[labels == group], weights[labels == group]
        v = v - v[w.argmax()]
        total += w @ (v - v @ w / w.sum()) ** 2
    return total


def table_cost(values, weights, groups):
    """The paper's O(groups · n²) dynamic programme."""
    order = np.argsort(values)
    values, weights, n = values[order], weights[order], len(values)
    runs = np.full((n + 1, n + 1), np.inf)
    for start in range(n):
        for stop in range(start + 1, n + 1):
            runs[start, stop] = cost(values[start:stop], weights[start:stop], np.zeros(stop - start))
    best = runs[0]
    for _ in range(groups - 1):
        best = (best[:, None] + runs).min(axis=0)
    return best[n]


@settings(max_examples=250)
@given(
    st.lists(
        st.tuples(st.integers(-4, 4) | st.floats(-4, 4, width=16), st.integers(-30, 0)),
        min_size=1,
        max_size=9,
    ),
    st.integers(1, 7),
    st.sampled_from([0.0, 1e9]),
    st.booleans(),
)
def test_equals_brute_force(points, groups, offset, weighted):
    values = [value + offset for value, _ in points]
    weights = [10.0**power if weighted else 1.0 for _, power in points]
    labels = cg.optimal_partition(values, groups, weights if weighted else None).tolist()
    assert len(set(labels)) == min(groups, len(set(values)))
    assert exact_cost(values, weights, labels) <= brute_force(values, weights, groups) * Fraction(1 + 1e-9)


@pytest.mark.parametrize("shape", ["normal", "localised", "even", "stiff"])
@pytest.mark.parametrize("groups", [2, 7, 31, 77])
def test_equals_the_papers_table(shape, groups):
    rng, n = np.random.default_rng(groups), 90
    values = {"localised": 10 ** rng.uniform(-14, 0, n), "even": np.arange(n) * 1.0}.get(
        shape, rng.normal(size=n)
    )
    weights = 10 ** rng.uniform(-30, 0, n) if shape == "stiff" else np.ones(n)
    labels = cg.optimal_partition(values, groups, weights)
    assert labels.max() + 1 == groups
    assert cost(values, weights, labels) == pytest.approx(
        table_cost(values, weights, groups), rel=1e-8, abs=0
    )


@pytest.mark.parametrize("groups", [3, 64, 130])
def test_many_even_values_split_evenly(groups):
    counts = np.bincount(cg.optimal_partition(np.arange(100_000), groups))
    assert len(counts) == groups and np.ptp(counts) <= 1


@pytest.mark.parametrize(
    "arguments",
    [
        ([], 1),
        ([1, np.nan], 1),
        ([1j], 1),
        ([1, 2], 0),
        ([1, 2], 1.5),
        ([1, 2], 1, [1]),
        ([1, 2], 1, [1, -1]),
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(cg.InputError):
        cg.optimal_partition(*arguments)
