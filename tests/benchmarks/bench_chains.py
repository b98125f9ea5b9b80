"""Markov chains: accuracy and speed beside deeptime's PCCA+, pyGPCCA and SciPy.

pyGPCCA pins an old jinja2 that it does not use, so: `pip install --no-deps pygpcca docrep six`.
"""

import json
import sys
import warnings
from itertools import product

import numpy as np
from scipy.sparse.linalg import eigs

import coarsegrain as cg
from tests import chains
from tests.benchmarks.harness import timed, whole_process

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
        "CK error": float(chains.chapman_kolmogorov(matrix, labels, small, continuous=continuous)[0]),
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
        "CK error": float(errors[1]),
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
            "CK error (reported)": error,
        }


TABLES = [published, wells, against_deeptime, million]
