"""How far the kept eigenvalues move under a reduction."""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import recording
from coarsegrain.core.data import Projector, Reduction, Shifts
from coarsegrain.core.lumping import mode_averages
from coarsegrain.linalg.algebra import laplacian, plus_diagonal, scaled
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.eigen.problem import CHEAP
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection

WHOLE_SPECTRUM_SIZE = 64
PARTNER_ACCURACY = 1e-4
"""Enough for a shift that is shown in per cent."""
ROW_SUM_NOISE = 1e-14
"""A row sum below this share of the diagonal is the rounding of an exact 0, and no link to ground."""


class _Measurement(NamedTuple):
    modes: Eigenpairs
    matrix: sp.csr_array
    shifts: Shifts


_measured: WeakKeyDictionary[Projector, list[_Measurement]] = WeakKeyDictionary()
"""The size search, the reducer and the evaluators all ask for the same shifts, and each answer takes an
eigen step. The answers are kept for as long as their projector lives."""


def lumped_shifts(reduction: Reduction) -> Shifts:
    """How far the geometry's modes move in `reduction.lumped`, the reduced matrix before any calibration."""
    modes = reduction.geometry.modes
    if modes is None:
        raise ValueError("the geometry has no modes; find some with find_modes, and call final_shifts")
    return _measured_once(modes, reduction, reduction.lumped)


def final_shifts(reduction: Reduction, modes: Eigenpairs) -> Shifts:
    """How far `modes`, eigenpairs of the system's pencil, move in `reduction.matrix`."""
    if modes is reduction.geometry.modes:
        return _measured_once(modes, reduction, reduction.matrix)
    return shifts(modes, reduction, reduction.matrix)


def _measured_once(modes: Eigenpairs, reduction: Reduction, matrix: sp.csr_array) -> Shifts:
    earlier = _measured.setdefault(reduction.projector, [])
    for measurement in earlier:
        if measurement.modes is modes and measurement.matrix is matrix:
            return measurement.shifts
    found = shifts(modes, reduction, matrix)
    earlier.append(_Measurement(modes, matrix, found))
    return found


def largest_shift(modes: Eigenpairs, moved: Shifts) -> float:
    """Of the modes that count. If the size chose them and has room for none, that loss counts as 1."""
    paired = np.isfinite(moved.relative)
    if modes.unresolved is not None and not len(paired):  # nothing could be measured
        return 1.0 if modes.selection.optional else np.inf
    if modes.selection.optional and not paired.all():
        return float(moved.relative[paired].max()) if paired.any() else 1.0
    return float(moved.relative.max(initial=0))


def reduced_pencil(reduction: Reduction, matrix: sp.csr_array) -> Pencil:
    system, weights = reduction.system, reduction.projector.weights
    if weights is not None and (system.pencil.ground is not None or system.graph.negated):
        return _reduced_network(reduction, matrix, weights)
    if weights is not None:
        return system.structure.pencil(matrix, weights, system.pencil.hermitian)
    size = matrix.shape[0]
    stiffness = sp.csr_array(system.pencil.sign * (matrix - system.pencil.origin * sp.eye_array(size)))
    hermitian = bool(abs(stiffness - stiffness.conj().T).max() <= 1e-13 * abs(stiffness).max())
    return Pencil(
        stiffness,
        np.ones(size),
        hermitian,
        system.pencil.leading,
        False,
        system.pencil.origin,
        system.pencil.sign,
    )


def _reduced_network(reduction: Reduction, matrix: sp.csr_array, weights: np.ndarray) -> Pencil:
    """The pencil of a small grounded or negated network. Its links to ground are its row sums."""
    sign = reduction.system.pencil.sign
    stiffness = scaled(matrix, sign * weights)
    sums = stiffness.sum(axis=1)
    ground = np.where(np.abs(sums) > ROW_SUM_NOISE * np.abs(stiffness.diagonal()), sums, 0.0)
    stiffness = plus_diagonal(laplacian(stiffness, -1), ground)
    if not ground.any():
        return Pencil(stiffness, weights, True, "smallest", conserving=True, sign=sign)
    return Pencil(stiffness, weights, True, "smallest", sign=sign, ground=ground)


def shifts(modes: Eigenpairs, reduction: Reduction, matrix: sp.csr_array) -> Shifts:
    """Match the kept modes one to one with those of a reduced matrix."""
    count, size = len(modes.values), matrix.shape[0]
    pencil = reduced_pencil(reduction, matrix)
    rates, vectors = np.full(count, np.nan, complex), np.full((size, count), np.nan)
    found = None
    if count:
        with recording():  # what the solver notes of the small matrix is not news
            found = find_modes(pencil, _counterparts(modes, pencil, reduction), seed=reduction.seed)
        kept, partners = _matched(modes, found, reduction.system.pencil)
        vectors = vectors.astype(found.vectors.dtype)
        rates[kept], vectors[:, kept] = found.rates[partners], found.vectors[:, partners]
    rates = rates if rates.imag.any() else rates.real
    gaps = np.abs(rates - modes.rates)
    relative = np.nan_to_num(
        gaps / np.maximum(_scale(modes, reduction.system.pencil), 1e-300 * gaps), nan=np.inf
    )
    return Shifts(pencil.eigenvalues(rates), rates, vectors, relative, found)


def _counterparts(modes: Eigenpairs, pencil: Pencil, reduction: Reduction) -> Selection:
    """The reduced modes among which the partners lie: those of the same ranks, where ranks carry over."""
    asked = replace(modes.selection, widen=False, accuracy=PARTNER_ACCURACY)
    size, count = len(pencil.weights), len(modes.values)
    if asked.tolerance and size > CHEAP and reduction.projector.weights is not None:
        asked = replace(
            asked, start=mode_averages(modes, reduction.system.weights, reduction.partition.labels, True)
        )
    by_rank = reduction.projector.weights is not None and not asked.near
    if by_rank and asked.count and (pencil.leading != "modulus" or size > WHOLE_SPECTRUM_SIZE):
        return replace(asked, count=count)
    if by_rank and asked.ranks and 2 * max(map(abs, asked.ranks)) < size - modes.trivial:
        return asked
    if size <= max(WHOLE_SPECTRUM_SIZE, count):
        return replace(asked, count=size, ranks=(), near=())
    return replace(asked, count=None, ranks=(), near=tuple(modes.values.tolist()))


def _matched(modes: Eigenpairs, found: Eigenpairs, pencil: Pencil) -> tuple[np.ndarray, np.ndarray]:
    """Indices into both that pair them off."""
    gaps = np.abs(modes.rates[:, None] - found.rates)
    if modes.selection.count and not found.selection.near:
        return _by_rank(gaps)
    from scipy.optimize import linear_sum_assignment

    # Squared gaps keep real values in order, and the scale gives a slow mode the first claim.
    return linear_sum_assignment(
        gaps**2
        / (_scale(modes, pencil)[:, None] * np.maximum(np.abs(found.rates), _scale(modes, pencil).min()))
    )


def _by_rank(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal ranks are partners, unless an exchange brings every mode that it concerns nearer to its own."""
    kept, order = np.arange(min(gaps.shape)), np.arange(gaps.shape[1])
    while True:
        gains = np.ones((len(order), len(order)))  # a spare reduced mode has no claim
        gains[kept] = gaps[kept, order[kept], None] * (1 - 1e-9) - gaps[kept][:, order]
        exchanges = np.argwhere(((gains > 0) & (gains.T > 0))[kept])
        if not len(exchanges):
            return kept, order[kept]
        order[exchanges[0]] = order[exchanges[0, ::-1]]


def _scale(modes: Eigenpairs, pencil: Pencil) -> np.ndarray:
    """|μ|. An eigenvalue of a general matrix that is zero up to rounding is measured against the largest."""
    scale = np.abs(modes.rates)
    if pencil.is_network:
        return np.maximum(scale, np.finfo(float).tiny)
    largest = scale.max(initial=0)
    return np.where(scale > 1e-10 * largest, scale, largest or 1.0)
