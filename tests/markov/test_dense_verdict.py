"""Each figure of a chain's verdict is the true one, and each check fails on a model that is spoilt for it."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain._util.errors import ConvergenceError
from coarsegrain.markov import question
from coarsegrain.stages.reduce.calibrated import Calibrated
from tests import chain_verdicts as verdicts
from tests import chains

CASES = {f"small {seed}": partial(verdicts.seeded_case, seed, states=(6, 12, 30)) for seed in range(13)}
CASES["a lasting rotation"] = partial(verdicts.seeded_case, 878)
CASES["one group has all the mass"] = partial(verdicts.seeded_case, 751)


@pytest.mark.parametrize("name", CASES)
def test_each_figure_is_the_dense_one(name):
    case = CASES[name]()
    result = case.run()
    true, reported = verdicts.dense_figures(case, result), verdicts.reported(result)
    assert verdicts.MISPLACED in reported and result.report["verdict"]["grade"] != "Ungraded"
    for asked in reported.keys() & true.keys():
        assert verdicts.agrees(reported[asked], true[asked]), asked
        assert result.report["verdict"]["grade"] != "Faithful" or true[asked] <= verdicts.ROUGH_FROM[asked]


def test_many_groups_of_a_chain_that_is_too_large_to_square_are_graded():
    result = cg.coarsen(chains.moving_chain("rotation", 1500, 1), size=100, reduce="galerkin")
    assert result.report["verdict"]["grade"] == "Coarse"


def test_a_sample_of_many_groups_gives_the_dense_error():
    matrix = chains.four_wells(14, force=1)
    result = cg.coarsen(
        matrix,
        size=150,
        partition="kmeans",
        reduce="galerkin",
        evaluate=[{"method": "kinetics", "passages": False}],
    )
    test = result.report["kinetics"]["chapman_kolmogorov"]
    assert test["sampled"] and verdicts.agrees(
        test["error"], chains.worst_error(matrix, result.labels, result.matrix)
    )


BLOCKS = chains.dense(chains.coupled_blocks([5, 5, 5], 0.01))
RATES = BLOCKS - np.eye(15)
HOMES = np.arange(15) // 5
FORK = np.zeros((6, 6))
FORK[0, 1] = FORK[1, 0] = FORK[2, 3] = FORK[3, 2] = 1
FORK[[0, 1, 2, 3], [4, 4, 5, 5]] = 0.001
FORK -= np.diag(FORK.sum(axis=1))


def grades(result):
    return {each["question"]: each["grade"] for each in result.report["verdict"]["checks"]}


def sped_up(monkeypatch, factor):
    """From now on, calibration gives a chain whose moves between groups are all this much more likely."""
    reduce = Calibrated.reduce

    def spoilt(self, lumped):
        found = reduce(self, lumped)
        resting = found.system.pencil.origin * sp.eye_array(found.matrix.shape[0])
        return replace(found, matrix=sp.csr_array(resting + factor * (found.matrix - resting)))

    monkeypatch.setattr(Calibrated, "reduce", spoilt)


@cache
def frames(length=40_000):
    return chains.walk(chains.coupled_blocks([4, 4, 4], 0.15), length)


FIRST = {"structure": {"method": "generator", "start": 3}}
REWARD = {"structure": {"method": "generator", "start": 3, "observables": [1.0 * (HOMES == 1)]}}
UNEVEN = np.array([[-1, 1, 0], [0, -1, 1], [1e-3, 0, -1e-3]])


@pytest.mark.parametrize(
    ("asked", "data", "options", "factor"),
    [
        (verdicts.MISPLACED, RATES, {}, 1.5),
        (verdicts.FROM_START, RATES, FIRST, 1.5),
        (verdicts.FROM_EVEN, UNEVEN, {}, 2),
        (verdicts.OBSERVABLE, RATES, REWARD, 1.25),
        (verdicts.TIMESCALE, RATES, {}, 1.7),
        (verdicts.PASSAGE, RATES, {}, 1.7),
        (verdicts.NAMED_PASSAGE, RATES, {"constraints": {"within": HOMES == 2}}, 1.25),
        (verdicts.TRAJECTORY, None, {}, 1.6),
    ],
)
def test_a_chain_that_is_too_fast_fails(asked, data, options, factor, monkeypatch):
    data = frames() if data is None else data
    good = cg.coarsen(data, size=3, **options)
    assert good.report["verdict"]["grade"] == grades(good)[asked] == "Faithful"
    sped_up(monkeypatch, factor)
    spoilt = cg.coarsen(data, size=3, **options)
    assert grades(spoilt)[asked] == "Rough" and spoilt.report["verdict"]["grade"] in ("Rough", "Coarse")


@pytest.mark.parametrize(
    ("asked", "rates", "good", "spoilt"),
    [
        (verdicts.SINGLE_STATE, RATES, HOMES, np.roll(HOMES, 2)),
        (verdicts.FATE, FORK, [0, 0, 1, 1, 2, 3], [0, 1, 0, 1, 2, 3]),
    ],
)
def test_groups_that_mix_different_futures_fail(asked, rates, good, spoilt):
    results = [cg.coarsen(rates, partition={"method": "given", "labels": each}) for each in (good, spoilt)]
    assert results[0].report["verdict"]["grade"] == grades(results[0])[asked] == "Faithful"
    assert grades(results[1])[asked] in ("Rough", "Coarse")


def test_frames_that_the_fit_cannot_predict_fail():
    assert grades(cg.coarsen(frames(), size=3))[verdicts.HELD_OUT] == "Faithful"
    pieces = np.array_split(frames().copy(), 12)
    for piece in pieces[1::3]:  # those that are held out move at half the speed
        piece[:] = np.repeat(piece, 2)[: len(piece)]
    assert grades(cg.coarsen(np.concatenate(pieces), size=3))[verdicts.HELD_OUT] == "Rough"


def test_timescales_that_grow_with_the_lag_fail():
    assert grades(cg.coarsen(frames(), size=3))[verdicts.GROWTH] == "Faithful"
    blurred = np.where(np.random.default_rng(0).random(len(frames())) < 0.01, (frames() + 4) % 12, frames())
    assert grades(cg.coarsen(blurred, size=3))[verdicts.GROWTH] == "Rough"


@pytest.mark.parametrize("size", [1, 3])
def test_a_chain_that_loses_its_slowest_timescale_fails(size):
    result = cg.coarsen(chains.birth_death(60, 0.35, 0.15), size=size)
    assert grades(result)[verdicts.TIMESCALE] in ("Rough", "Coarse")


def test_a_handful_of_counted_pairs_fails():
    walk = np.cumsum(np.random.default_rng(0).integers(-1, 2, 1200)) % 30
    assert cg.coarsen(walk, size=3, load={"lag": 1150}).report["verdict"]["grade"] == "Coarse"


def test_there_is_no_grade_without_the_experiment_on_the_start(monkeypatch):
    def stalled(*arguments):
        raise ConvergenceError("it stalled")

    monkeypatch.setattr(question, "evolved", stalled)
    result = cg.coarsen(RATES, size=3, **FIRST)
    assert result.report["verdict"]["grade"] == "Ungraded" and "it stalled" in str(result)
