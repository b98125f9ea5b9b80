"""Trajectories: their ends, their gaps, their rare states, and what they say of the model."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import coarsegrain as cg
from coarsegrain.io import Load, load
from coarsegrain.stages.structure.chains import Stochastic
from tests import chains
from tests.command import command
from tests.graphs import DATA, needs_data
from tests.sharding import Shards

BLOCKS = chains.coupled_blocks([4, 4, 4], 0.15)


@cache
def hp35():
    return np.loadtxt(DATA / "chains/hp35_contacts_microstates.txt.gz", int)


def distance_from(frames, result, lag, steps):
    macro, seen = result.macrostates(frames), np.zeros((result.size, result.size))
    np.add.at(seen, (macro[: -lag * steps], macro[lag * steps :]), 1)
    return (
        np.abs(seen / seen.sum() - result.masses[:, None] * chains.propagator(result.matrix, steps)).sum() / 2
    )


@pytest.mark.parametrize("lag", [1, 4])
def test_the_ends_of_a_run_neither_absorb_nor_get_a_group(lag):
    frames = np.r_[20, 21, chains.walk(BLOCKS, 4000), 22, np.full(9, 23), 24]
    result = cg.coarsen([frames, np.array([25])], size=3, load={"lag": lag})
    assert len(result.nodes) == 18 and not len(result.left_out)
    assert (result.report["system"]["closed_classes"], result.report["system"]["transient_states"]) == (1, 0)
    assert len(set(result.labels[:12:4])) == 3
    assert np.allclose(result.masses, np.bincount(result.macrostates(frames)) / len(frames), atol=0.03)


@pytest.mark.parametrize("pieces", [1, 3, 40])
def test_a_basin_that_the_last_run_ends_in_keeps_the_mass_of_its_frames(pieces):
    body, basin = chains.walk(BLOCKS, 7600), 20 + np.random.default_rng(0).integers(3, size=400)
    frames = np.r_[body[:3000], basin[:2], body[3000:], basin[2:]]
    result = cg.coarsen(np.array_split(frames, pieces), size=4, load={"lag": 10})
    assert result.masses[result.labels[-1]] == pytest.approx(0.05, abs=0.01)


def test_runs_from_one_start_still_find_the_equilibrium():
    matrix = chains.dense(chains.coupled_blocks([4, 4, 4], 0.15))
    rng, steps = np.random.default_rng(0), [np.zeros(3000, int)]
    for _ in range(20):
        steps.append((matrix.cumsum(axis=1)[steps[-1]] < rng.random((3000, 1))).sum(axis=1))
    masses, truth = (
        Stochastic().build(load(Load(), list(np.array(steps).T))).masses,
        chains.stationary(matrix),
    )
    assert np.mean(np.array(steps) < 4) > 0.6 and masses[:4].sum() == pytest.approx(truth[:4].sum(), abs=0.05)


def test_a_long_run_keeps_its_counts_and_a_driven_one_its_direction():
    graph = load(Load(), chains.walk(BLOCKS, 60_000))
    assert np.allclose(
        Stochastic().build(graph).matrix.toarray(), chains.dense(chains.normalised(graph.matrix))
    )
    ring = Stochastic().build(load(Load(), np.repeat([0, 1, 2, 0, 1], 10)))
    assert not ring.matrix[1, 0] and np.allclose(ring.masses, [0.4, 0.4, 0.2], atol=0.02)


def test_a_listed_state_that_was_never_visited_does_not_absorb():
    result = cg.coarsen(chains.walk(BLOCKS, 2000), size=3, load={"nodes": {"node": list(range(14))}})
    assert len(result.nodes) == 14 and result.report["system"]["closed_classes"] == 1


def test_row_blocks_close_the_ends_alike():
    graph = load(Load(), np.r_[20, chains.walk(BLOCKS, 300), 21])
    whole, blocks = (
        Stochastic().build(replace(graph, matrix=each)) for each in (graph.matrix, Shards.of(graph.matrix))
    )
    assert blocks.classes is None and np.allclose(blocks.masses, whole.masses)


def test_a_state_that_holds_many_runs_stays_absorbing():
    runs = [np.r_[chains.walk(BLOCKS, 100, seed), np.full(20, 99)] for seed in range(8)]
    result = cg.coarsen(runs, size=3)
    assert result.report["system"]["absorbing_states"] == 1 and result.masses[
        result.labels[-1]
    ] == pytest.approx(1)


def test_unassigned_frames_add_no_counts():
    frames = np.array([0, 1, -1, 1, 0, -1, -1, 0, 0, 1])
    assert load(Load(), frames).matrix.toarray().tolist() == [[1, 2], [1, 0]]
    assert load(Load(lag=2), frames).matrix.toarray().tolist() == [[0, 1], [0, 1]]
    assert load(Load(), np.array([-2, -1, 0, -1])).nodes.tolist() == [-2, -1, 0]
    result = cg.coarsen(frames, size=2)
    assert [each.tolist() for each in result.macrostates([frames, [7, 1]])] == [frames.tolist(), [-1, 1]]


def test_a_markov_trajectory_is_faithful_and_one_with_memory_is_not():
    frames = chains.walk(BLOCKS, 60_000)
    assert cg.coarsen(frames, size=3).report["verdict"]["grade"] == "Faithful"
    blurred = np.where(np.random.default_rng(0).random(len(frames)) < 0.15, (frames + 4) % 12, frames)
    result = cg.coarsen(blurred, size=3)
    seen = result.report["kinetics"]["trajectory"]
    assert result.report["verdict"]["grade"] in ("Rough", "Coarse") and "not Markov" in str(result)
    assert np.allclose(
        seen["errors"], [distance_from(blurred, result, 1, int(t)) for t in seen["times"]], atol=0.01
    )


def test_intervals_cover_the_truth_and_repeat():
    labels, hits = np.arange(12) // 4, []
    masses = chains.stationary(BLOCKS)
    passage = np.average(chains.absorption(BLOCKS, [labels == 1])[1][:4], weights=masses[:4])
    truth = [chains.timescales(BLOCKS, 1)[0], masses[:4].sum(), passage]
    options = {"partition": {"method": "given", "labels": labels}, "reduce": "galerkin"}
    for frames in chains.walk(BLOCKS, 240_000).reshape(40, -1):
        found = cg.coarsen(frames, **options).report["kinetics"]
        spans = (
            found["timescales"]["interval"][0],
            found["masses"]["interval"][0],
            found["passage_times"]["interval"][0][1],
        )
        hits.append([low <= value <= high for (low, high), value in zip(spans, truth, strict=True)])
    assert 0.8 <= np.mean(hits) <= 0.97 and np.mean(hits, axis=0).min() >= 0.75
    assert cg.coarsen(frames, **options).report["kinetics"] == found


def test_inspect_scans_the_lag(tmp_path):
    frames = chains.walk(chains.coupled_blocks([4, 4], 0.02), 60_000)
    np.save(
        tmp_path / "run.npy",
        np.where(np.random.default_rng(0).random(len(frames)) < 0.01, 7 - frames, frames),
    )
    facts = json.loads(command("inspect", tmp_path / "run.npy", "--json").out)
    slowest = {each["lag"]: each["timescales"][0] for each in facts["lag_scan"]}
    true = chains.timescales(chains.coupled_blocks([4, 4], 0.02), 1)[0]
    assert slowest[1] < true / 2 and slowest[facts["suggested_lag"]] == pytest.approx(true, rel=0.25)
    assert "lag 10: timescales" in command("inspect", tmp_path / "run.npy").out


@needs_data
@pytest.mark.parametrize(("size", "bounds"), [(4, (0.023, 0.079)), (12, (0.072, 0.099))])
def test_hp35_follows_its_trajectory(size, bounds):
    result = cg.coarsen(hp35(), size=size, load={"lag": 50})
    assert all(
        distance_from(hp35(), result, 50, steps) <= bound
        for steps, bound in zip((10, 100), bounds, strict=True)
    )
    assert np.bincount(result.macrostates(hp35())).min() > 0.005 * len(hp35())
    assert result.report["verdict"]["grade"] != "Faithful"


@needs_data
@pytest.mark.parametrize(("count", "length"), [(1, 10_000), (1, 60_000), (1, 100_000), (30, 2000)])
def test_pieces_of_hp35_have_the_masses_of_their_frames(count, length):
    runs = list(hp35()[: count * length].reshape(count, -1))
    result = cg.coarsen(runs, size=4, load={"lag": 50})
    seen = np.bincount(result.macrostates(np.concatenate(runs))) / (count * length)
    assert np.allclose(result.masses, seen, atol=0.015)
    low, high = np.array(result.report["kinetics"]["masses"]["interval"]).T
    assert np.all((low < seen) & (seen < high) & (high - low < 0.6))
