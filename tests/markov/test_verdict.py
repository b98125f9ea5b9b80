"""The report tells when a small chain is wrong."""

import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.config.model import Config
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.passage import settling_times
from coarsegrain.markov.powers import time_grid
from coarsegrain.markov.propagation import propagated
from coarsegrain.pipeline import build_system, load_graph
from tests import chains


def chain_of(matrix):
    config = Config()
    return Chain(build_system(config, load_graph(config, matrix)).pencil)


@pytest.mark.parametrize(("n", "size", "continuous"), [(60, 3, False), (150, 7, True), (330, 5, False)])
@pytest.mark.parametrize("family", chains.MOVING)
def test_the_reported_error_is_the_worst_over_all_times(family, n, size, continuous):
    matrix = chains.moving_chain(family, n, seed=n)
    matrix = matrix - continuous * sp.eye_array(matrix.shape[0])
    result = cg.coarsen(matrix, size=size)
    worst = chains.worst_error(matrix, result.labels, result.matrix, continuous)
    assert result.report["kinetics"]["chapman_kolmogorov"]["error"] == pytest.approx(
        worst, rel=0.05, abs=1e-3
    )
    assert (result.report["verdict"]["grade"] != "Faithful") or worst < 0.021


@pytest.mark.parametrize("continuous", [False, True])
def test_a_chain_that_fills_in_is_followed_by_products_alone(continuous, monkeypatch):
    matrix = chains.four_wells(18, force=1)
    matrix = matrix - continuous * sp.eye_array(324)
    chain, members = chain_of(matrix), np.eye(3)[np.arange(324) // 108]
    monkeypatch.setattr(Chain, "can_be_factored", False)
    monkeypatch.setattr(Chain, "solver", None)
    readout, times = sp.csr_array(members.T * chain.weights), time_grid(1, 20_000, 1, whole=True)
    expected = [readout @ chains.propagator(matrix, time, continuous) @ members for time in times]
    assert np.abs(propagated(chain, members, readout, times) - expected).sum(axis=(1, 2)).max() < 1e-3


@pytest.mark.parametrize("pace", [1e-6, 1, 1e6])
def test_the_unit_of_the_rates_cannot_hide_a_wrong_transit(pace):
    rates = pace * (np.eye(60, k=1) - np.diag(np.arange(60) < 59))
    assert cg.coarsen(rates, size=4).report["kinetics"]["chapman_kolmogorov"]["error"] == pytest.approx(
        0.33, abs=0.1
    )


def test_settling_in_single_states_is_the_first_passage():
    matrix = chains.random_chain("irreversible", 12, seed=1)
    expected = np.array([chains.absorption(matrix, [np.arange(12) == end])[1] for end in range(12)]).T
    assert np.allclose(settling_times(chain_of(matrix), np.eye(12, dtype=bool)), expected)


def test_wrong_passage_times_lower_the_grade():
    checks = cg.coarsen(chains.four_wells(16), size=4, reduce="galerkin").report["verdict"]["checks"]
    assert [each["grade"] for each in checks if "passage" in each["question"]] == ["Coarse"]


def test_the_summary_says_where_the_gap_is():
    matrix = chains.four_wells(16)
    assert "not at a gap in the spectrum; there is one at size 4" in str(cg.coarsen(matrix, size=3))
    assert "gap" not in str(cg.coarsen(matrix, size=4))
