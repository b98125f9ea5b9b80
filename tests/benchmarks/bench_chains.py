"""Markov chains: accuracy and speed beside deeptime's PCCA+, pyGPCCA and SciPy.

pyGPCCA pins an old jinja2 that it does not use, so: `pip install --no-deps pygpcca docrep six`.
"""

import json
import sys
import warnings
from collections import Counter
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.linalg import eigs, gmres, spsolve

import coarsegrain as cg
from tests import chain_verdicts, chains
from tests.benchmarks.harness import timed, whole_process
from tests.graphs import DATA, from_edges

FORCES = {"reversible": 0.0, "rotating": 1.0}


def _pcca(matrix, size):
    from deeptime.markov.msm import MarkovStateModel

    model = MarkovStateModel(chains.dense(matrix)).pcca(size)
    return model.assignments, model.coarse_grained_transition_matrix


def _gpcca(matrix, size):
    from pygpcca import GPCCA

    dense = chains.dense(matrix)
    model = GPCCA(dense, eta=chains.stationary(dense), z="LM", method="brandts").optimize(size)
    return model.macrostate_assignment, model.coarse_grained_transition_matrix


def _quality(matrix, labels, reduced, continuous):
    size, small = reduced.shape[0], chains.dense(reduced)
    true, found = (chains.timescales(each, size - 1, continuous) for each in (matrix, small))
    return {
        "CK error at 3 timescales": float(
            chains.chapman_kolmogorov(matrix, labels, small, continuous=continuous)[0]
        ),
        "worst timescale error": f"{np.abs(found / true - 1).max():.1%}",
        "negative entries": int((small[~np.eye(size, dtype=bool)] < -1e-15).sum()),
    }


def published(seed):
    """Published chains: each reducer beside PCCA+ and G-PCCA"""
    for name, (matrix, size, continuous) in chains.published_chains().items():
        row = {"chain": name, "groups": size}
        for reducer in ("galerkin", "hummer-szabo", "calibrated"):
            result = cg.coarsen(matrix, size=size, reduce=reducer, seed=seed)
            yield row | {"method": reducer} | _quality(matrix, result.labels, result.matrix, continuous)
        if continuous:  # the peers take only transition matrices
            lag = chains.timescales(matrix, size - 1, continuous)[-1] / 10
            matrix = chains.normalised(np.abs(chains.propagator(matrix, lag, continuous)))
        for peer, reduce in (("deeptime PCCA+", _pcca), ("pyGPCCA", _gpcca)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    quality = _quality(matrix, *reduce(matrix, size), continuous=False)
            except ValueError as refusal:
                quality = {"CK error": f"refused: {str(refusal)[:45]}", "timescales": "", "negative": ""}
            yield row | {"method": peer} | quality


def wells(seed):
    """Four wells to 4 states: accuracy, and time beside one shift-invert `eigs` call"""
    for side in (32, 100, 316):
        for name, force in FORCES.items():
            matrix = chains.four_wells(side, force)
            ours, result = timed(lambda matrix=matrix: cg.coarsen(matrix, size=4, seed=seed))
            columns = matrix.tocsc()
            theirs, _ = timed(lambda columns=columns: eigs(columns, 4, sigma=1 + 1e-9, rng=seed))
            yield {
                "states": side**2,
                "walk": name,
                "seconds": ours,
                "eigs, seconds": theirs,
                "ratio": ours / theirs,
                **_accuracy(matrix, result),
            }


def _accuracy(matrix, result):
    lumped = result.L @ matrix @ result.R.T
    masses, scales, errors = chains.by_modes(matrix, result.labels, [lumped, result.matrix])
    return {
        "worst timescale error": f"{np.abs(chains.timescales(result.matrix, 3) / scales - 1).max():.2%}",
        "CK error, all times (reported)": result.report["kinetics"]["chapman_kolmogorov"]["error"],
        "CK error at 3 timescales": float(errors[1]),
        "galerkin's": float(errors[0]),
        "mass error": float(np.abs(chains.stationary(result.matrix) - masses).max()),
    }


def against_deeptime(seed):
    """Four wells, 4,096 states, reversible, to 4 states: time beside deeptime"""
    matrix = chains.four_wells(64)
    ours, _ = timed(lambda: cg.coarsen(matrix, size=4, seed=seed), repeats=5)
    theirs, _ = timed(lambda: _pcca(matrix, 4))
    yield {"seconds": ours, "deeptime PCCA+, seconds": theirs, "speed-up": theirs / ours}


_MILLION = """
import json, sys, time
import coarsegrain as cg
from tests import chains
matrix = chains.four_wells(1000, float(sys.argv[1]))
start = time.perf_counter()
result = cg.coarsen(matrix, size=int(sys.argv[2]), seed=int(sys.argv[3]))
seconds, kinetics = time.perf_counter() - start, result.report["kinetics"]
masses, scales = result.L.T @ result.masses, kinetics["timescales"]["full"][:3]
assert abs(masses @ matrix / masses - 1).max() < 1e-12
chains.assert_valid(result.matrix, result.masses)
assert abs(chains.stationary(result.matrix) - result.masses).max() < 1e-9
worst = abs(chains.timescales(result.matrix, len(scales)) / scales - 1).max()
print(json.dumps([seconds, worst, kinetics["chapman_kolmogorov"]["error"]]))
"""


def million(seed):
    """Four wells, 10⁶ states, each run in a process of its own and checked to give a valid chain"""
    for size, (name, force) in product((3, 4, 5, 6, 12), FORCES.items()):
        _, peak, output = whole_process([sys.executable, "-c", _MILLION, force, size, seed])
        seconds, worst, error = json.loads(output)
        yield {
            "groups": size,
            "walk": name,
            "seconds": seconds,
            "peak GB": peak,
            "worst of 3 timescales (reported)": f"{worst:.2%}",
            "CK error, all times (reported)": error,
        }


def worst_times(seed):
    """The reported Chapman–Kolmogorov error beside a dense scan of all times, 12 chains of each family"""
    for family in chains.MOVING:
        pairs = []
        for index, (n, size) in enumerate(product((100, 200, 400), (2, 4, 10, 30))):
            matrix = chains.moving_chain(family, n, 100 * seed + index)
            result = cg.coarsen(matrix, size=size, seed=seed)
            reported = result.report["kinetics"]["chapman_kolmogorov"]["error"]
            pairs.append((chains.worst_error(matrix, result.labels, result.matrix), reported))
        true, reported = np.array(pairs).T
        yield {
            "family": family,
            "largest true error": float(true.max()),
            "largest true / reported": float((true / np.maximum(reported, 1e-3)).max()),
        }


def cell_fates(seed):
    """1,500 differentiating cells in 10 groups: the stem cells' chances of the four fates"""
    for sample in range(seed, seed + 5):
        matrix, kind = chains.cells(1500, sample)
        result = cg.coarsen(matrix, size=10, seed=seed)
        ends = [np.bincount(result.labels[kind == fate]).argmax() for fate in "ABCD"]
        full = chains.absorption(matrix, [result.labels == end for end in ends])[0][kind == "stem"].mean(
            axis=0
        )
        small = chains.absorption(result.matrix, np.eye(10)[ends])[0][result.labels[kind == "stem"]].mean(
            axis=0
        )
        yield {
            "sample": sample,
            "full": " ".join(f"{each:.2f}" for each in full),
            "reduced": " ".join(f"{each:.2f}" for each in small),
            "largest gap": float(np.abs(full - small).max()),
            "mass error": float(np.abs(chains.stationary(result.matrix) / result.masses - 1).max()),
        }


def _copies(n, seed):
    """A chain whose exact lumping has n / 100 states: each state steps to a random copy of each successor."""
    rng, blocks = np.random.default_rng(seed), n // 100
    homes = rng.permutation(n) % blocks
    copies = np.argsort(homes, kind="stable").reshape(blocks, -1)
    successors = np.c_[np.arange(1, blocks + 1) % blocks, rng.integers(blocks, size=(blocks, 2))]
    ends = copies[successors[homes], rng.integers(100, size=(n, 3))]
    return from_edges(
        n, np.repeat(np.arange(n), 3), ends.ravel(), np.tile([0.5, 0.3, 0.2], n), directed=True
    ), homes == 0


def _line(n, seed):
    """A fair walk between two ends, which takes n / 2 rounds of plain refinement."""
    return chains.birth_death(n, 0.3, 0.3), np.isin(np.arange(n), [0, n - 1])


def lumpable(seed):
    """`partition: lumpable`: the whole call at 10⁵ and at 10⁶ states"""
    cg.coarsen(_line(30_000, seed)[0], partition="lumpable", constraints={"alone": [0]})
    for name, make in (("100 copies of each state", _copies), ("a line, folded in two", _line)):
        row, seconds = {"chain": name}, []
        for power, (matrix, goal) in zip("⁵⁶", (make(n, seed) for n in (10**5, 10**6)), strict=True):
            lump = partial(cg.coarsen, matrix, partition="lumpable", constraints={"within": goal})
            taken, result = timed(lump)
            assert result.report["lumpability"]["exact"]
            row |= {f"10{power}: groups": result.size, f"10{power}: seconds": taken}
            seconds.append(taken)
        yield row | {"growth": seconds[1] / seconds[0]}


def _from_trajectory(macro, masses, matrix, lags):
    seen = np.zeros(matrix.shape)
    np.add.at(seen, (macro[: -50 * lags], macro[50 * lags :]), 1)
    return f"{np.abs(seen / seen.sum() - masses[:, None] * chains.propagator(matrix, lags)).sum() / 2:.1%}"


def villin(seed):
    """HP35 at lag 50: total variation against the trajectory, beside deeptime's MSM and PCCA+"""
    from deeptime.markov.msm import MaximumLikelihoodMSM

    frames = np.loadtxt(DATA / "chains/hp35_contacts_microstates.txt.gz", int) - 1

    def ours(size):
        result = cg.coarsen(frames, size=size, load={"lag": 50}, seed=seed)
        return result.labels, result.matrix

    def theirs(size):
        model = MaximumLikelihoodMSM(lagtime=50).fit_fetch(frames).pcca(size)
        return model.assignments, model.coarse_grained_transition_matrix

    for size, name, method in ((4, "coarsegrain", ours), (4, "deeptime", theirs), (12, "coarsegrain", ours)):
        seconds, (labels, matrix) = timed(partial(method, size))
        macro = labels[frames]
        masses = np.bincount(macro, minlength=size) / len(macro)
        yield {
            "states": size,
            "method": name,
            **{f"{lags} lags": _from_trajectory(macro, masses, matrix, lags) for lags in (1, 10, 100)},
            "least share of the frames": f"{masses.min():.2%}",
            "seconds": seconds,
        }


def coverage(seed):
    """How often the 90% intervals cover the truth, in 100 simulated trajectories of each chain"""
    cases = {
        "3 blocks of 4 states": (chains.coupled_blocks([4, 4, 4], 0.15), np.arange(12) // 4, 10_000, 1),
        "3 blocks of 30 states, lag 3": (
            chains.coupled_blocks([30] * 3, 4.0),
            np.arange(90) // 30,
            40_000,
            3,
        ),
    }
    for name, (matrix, labels, length, lag) in cases.items():
        masses, step = chains.stationary(matrix), chains.propagator(matrix, lag)
        times = lag * chains.absorption(step, [labels == 1])[1]
        truth = {
            "timescales": ((0,), chains.timescales(matrix, 1)[0]),
            "masses": ((0,), masses[labels == 0].sum()),
            "passage_times": ((0, 1), np.average(times, weights=masses * (labels == 0))),
        }
        options = {"partition": {"method": "given", "labels": dict(enumerate(labels))}, "reduce": "galerkin"}
        hits = dict.fromkeys(truth, 0)
        for frames in chains.walk(matrix, 100 * length, seed).reshape(100, -1):
            found = cg.coarsen(frames, load={"lag": lag}, seed=seed, **options).report["kinetics"]
            for key, (place, value) in truth.items():
                low, high = np.array(found[key]["interval"])[place]
                hits[key] += bool(low <= value <= high)
        yield {"chain": name, "frames": length, **{key: f"{count}%" for key, count in hits.items()}}


def many_groups(seed):
    """Reversible chains in 200 groups: the default partition beside `regions` and `kmeans`"""
    walks = {"four wells": chains.four_wells(64)}
    walks |= {name: DATA / f"loukas/{name}.mtx" for name in ("airfoil", "minnesota")}
    for (name, data), partition in product(walks.items(), ("metastable", "regions", "kmeans")):
        run = partial(cg.coarsen, data, size=200, structure="stochastic", partition=partition, seed=seed)
        seconds, result = timed(run)
        test, scales = (result.report["kinetics"][key] for key in ("chapman_kolmogorov", "timescales"))
        misses = np.abs(np.divide(scales["reduced"], scales["full"]) - 1)
        yield {
            "walk": name,
            "partition": partition,
            "shift before calibration": result.report["error"],
            "worst of 10 timescales": f"{misses[:10].max():.1%}",
            "CK error": test["error"],
            "galerkin's": test["lumped_error"],
            "seconds": seconds,
        }


def verdicts(seed):
    """400 chains of 13 families, half with a question: each figure of the verdict beside a dense
    computation"""
    rows = {family: Counter() for family in chain_verdicts.FAMILIES}
    for index in range(400):
        case = chain_verdicts.seeded_case(400 * seed + index)
        result = case.run()
        true, reported = chain_verdicts.dense_figures(case, result), chain_verdicts.reported(result)
        asked = reported.keys() & true.keys()
        is_faithful = result.report["verdict"]["grade"] == "Faithful"
        is_rough = any(true[each] > chain_verdicts.ROUGH_FROM[each] for each in asked)
        misses = sum(not chain_verdicts.agrees(reported[each], true[each]) for each in asked)
        rows[case.family].update(
            {"chains": 1, "figures": len(asked), "off by over a fifth and a point": misses}
            | {"Faithful": int(is_faithful), "Faithful, but Rough": int(is_faithful and is_rough)}
        )
    yield from ({"family": family, **row} for family, row in rows.items())


def _model(name):
    folder = DATA / "models"
    return sp.csr_array(sp.load_npz(folder / f"{name}.npz")), pd.read_csv(folder / f"{name}_states.csv.gz")


def _time_to_failure(rates, failed, start):
    working = np.flatnonzero(~failed)
    times = spsolve(sp.csc_array(-rates[working][:, working]), np.ones(len(working)))
    return np.atleast_1d(times)[np.searchsorted(working, start)]


def failures(seed):
    """The workstation cluster, with its failed states as a class: the error of the mean time to failure"""
    for name in ("cluster4", "cluster8", "cluster16"):
        rates, states = _model(name)
        failed, start, row = ~states.minimum.to_numpy(), states.init.idxmax(), {"model": name}
        for size in (2, 5, 20):
            result = cg.coarsen(rates, size=size, constraints={"within": failed}, seed=seed)
            small = _time_to_failure(
                result.matrix, np.bincount(result.labels, failed) > 0, result.labels[start]
            )
            row[f"{size} groups"] = f"{small / _time_to_failure(rates, failed, start) - 1:+.2%}"
        yield row


def starts(seed):
    """20 groups, with a start: the probability that is misplaced at the worst time"""
    cases = {name: (*_model(name), "generator", "init") for name in ("cluster4", "cluster16", "tandem31")}
    cells = sp.load_npz(DATA / "cells/moignard_T.npz"), pd.read_csv(DATA / "cells/moignard_cells.csv.gz")
    for name, (matrix, states, method, start) in (
        cases | {"blood cells": (*cells, "stochastic", "root")}
    ).items():
        structure = {"method": method, "start": states[start].to_numpy()}
        report = cg.coarsen(matrix, size=20, structure=structure, seed=seed).report
        yield {
            "chain": name,
            "misplaced (reported)": report["kinetics"]["course"]["error"],
            "galerkin's": report["kinetics"]["course"]["lumped_error"],
            "grade": report["verdict"]["grade"],
        }


def blur(seed):
    """Two wells, seen through noise: how often a Faithful run's interval covers the slowest timescale"""
    places, rng = np.linspace(-1.6, 1.6, 60), np.random.default_rng(seed)
    climb = np.diff(3.5 * (places**2 - 1) ** 2 + 0.3 * places)
    moves = sp.diags_array([0.45 * np.exp(-np.maximum(each, 0)) for each in (climb, -climb)], offsets=[1, -1])
    matrix = chains.propagator(chains.with_diagonal(moves.tocsr()), 100)
    true, runs = chains.timescales(matrix, 1)[0], chains.walk(matrix, 30 * 60_000, seed).reshape(30, -1)
    for noise, lag in ((0, 5), (0.15, 5), (0.25, 5), (0.25, 20), (0.4, 5)):
        hits = []
        for run in runs:
            frames = np.digitize(
                places[run] + noise * rng.standard_normal(len(run)), np.linspace(-1.5, 1.5, 19)
            )
            report = cg.coarsen(frames, size=2, load={"lag": lag}, seed=seed).report
            low, high = report["kinetics"]["timescales"]["interval"][0]
            hits.append((report["verdict"]["grade"] == "Faithful", low <= true <= high))
        faithful, covers = np.array(hits).T
        yield {
            "noise": noise,
            "lag": lag,
            "Faithful, of 30": int(faithful.sum()),
            "of those, covering": int(covers[faithful].sum()),
            "of all, covering": int(covers.sum()),
        }


def many_cells(seed):
    """Fates of 50,000 cells for four targets, beside one SciPy GMRES solve for each at the same tolerance"""
    matrix, kind = chains.cells(50_000, seed)
    structure = {"method": "stochastic", "targets": {fate: kind == fate for fate in "ABCD"}}
    free = ~np.isin(kind, list("ABCD"))

    def by_gmres():
        system = sp.eye_array(free.sum(), format="csr") - matrix[free][:, free]
        return np.array([gmres(system, matrix[free] @ (kind == fate), rtol=1e-10)[0] for fate in "ABCD"]).T

    theirs, fates = timed(by_gmres)
    seconds, result = timed(lambda: cg.coarsen(matrix, size=10, structure=structure, seed=seed))
    yield {
        "GMRES, seconds": theirs,
        "whole run, seconds": seconds,
        "of that, for the fates": result.report["seconds"]["structure"],
        "ratio": seconds / theirs,
        "largest gap": float(np.abs(result.fates.to_numpy()[free] - fates).max()),
    }


def queues(seed):
    """Two queues in a row, 130,816 states: a default run"""
    rates = chains.tandem_queues(255)[0]
    for size in (5, 20):
        seconds, result = timed(partial(cg.coarsen, rates, size=size, seed=seed))
        yield {
            "groups": size,
            "seconds": seconds,
            "of that, the eigen step": result.report["seconds"]["geometry"],
        }


TABLES = [published, wells, against_deeptime, worst_times, cell_fates, lumpable, villin, coverage]
TABLES += [verdicts, failures, starts, blur, many_cells, queues, many_groups, million]
