"""How far the kept eigenvalues move under a reduction.

The shift of a mode with the rate μ is |μ̃ − μ| / |μ|, where μ̃ is the rate of its partner among the modes of
the reduced matrix. Partners are matched one to one, so that a single reduced mode cannot stand in for two.

Where the reduced matrix is the structure's own average, ranks carry over: for a self-adjoint problem the k-th
reduced rate is the Rayleigh-Ritz estimate of the k-th rate. Otherwise the partners are those of the
assignment with the least relative gaps.
"""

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
"""Up to this many groups, partners are sought among all the reduced modes. The cost grows as the cube."""
PARTNER_ACCURACY = 1e-4
"""Enough for a shift that is shown in per cent. A much finer one would leave out sensitive partners."""
_ASYMMETRY = 1e-13
"""What rounding leaves of a Hermitian matrix's skew part. At 0, such a matrix could get complex rates."""
_ROW_SUM_NOISE = 1e-14
"""A row sum below this share of the diagonal is the rounding of an exact 0, and no link to ground."""
_CLEAR_GAIN = 1e-9
"""An exchange of partners must gain this share. At 0, rounding would reorder a repeated eigenvalue."""
_ZERO = 1e-10
"""An eigenvalue below this share of the largest is rounding noise, which no shift should be divided by."""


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
    """The largest relative shift among the `modes` that count, given how they `moved`.

    A mode that the user asked for always counts, and is infinitely far if it has no partner. Modes that the
    size chose count only if they have one; if none has, the loss counts as 1.
    """
    optional = modes.selection.optional
    paired = np.isfinite(moved.relative)
    if modes.unresolved is not None and not len(paired):  # nothing could be measured
        return 1.0 if optional else np.inf
    if optional and not paired.all():
        return float(moved.relative[paired].max()) if paired.any() else 1.0
    return float(moved.relative.max(initial=0))


def reduced_pencil(reduction: Reduction, matrix: sp.csr_array) -> Pencil:
    """The eigenproblem of `matrix` (m, m), a reduced matrix on the reduction's groups."""
    full, weights = reduction.system.pencil, reduction.projector.weights
    if weights is not None and (full.ground is not None or reduction.system.graph.negated):
        return _reduced_network(matrix, weights, full.sign)
    if weights is not None:
        return reduction.system.structure.pencil(matrix, weights, full.hermitian)
    # Another projector need not keep the structure, so the matrix is taken as it is.
    size = matrix.shape[0]
    stiffness = sp.csr_array(full.sign * (matrix - full.origin * sp.eye_array(size)))
    hermitian = bool(abs(stiffness - stiffness.conj().T).max() <= _ASYMMETRY * abs(stiffness).max())
    return Pencil(stiffness, np.ones(size), hermitian, full.leading, origin=full.origin, sign=full.sign)


def _reduced_network(matrix: sp.csr_array, weights: np.ndarray, sign: float) -> Pencil:
    """The pencil of a small grounded or negated network. Its links to ground are its row sums."""
    stiffness = scaled(matrix, sign * weights)
    sums = stiffness.sum(axis=1)
    ground = np.where(np.abs(sums) > _ROW_SUM_NOISE * np.abs(stiffness.diagonal()), sums, 0.0)
    stiffness = plus_diagonal(laplacian(stiffness, -1), ground)
    if not ground.any():
        return Pencil(stiffness, weights, True, "smallest", conserving=True, sign=sign)
    return Pencil(stiffness, weights, True, "smallest", sign=sign, ground=ground)


def shifts(modes: Eigenpairs, reduction: Reduction, matrix: sp.csr_array) -> Shifts:
    """Match modes of the full system one to one with those of a reduced matrix.

    Args:
        modes: k eigenpairs of `reduction.system.pencil`.
        reduction: Gives the groups, the projector and the seed.
        matrix: (m, m) any reduced matrix on those groups.

    Returns:
        The k partners and the relative shifts. A mode without a partner has the rate NaN and an infinite
        shift.
    """
    count, size = len(modes.values), matrix.shape[0]
    pencil = reduced_pencil(reduction, matrix)
    scale = _scale(modes, reduction.system.pencil)
    rates, vectors = np.full(count, np.nan, complex), np.full((size, count), np.nan)
    found = None
    if count:
        with recording():  # what the solver notes of the small matrix is not news
            found = find_modes(pencil, _counterparts(modes, pencil, reduction), seed=reduction.seed)
        kept, partners = _matched(modes, found, scale)
        vectors = vectors.astype(found.vectors.dtype)
        rates[kept], vectors[:, kept] = found.rates[partners], found.vectors[:, partners]
    if not rates.imag.any():
        rates = rates.real
    gaps = np.abs(rates - modes.rates)
    relative = gaps / np.maximum(scale, 1e-300 * gaps)  # the floor keeps the quotient from overflowing
    return Shifts(pencil.eigenvalues(rates), rates, vectors, np.nan_to_num(relative, nan=np.inf), found)


def _counterparts(modes: Eigenpairs, pencil: Pencil, reduction: Reduction) -> Selection:
    """The reduced modes among which the partners lie: those of the same ranks, where ranks carry over."""
    asked = replace(modes.selection, widen=False, accuracy=PARTNER_ACCURACY)
    size, count = len(pencil.weights), len(modes.values)
    is_average = reduction.projector.weights is not None
    if is_average and asked.tolerance and size > CHEAP:
        guesses = mode_averages(modes, reduction.system.weights, reduction.partition.labels, spare=True)
        asked = replace(asked, start=guesses)
    if is_average and not asked.near:
        # By modulus, a positive and a negative eigenvalue may trade ranks, so a small chain is solved whole.
        if asked.count and (pencil.leading != "modulus" or size > WHOLE_SPECTRUM_SIZE):
            return replace(asked, count=count)
        # Ranks from the two ends of the spectrum must not meet.
        if asked.ranks and 2 * max(map(abs, asked.ranks)) < size - modes.trivial:
            return asked
    if size <= max(WHOLE_SPECTRUM_SIZE, count):
        return replace(asked, count=size, ranks=(), near=())
    return replace(asked, count=None, ranks=(), near=tuple(modes.values.tolist()))


def _matched(modes: Eigenpairs, found: Eigenpairs, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices into `modes` and into `found` that pair them off."""
    gaps = np.abs(modes.rates[:, None] - found.rates)
    if modes.selection.count and not found.selection.near:
        return _by_rank(gaps)
    from scipy.optimize import linear_sum_assignment

    # Squared gaps keep real values in order, and the scale gives a slow mode the first claim.
    found_scale = np.maximum(np.abs(found.rates), scale.min())
    return linear_sum_assignment(gaps**2 / (scale[:, None] * found_scale))


def _by_rank(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal ranks are partners, unless an exchange brings every mode that it concerns nearer to its own.

    `gaps` (k, j) holds the distance from each mode to each reduced mode.
    """
    kept, partners = np.arange(min(gaps.shape)), np.arange(gaps.shape[1])
    while True:
        # [a, b]: a would rather have the partner of b. A spare reduced mode has no claim, and always agrees.
        prefers = np.ones((len(partners), len(partners)), bool)
        own_gaps = gaps[kept, partners[kept], None]
        prefers[kept] = gaps[kept][:, partners] < own_gaps * (1 - _CLEAR_GAIN)
        exchanges = np.argwhere((prefers & prefers.T)[kept])
        if not len(exchanges):
            return kept, partners[kept]
        first, second = exchanges[0]
        partners[first], partners[second] = partners[second], partners[first]


def _scale(modes: Eigenpairs, pencil: Pencil) -> np.ndarray:
    """|μ|. An eigenvalue of a general matrix that is zero up to rounding is measured against the largest."""
    scale = np.abs(modes.rates)
    if pencil.is_network:
        return np.maximum(scale, np.finfo(float).tiny)
    largest = scale.max(initial=0)
    return np.where(scale > _ZERO * largest, scale, largest or 1.0)
