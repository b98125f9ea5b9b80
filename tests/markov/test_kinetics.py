"""The kinetics evaluator, and the sparse propagation behind it, against dense algebra."""

import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain._util.errors import ConfigError
from coarsegrain.core.data import Graph
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.propagation import propagated
from coarsegrain.stages.structure.chains import Generator, Stochastic
from tests import chains


def until(generator, ends, right):
    """The X that is 0 on `ends` and solves −generator X = right elsewhere."""
    solution = np.zeros(right.shape)
    solution[~ends] = np.linalg.solve(-generator[np.ix_(~ends, ~ends)], right[~ends])
    return solution


def passage_time(generator, target):
    return until(generator, target, np.ones(len(target)))


def first_reached(generator, ends, target):
    return target + until(generator, ends, generator @ target)


def both_sides(matrix, result, continuous):
    """For the full and the reduced chain: its key, generator, groups, and the averages over those."""
    size = result.matrix.shape[0]
    for key, each, labels, mean in (
        ("full", matrix, result.labels, result.L),
        ("reduced", result.matrix, np.arange(size), np.eye(size)),
    ):
        yield key, chains.dense(each) - (not continuous) * np.eye(len(labels)), labels, mean


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(("family", "n"), [("reversible", 20), ("irreversible", 20), ("irreversible", 200)])
def test_every_finding_of_an_irreducible_chain(family, n, continuous):
    matrix = chains.random_chain(family, n, 3, continuous)
    structure = {"method": "generator" if continuous else "stochastic", "time_step": 0.2, "time_unit": "ns"}
    result = cg.coarsen(matrix, size=3, structure=structure, evaluate=["kinetics"])
    found = result.report["kinetics"]
    assert found["time_unit"] == "ns" and len(found["committors"]) == 3
    for key, generator, labels, mean in both_sides(matrix, result, continuous):
        step = generator + (not continuous) * np.eye(len(labels))
        assert np.allclose(found["timescales"][key], 0.2 * chains.timescales(step, 2, continuous), 1e-6, 0)
        assert np.allclose(found["masses"][key], np.bincount(labels, chains.stationary(generator)))
        times = np.array([mean @ passage_time(generator, labels == end) for end in range(3)]).T
        assert np.allclose(found["passage_times"][key], 0.2 * times, 1e-6, 0)
        for each in found["committors"]:
            chances = first_reached(
                generator, np.isin(labels, [each["from"], each["to"]]), labels == each["to"]
            )
            assert np.allclose(each[key], mean @ chances)
    error = chains.worst_error(matrix, result.labels, result.matrix, continuous)
    assert found["chapman_kolmogorov"]["error"] == pytest.approx(error, rel=0.01, abs=1e-5)


def test_absorption_and_passages_that_may_never_end():
    matrix = chains.absorbing_path(20, ends=4)
    result = cg.coarsen(matrix, size=8)
    found = result.report["kinetics"]
    assert found["absorption"]["from"] == [0, 1, 2, 3] and found["absorption"]["into"] == [[4], [5], [6], [7]]
    for key, generator, labels, mean in both_sides(matrix, result, continuous=False):
        chances = first_reached(generator, labels >= 4, labels[:, None] == np.arange(4, 8))
        assert np.allclose(found["absorption"][key], (mean @ chances)[:4])
        assert found["passage_times"][key][0][7] is None


def test_times_count_the_lag():
    frames = chains.walk(chains.coupled_blocks([3, 3], 0.05), 3000)
    counts = sp.coo_array((np.ones(len(frames) - 4), (frames[:-4], frames[4:])))
    found = cg.coarsen(frames, size=2, load={"lag": 4}).report["kinetics"]
    assert found["time_unit"] == "frames"
    assert np.allclose(found["timescales"]["full"], 4 * chains.timescales(chains.normalised(counts), 1))


def test_the_groups_of_passages_can_be_chosen():
    matrix = chains.four_wells(10)
    result = cg.coarsen(matrix, size=4, evaluate=[{"method": "kinetics", "between": [3, 1]}])
    assert [(each["from"], each["to"]) for each in result.report["kinetics"]["committors"]] == [(3, 1)]
    with pytest.raises(ConfigError, match="from 0 to 3"):
        cg.coarsen(matrix, size=4, evaluate=[{"method": "kinetics", "between": [0, 4]}])


WALKS = {
    "reversible": (chains.four_wells(14), 1),
    "rotating": (chains.four_wells(14, force=2), 1),
    "absorbing": (chains.absorbing_path(180), 1),
    "periodic": (chains.jump_chain(chains.four_wells(14)), 2),
}


@pytest.mark.parametrize("times", [[1, 7, 60], [301, 2000, 9001]], ids=["stepped", "solved"])
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("name", WALKS)
def test_sparse_propagation(name, continuous, times):
    matrix, period = WALKS[name]
    n = matrix.shape[0]
    system = (Generator if continuous else Stochastic)().build(
        Graph(matrix, np.arange(n), "transitions", True)
    )
    members = np.eye(5)[np.arange(n) * 5 // n]
    readout = sp.csr_array(members.T * system.weights / system.weights.sum())
    found = propagated(
        Chain(system.pencil), members, readout, np.array(times, float), 1 if continuous else period
    )
    expected = [readout @ chains.propagator(system.matrix, time, continuous) @ members for time in times]
    assert np.abs(found - expected).sum(axis=(1, 2)).max() < 5e-4
