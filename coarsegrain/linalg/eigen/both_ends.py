"""The leading modes of a Laplacian that can be factorised: its slowest, and any that outrank them.

By modulus, an eigenvalue near −1 may outrank a slow mode. So may one that oscillates fast and decays slowly.
"""

from dataclasses import replace

import numpy as np

from coarsegrain.linalg.algebra import product
from coarsegrain.linalg.arnoldi import Arnoldi
from coarsegrain.linalg.blocks import transform
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes, absolute
from coarsegrain.linalg.eigen.shift_invert import nearest, outermost, slowest

SWEEPS = 60
PROBE_STEPS = 60


def leading(problem: Eigenproblem) -> Modes:
    rates, vectors = slowest(problem) if problem.pencil.hermitian else _slow_and_turning(problem)
    explored, score = np.abs(rates).max(), _last_score(problem, rates)
    if score <= 0:  # they never decay, and nothing can outrank them
        return rates, vectors
    rivals = []
    if problem.aim == "modulus" and explored < problem.radius and may_alternate(problem, score):
        far = 2 * abs(problem.pencil.origin)
        rivals.append(outermost(problem, 1) if problem.pencil.hermitian else nearest(problem, far))
    if not problem.pencil.hermitian and explored < _reach(problem, score):
        rivals += [nearest(problem, rate) for rate in _peripheral(problem, score, explored)]
    for more_rates, more_vectors in rivals:
        for sign in (1,) if problem.pencil.hermitian else (1, -1):
            new = more_rates.real + sign * 1j * more_rates.imag if more_rates.imag.any() else more_rates.real
            fresh = _fresh(new, rates)
            rates = np.r_[rates, new[fresh]]
            vectors = np.c_[vectors, (more_vectors if sign > 0 else more_vectors.conj())[:, fresh]]
    return rates, vectors


def _fresh(new: np.ndarray, known: np.ndarray) -> np.ndarray:
    return np.abs(new[:, None] - known).min(axis=1) > 1e-7 * np.abs(new)


def _last_score(problem: Eigenproblem, rates: np.ndarray) -> float:
    return float(np.sort(problem.scores(rates))[problem.count - 1])


def _slow_and_turning(problem: Eigenproblem) -> Modes:
    """Widen the disc of rates about 0 until it holds all that could lead, or for a few rounds."""
    count, existing = problem.count + 1, problem.size - problem.pencil.conserving
    while True:
        rates, vectors = slowest(replace(problem, count=min(count, existing), most=count + 2))
        if count >= min(existing, 2 * problem.most + 16):
            return rates, vectors
        score = _last_score(problem, rates)
        if score <= 0 or np.abs(rates).max() >= _reach(problem, score):
            return rates, vectors
        count = 2 * count + 4


def _reach(problem: Eigenproblem, score: float) -> float:
    """A bound on |μ| for the modes with Re λ > 0 that score better than this.

    For balanced flux F, the numerical range obeys (Im μ)² ≤ c Re μ, where c is the greatest
    Σ_j (F_ij − F_ji)² / (F_ij + F_ji) / w_i. And Re μ is at most the score, plus |μ|² / 2 by modulus.
    """
    flux = problem.pencil.matrix
    back = flux.T.tocsr()
    turning = abs(flux - back).power(2).multiply(abs(flux + back).power(-1)).sum(axis=1)
    drift = float((turning / problem.weights).max())
    if problem.aim == "modulus":
        if drift >= 1 or score >= 0.2:
            return np.inf
        score = score / (1 - drift / 2 - score)
    return float(np.sqrt(score**2 + drift * score))


def may_alternate(problem: Eigenproblem, score: float) -> bool:
    """False if no rate is within `score` of the far end, by the bound of Collatz and Wielandt on |K|."""
    matrix, limit = problem.pencil.matrix, 2 * abs(problem.pencil.origin) - score
    moduli = transform(matrix, absolute)
    vector = np.ones(problem.size)
    for sweep in range(SWEEPS):
        image = product(moduli, vector) / problem.weights
        doubtful = np.mean(image >= limit * vector)
        if not doubtful or (sweep > 1 and doubtful > 0.5):
            break
        vector = image / image.max()
    return bool(doubtful)


def _peripheral(problem: Eigenproblem, score: float, explored: float) -> list[complex]:
    """Rates outside the explored disc at which a short Arnoldi run sees a mode that may lead."""
    matrix, draw = problem.standard(), problem.noise()
    capacity = min(2 * (PROBE_STEPS + 2 * problem.count), problem.size - 2)
    space = Arnoldi(lambda block: np.copyto(block, product(matrix, block.T).T), draw(2), capacity, draw)
    while not space.full:
        space.step()
    rates, vectors = np.linalg.eig(space.square)
    errors = np.linalg.norm(space.coupling @ vectors, axis=0)
    hopes = problem.scores(rates) - errors
    suspects = (hopes < score) & (rates.imag > errors) & (np.abs(rates) > explored)
    return rates[suspects][np.argsort((hopes + errors)[suspects])][: problem.count].tolist()
