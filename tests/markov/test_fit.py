"""The calibration of a chain: its family, its steps and its gradients."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain.core.kinetics import lumping_of
from coarsegrain.markov.fit import aims, trial
from coarsegrain.markov.fit.calibration import SLACKS, Objective
from coarsegrain.markov.fit.flux_scaling import FluxScaling
from coarsegrain.stages.reduce.galerkin import Galerkin
from tests import chain_verdicts, chains


def lumping_for(data, **options):
    """The lumping that a run hands to its reducer."""
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Galerkin, "reduce", lambda self, lumped: seen.append(lumped) or lumped)
        cg.coarsen(data, reduce="galerkin", evaluate=[], **options)
    return lumping_of(seen[0])


def family_of(lumping):
    return FluxScaling(lumping.lumped, lumping.matrix.diagonal())


@given(st.sampled_from(chains.FAMILIES), st.integers(0, 999), st.booleans())
@settings(max_examples=12)
def test_every_setting_is_a_chain_with_the_same_masses_and_visits(family, seed, continuous):
    matrix = chains.random_chain(family, 20, seed, continuous)
    lumping = lumping_for(matrix, size=7, load={"kind": "rates" if continuous else "transitions"})
    scaling = family_of(lumping)
    plain = scaling.matrix(scaling.scaled(np.zeros(scaling.count)).rates)
    assert np.allclose(plain.toarray(), lumping.matrix.toarray(), rtol=1e-9, atol=1e-12 * abs(plain).max())
    small = scaling.matrix(scaling.scaled(np.random.default_rng(seed).normal(size=scaling.count)).rates)
    masses, visits = (np.bincount(lumping.labels, each) for each in chains.long_run(matrix))
    chains.assert_valid(small, masses, continuous)
    found = chains.long_run(small, np.bincount(lumping.labels) / 20)
    assert np.allclose(found[0] + found[1], masses + visits, rtol=1e-6, atol=0)


def asked(method):
    matrix = chains.dense(chains.four_wells(10, force=1)) - (method == "generator") * np.eye(100)
    structure = {"method": method, "start": 3, "observables": [np.arange(100.0)]}
    return lumping_for(matrix, size=8, structure=structure, constraints={"within": np.arange(100) > 79})


LUMPINGS = {
    "steps": lambda: asked("stochastic"),
    "rates": lambda: asked("generator"),
    "reversible": lambda: lumping_for(chains.four_wells(10), size=6),
    "in transit": lambda: lumping_for(chains.cells(200, 0, 8)[0], size=9),
    "periodic": lambda: lumping_for(chains.jump_chain(chains.four_wells(10)), size=8),
}


@pytest.mark.parametrize("dense_groups", [0, 100], ids=["sparse", "dense"])
@pytest.mark.parametrize("name", LUMPINGS)
def test_the_gradient_is_that_of_finite_differences(name, dense_groups, monkeypatch):
    monkeypatch.setattr(trial, "DENSE_GROUPS", dense_groups)
    monkeypatch.setattr("coarsegrain.markov.fit.flux_scaling.DENSE_GROUPS", dense_groups)
    lumping = LUMPINGS[name]()
    objective = Objective(lumping, family := family_of(lumping))
    assert name != "in transit" or isinstance(objective.aims[-1], aims.Fates)
    setting, direction = 0.3 * np.random.default_rng(0).normal(size=(2, family.count))
    for slack in SLACKS[:2]:
        ahead, behind = (objective(setting + step * direction, slack)[0] for step in (1e-5, -1e-5))
        assert objective(setting, slack)[1] @ direction == pytest.approx((ahead - behind) / 2e-5, rel=2e-3)


@pytest.mark.parametrize(("dense_groups", "accuracy"), [(0, 0.005), (100, 1e-4)], ids=["sparse", "dense"])
@pytest.mark.parametrize("name", ["steps", "rates", "periodic"])
def test_the_steps_follow_the_powers(name, dense_groups, accuracy, monkeypatch):
    monkeypatch.setattr(trial, "DENSE_GROUPS", dense_groups)
    lumping = LUMPINGS[name]()
    objective = Objective(lumping, family := family_of(lumping))
    schedule, stepper = (
        objective.schedule,
        objective.trial(family.scaled(np.zeros(family.count)).rates).stepper,
    )
    steps = schedule.shared_with(schedule.times)[0]
    true = [chains.propagator(lumping.matrix, time, schedule.continuous) for time in schedule.times[steps]]
    assert np.abs(stepper.followed(np.eye(8), steps, forward=False)[0] - true).max() < accuracy


def test_probes_fit_nearly_as_well_as_the_groups_themselves(monkeypatch):
    matrix = chains.four_wells(12)
    plain = cg.coarsen(matrix, size=25, evaluate=[]).report["reduce"]
    monkeypatch.setattr("coarsegrain.markov.chapman_kolmogorov.MOST_PLAIN_PROBES", 24)
    assert cg.coarsen(matrix, size=25, evaluate=[]).report["reduce"]["error"] < 1.3 * plain["error"]


@pytest.mark.parametrize("seed", range(100, 106))
def test_calibration_never_loses_to_lumping_on_the_verdicts_measure(seed):
    case = chain_verdicts.seeded_case(seed, states=(12, 30))
    limits = {chain_verdicts.MISPLACED: 0.02, chain_verdicts.FROM_START: 0.02, chain_verdicts.FROM_EVEN: 0.05}
    limits |= {chain_verdicts.OBSERVABLE: 0.05, chain_verdicts.NAMED_PASSAGE: 0.05}
    fitted, lumped = (
        max(figures.get(asked, 0) / limit for asked, limit in limits.items())
        for figures in (chain_verdicts.reported(case.run(reduce=each)) for each in ("calibrated", "galerkin"))
    )
    assert fitted <= lumped * (1 + 1e-9)


def test_a_one_way_ring_is_slowed_as_a_whole():
    rates = sp.csr_array(np.roll(np.eye(12), 1, axis=1) - np.eye(12))
    family = family_of(lumping_for(rates, partition={"method": "given", "labels": np.arange(12) // 3}))
    assert family.count == 1 and np.allclose(family.scaled(np.log([0.5])).rates, 1 / 6)
