"""What holds for every chain: reducible, periodic, stiff or absorbing, in discrete and continuous time."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from tests import chains


@st.composite
def cases(draw, families=chains.FAMILIES):
    """A chain, whether it is a generator, and a size that leaves room for its transient states."""
    n, continuous = draw(st.integers(2, 24)), draw(st.booleans())
    matrix = chains.random_chain(draw(st.sampled_from(families)), n, draw(st.integers(0, 9999)), continuous)
    return matrix, continuous, draw(st.integers(1 + bool(chains.classes(matrix)[1]), min(n, 7)))


def reduced(matrix, continuous, size, **options):
    return cg.coarsen(matrix, size=size, load={"kind": "rates" if continuous else "transitions"}, **options)


@given(cases(), st.sampled_from(["calibrated", "galerkin"]))
@settings(max_examples=70)
def test_the_result_is_a_chain_with_the_summed_masses(case, reducer):
    matrix, continuous, size = case
    result = reduced(*case, reduce=reducer)
    (closed, transient), labels = chains.classes(matrix), result.labels
    masses = np.bincount(labels, chains.long_run(matrix)[0])
    assert result.matrix.shape == (size, size) and len(labels) == len(matrix)
    assert np.allclose(result.masses, masses, rtol=1e-9, atol=0)
    chains.assert_valid(result.matrix, masses, continuous)
    assert result.report["structure"]["holds"]

    assert not masses[labels[transient]].any()
    homes = [set(labels[each]) for each in closed]
    if size >= len(closed) + bool(transient):
        assert sum(map(len, homes)) == len(set().union(*homes))
    else:
        assert any("share groups" in each for each in result.report["notes"])

    soft = chains.dense(result.memberships)
    assert soft.min() >= 0 and np.allclose(soft.sum(axis=1), 1)
    assert np.array_equal(soft.argmax(axis=1), labels)


@given(cases([each for each in chains.FAMILIES if each != "stiff"]))
def test_calibration_never_loses_to_lumping(case):
    matrix, continuous, _ = case
    result = reduced(*case)
    test = result.report["kinetics"]["chapman_kolmogorov"]
    both = [result.matrix, result.L @ matrix @ result.R.T]
    weights = sum(chains.long_run(matrix))
    errors = np.array([chains.worst_error(matrix, result.labels, each, continuous, weights) for each in both])
    assert test["error"] <= test["lumped_error"] or result.report["kinetics"]["fates"]["from"]
    assert (errors < 1.1 * np.array([test["error"], test["lumped_error"]]) + 1e-4).all()


@given(cases(["irreversible", "reducible", "absorbing"]))
@settings(max_examples=15)
def test_the_column_form_gives_the_transpose(case):
    matrix, continuous, size = case
    if np.allclose(matrix.sum(axis=0), matrix.sum(axis=1), atol=1e-2 * np.abs(matrix).max()):
        return  # either form fits, and rows win
    rows, columns = (cg.coarsen(each, size=size) for each in (matrix, matrix.T))
    assert columns.report["chosen"]["structure"] == ("generator" if continuous else "stochastic")
    assert np.array_equal(rows.labels, columns.labels)
    assert np.allclose(columns.matrix.toarray(), rows.matrix.toarray().T, atol=1e-6 * np.abs(matrix).max())
    assert np.allclose(columns.L.toarray(), rows.R.toarray())


@given(cases(["irreversible", "reversible", "periodic"]))
@settings(max_examples=20)
def test_hummer_szabo_is_the_published_formula(case):
    matrix, continuous, size = case
    if len(chains.classes(matrix)[0][0]) < len(matrix):
        return  # the formula is for irreducible chains
    result = reduced(*case, reduce="hummer-szabo")
    scale = np.abs(matrix).max() if continuous else 1
    step, small = matrix / scale + continuous * np.eye(len(matrix)), np.eye(size)
    fundamental = np.linalg.inv(np.eye(len(matrix)) - step + chains.stationary(matrix))
    expected = small + result.masses - np.linalg.inv(result.L @ fundamental @ result.R.T)
    assert np.allclose(result.matrix.toarray() / scale + continuous * small, expected, atol=1e-8)
    least = (expected + 9 * continuous * small).min()
    assert abs(least) < 1e-8 or result.report["reduce"]["valid"] == (least > 0)
