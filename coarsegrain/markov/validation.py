"""A test of a trajectory's small chain on frames that it has not seen (hold-out validation).

The chain that a run returns is fitted to all the frames, so none are left to test it on. Its *method* can be
tested, though: the microstates are counted again on two thirds of the frames, the small chain is made again
from those, and it must predict the other third. The groups stay those of the run.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator, laplacian, scaled
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.markov import observed
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.counting import count_matrix, frame_pairs
from coarsegrain.markov.ends import balanced_counts
from coarsegrain.markov.fit.calibration import calibration
from coarsegrain.markov.lumping import Lumping
from coarsegrain.markov.stationary import long_run

TRACE = 1e-3
"""This share of the whole chain's flux is added to the counts, so that no state or link goes missing. Much
more would let the held-out frames into the fit."""
CHANCE = 1.6
"""A distance up to this many times the noise of the held-out frames is chance. The two parts' noise together
is 1.22 times as large, and scatters. Near that value Markov trajectories often fail; far above it, none
can."""


def expected_error(seen: observed.Distances) -> float:
    """How far the run's own chain is likely to be from the truth, given the distances from held-out frames.

    That is what chance does not explain of those, together with the noise that all frames still leave. The
    two are independent, so their squares add up. The worst time counts.
    """
    unexplained = np.maximum(seen.errors**2 - (CHANCE * seen.noise) ** 2, 0)
    return float(np.sqrt(unexplained + seen.noise**2 / observed.HELD_OUT_EVERY).max())


def on_held_out_frames(
    lumping: Lumping, matrix: sp.csr_array, is_calibrated: bool
) -> observed.Distances | None:
    """The distances from the held-out frames, or None if the frames are too few to hold any out.

    Args:
        lumping: With the runs that its chain was counted from.
        matrix: (m, m) the small chain of the run.
        is_calibrated: It came from `calibration`, which then runs again. Of any other reducer, the factor by
            which it changed each link of the lumped chain is carried over.
    """
    fitted, held = observed.held_out(lumping.runs, lumping.lag)
    if not fitted or not held:
        return None
    again = _recounted(lumping, fitted)
    if is_calibrated:
        small = calibration(again).matrix
    else:
        factors = off_diagonal(matrix).multiply(off_diagonal(lumping.matrix).power(-1))
        small = sp.csr_array(off_diagonal(again.matrix).multiply(factors))
    return observed.distances(lumping, again.prediction(small).chain, held)


def _recounted(lumping: Lumping, runs: Sequence[np.ndarray]) -> Lumping:
    """The same groups on the chain of these `runs` alone."""
    full = lumping.full
    counts = count_matrix(*frame_pairs(runs, lumping.lag), full.size)
    flux = abs(sp.diags_array(full.weights) - full.stiffness)
    counts = sp.csr_array(counts + TRACE * max(counts.sum(), 1) / flux.sum() * flux)
    if full.pencil.hermitian:
        counts = sp.csr_array(counts + counts.T)
    elif not full.transient.any():
        counts = balanced_counts(counts, runs, lumping.lag)
    totals = counts.sum(axis=1)
    moves = laplacian(scaled(counts, 1 / totals))
    shape = totals if full.pencil.hermitian else None
    weights = long_run(moves, full.classes, shape, totals / totals.sum()).weights
    chain = Chain(replace(full.pencil, matrix=scaled(moves, weights), weights=weights))
    members = indicator(lumping.labels)
    links = scaled(sp.csr_array(members.T @ chain.stiffness @ members), -1 / (weights @ members))
    matrix = sp.csr_array(full.pencil.origin * sp.eye_array(lumping.size) - laplacian(links))
    return replace(lumping, full=chain, matrix=matrix, known_modes=None, runs=tuple(runs))
