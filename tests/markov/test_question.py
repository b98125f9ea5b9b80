"""What a chain does from its start, its observables, rare classes, and the terminal states that it has."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import expm_multiply

import coarsegrain as cg
from coarsegrain._util.errors import ConfigError, InputError
from coarsegrain.core.data import Graph
from coarsegrain.markov import evolution
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.powers import time_grid
from coarsegrain.stages.structure.chains import Generator, Stochastic
from tests import chains

WALKS = {
    "rotating": (chains.four_wells(18, force=2), 1),
    "queue": (chains.birth_death(300, 0.2, 0.5), 1),
    "absorbing": (chains.absorbing_path(300), 1),
    "periodic": (chains.jump_chain(chains.four_wells(18)), 2),
}


@pytest.mark.parametrize("can_be_factored", [True, False])
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("name", WALKS)
def test_a_distribution_is_followed_from_a_state_without_mass(name, continuous, can_be_factored, monkeypatch):
    monkeypatch.setattr(evolution, "MOST_STEPS", 32)
    matrix, period = WALKS[name]
    n = matrix.shape[0]
    system = (Generator if continuous else Stochastic)().build(
        Graph(matrix, np.arange(n), "transitions", True)
    )
    chain, members, start = Chain(system.pencil), np.eye(6)[np.arange(n) * 6 // n], np.eye(n)[290]
    chain.can_be_factored, times = can_be_factored, time_grid(4, 20_000, 2, whole=True)
    found = evolution.evolved(chain, start, sp.csr_array(members.T), times, 1 if continuous else period)
    step = chains.propagator(system.matrix, 2, continuous)
    true = [start @ np.linalg.matrix_power(step, int(time) // 2) @ members for time in times[::3]]
    assert np.abs(found[::3] - true).sum(axis=1).max() < 0.005


def repairs(parts=20):
    """One repairer, and parts that seldom fail. The system is down once six have."""
    rates = np.diag(1e-3 * np.arange(parts, 0, -1), 1) + np.eye(parts + 1, k=-1)
    return rates - np.diag(rates.sum(axis=1)), np.arange(parts + 1) >= 6


@pytest.mark.parametrize("size", [2, 5])
def test_the_mean_time_to_a_rare_failure_is_kept(size):
    rates, failed = repairs()
    result = cg.coarsen(rates, size=size, constraints={"within": failed})
    true = chains.absorption(rates, [failed])[1][0]
    small = chains.absorption(result.matrix, [np.bincount(result.labels, failed) > 0])[1][result.labels[0]]
    assert true > 1e10 and small == pytest.approx(true, rel=0.02)
    assert result.report["kinetics"]["named_passages"]["full"] == pytest.approx([true], rel=1e-3)
    assert np.allclose(chains.stationary(result.matrix), result.masses, rtol=1e-9, atol=0)


def test_the_time_to_reach_a_state_that_stays_alone_is_kept():
    rates, _ = repairs(8)
    result = cg.coarsen(rates, size=3, constraints={"alone": [4]})
    small = chains.absorption(result.matrix, [np.arange(3) == result.labels[4]])[1][result.labels[0]]
    assert small == pytest.approx(chains.absorption(rates, [np.arange(9) == 4])[1][0], rel=0.02)


def test_two_queues_fill_at_the_right_speed():
    rates, customers = chains.tandem_queues(15)
    question = {"method": "generator", "start": 0, "observables": {"customers": customers}}
    result = cg.coarsen(rates, size=14, structure=question)
    for time in (0.05, 0.1, 0.2, 0.5, 2):
        true = expm_multiply(rates.T * time, np.eye(len(customers))[0]) @ customers
        small = chains.propagator(result.matrix, time, continuous=True)[result.labels[0]]
        assert small @ result.restrict(customers) == pytest.approx(true, rel=0.1)
    assert np.allclose(chains.stationary(result.matrix), result.masses, rtol=1e-8, atol=0)
    assert next(iter(result.charts)).title == "Expected customers"


BLOCKS = chains.coupled_blocks([3, 3], 0.01)
COST = np.array([0.0, 0, 0, 2, 2, 2])


def observing(observables, **options):
    structure = {"method": "stochastic", "observables": observables}
    nodes = {"cost": COST, "kind": list("aaabbb"), "down": COST > 0}
    return cg.coarsen(BLOCKS, structure=structure, load={"nodes": nodes}, **(options or {"size": 2}))


@pytest.mark.parametrize(
    ("observables", "names"),
    [
        ("cost", ["cost"]),
        (["cost", "down"], ["cost", "down"]),
        (COST, ["observable 1"]),
        (COST.tolist(), ["observable 1"]),
        ([COST, pd.Series(COST, name="price")], ["observable 1", "price"]),
        ({"price": "cost"}, ["price"]),
        (pd.DataFrame({"price": COST}), ["price"]),
    ],
)
def test_every_way_to_give_observables(observables, names):
    found = observing(observables).report["kinetics"]["observables"]
    assert found["names"] == names
    true = chains.propagator(BLOCKS, found["times"][-1]).mean(axis=0) @ COST
    assert found["full"][0][-1] == pytest.approx(true) and max(found["errors"]) < 0.02


@pytest.mark.parametrize("observables", ["kind", "absent", [[1, 2]], [[0, 1, 2, 3, 4, np.nan]], [3.5], 7])
def test_senseless_observables_are_refused(observables):
    with pytest.raises((InputError, ConfigError), match="observables"):
        observing(observables)


def test_an_exact_lumping_keeps_the_observables():
    structure = {"method": "stochastic", "observables": [abs(np.arange(7) - 3)]}
    result = cg.coarsen(chains.birth_death(7, 0.3, 0.3), partition="lumpable", structure=structure)
    assert result.labels.tolist() == [0, 1, 2, 3, 2, 1, 0] and result.report["verdict"]["grade"] == "Faithful"


AUTO = {"method": "stochastic", "targets": "auto"}


def test_terminal_cells_are_found_and_their_fates_are_exact():
    matrix, kind = chains.cells(600, 0)
    result = cg.coarsen(matrix, size=7, structure=AUTO, evaluate=[], reduce="galerkin")
    ends = result.group_table()["terminal"].to_numpy()[result.labels]
    sets = [ends == name for name in result.fates]
    assert [set(kind[each]) - {"other"} for each in sets] == [{"A"}, {"B"}, {"C"}]
    assert np.allclose(result.fates, chains.absorption(matrix, sets)[0], atol=1e-9)


def test_every_closed_class_and_every_well_is_terminal():
    path = cg.coarsen(chains.absorbing_path(20, ends=4), size=6, structure=AUTO, evaluate=[])
    assert sorted(path.fates.iloc[20:].to_numpy().argmax(axis=1)) == [0, 1, 2, 3]
    assert cg.coarsen(chains.four_wells(16), size=6, structure=AUTO, evaluate=[]).fates.shape[1] == 4


def test_a_chain_without_traps_has_one_terminal_state():
    result = cg.coarsen(chains.birth_death(30, 0.2, 0.4), size=3, structure=AUTO)
    assert np.allclose(result.fates, 1) and "only one terminal state" in str(result)


def test_an_attribute_that_is_called_auto_comes_first():
    result = cg.coarsen(BLOCKS, size=2, structure=AUTO, load={"nodes": {"auto": COST > 0}})
    assert list(result.fates) == ["auto"]


@pytest.mark.parametrize("words", [("False", "True"), ("FALSE", "TRUE"), ("false", "true")])
def test_a_saved_column_of_truths_is_as_good_as_booleans(words, tmp_path):
    table = pd.DataFrame({"init": np.arange(6) == 1, "down": COST > 0, "lost": np.arange(6) == 5})
    table.map(lambda truth: words[truth]).to_csv(tmp_path / "states.csv", index=False)
    structure = {"method": "stochastic", "start": "init", "targets": "lost", "observables": "down"}
    saved, clean = (
        cg.coarsen(BLOCKS, size=3, structure=structure, load={"nodes": each}, reduce="galerkin")
        for each in (tmp_path / "states.csv", table)
    )
    assert saved.report["kinetics"] == clean.report["kinetics"] and list(saved.fates) == ["lost"]


def test_a_class_is_named_by_its_attribute():
    result = cg.coarsen(
        BLOCKS, size=2, load={"nodes": {"down": np.arange(6) > 4}}, constraints={"within": "down"}
    )
    assert result.report["kinetics"]["named_passages"]["names"] == ["down = True"]


def test_a_named_passage_is_kept_where_the_error_from_the_start_cannot_fall():
    rates, waiting = chains.polling(8)
    is_full = waiting >= 7
    question = {"method": "generator", "start": 0}
    result = cg.coarsen(rates, size=20, structure=question, constraints={"within": is_full})
    true = chains.absorption(chains.dense(rates), [is_full])[1][0]
    small = chains.absorption(chains.dense(result.matrix), [result.restrict(1.0 * is_full) > 0.5])[1]
    assert small[result.labels[0]] == pytest.approx(true, rel=0.05)
