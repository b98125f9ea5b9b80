"""How far the kept eigenvalues move under a reduction."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import recording
from coarsegrain.core.data import Reduction, Shifts
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection

WHOLE_SPECTRUM_SIZE = 64


def lumped_shifts(reduction: Reduction) -> Shifts:
    """The shifts of L M R*. The size search and the evaluators both ask, so the projector keeps them."""
    assert reduction.geometry.modes is not None
    found = reduction.projector.shifts or shifts(reduction.geometry.modes, reduction, reduction.lumped)
    object.__setattr__(reduction.projector, "shifts", found)
    return found


def reduced_pencil(reduction: Reduction, matrix: sp.csr_array) -> Pencil:
    system, weights = reduction.system, reduction.projector.weights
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


def shifts(modes: Eigenpairs, reduction: Reduction, matrix: sp.csr_array) -> Shifts:
    """Match the kept modes one to one with those of a reduced matrix."""
    count, size = len(modes.values), matrix.shape[0]
    pencil = reduced_pencil(reduction, matrix)
    rates, vectors = np.full(count, np.nan, complex), np.full((size, count), np.nan)
    if count:
        with recording():  # what the solver notes of the small matrix is not news
            found = find_modes(pencil, _counterparts(modes, pencil, reduction), seed=reduction.seed)
        kept, partners = _matched(modes, found, reduction.system.pencil)
        vectors = vectors.astype(found.vectors.dtype)
        rates[kept], vectors[:, kept] = found.rates[partners], found.vectors[:, partners]
    rates = rates if rates.imag.any() else rates.real
    relative = np.nan_to_num(
        np.abs(rates - modes.rates) / _scale(modes, reduction.system.pencil), nan=np.inf, posinf=np.inf
    )
    return Shifts(pencil.eigenvalues(rates), rates, vectors, relative)


def _counterparts(modes: Eigenpairs, pencil: Pencil, reduction: Reduction) -> Selection:
    """The reduced modes among which the partners lie: those of the same ranks, where ranks carry over."""
    asked, size, count = replace(modes.selection, widen=False), len(pencil.weights), len(modes.values)
    by_rank = reduction.projector.weights is not None and not asked.near
    if by_rank and asked.count and (pencil.leading != "modulus" or size > WHOLE_SPECTRUM_SIZE):
        return replace(asked, count=count)
    if by_rank and asked.ranks and 2 * max(map(abs, asked.ranks)) < size - modes.trivial:
        return asked
    if size <= max(WHOLE_SPECTRUM_SIZE, count):
        return Selection(count=size, side=asked.side, widen=False)
    return Selection(near=tuple(modes.values.tolist()), side=asked.side, widen=False)


def _matched(modes: Eigenpairs, found: Eigenpairs, pencil: Pencil) -> tuple[np.ndarray, np.ndarray]:
    """Indices into both that pair them off."""
    leading = modes.selection.count and pencil.hermitian and len(found.values) <= len(modes.values)
    if leading and (
        pencil.leading != "modulus" or min(modes.values.min(), found.values.real.min(initial=1)) > 0
    ):
        return np.arange(len(found.values)), np.arange(len(found.values))
    from scipy.optimize import linear_sum_assignment

    # Squared gaps keep real values in order, and the scale gives a slow mode the first claim.
    gaps = np.abs(modes.rates[:, None] - found.rates)
    return linear_sum_assignment(
        gaps**2
        / (_scale(modes, pencil)[:, None] * np.maximum(np.abs(found.rates), _scale(modes, pencil).min()))
    )


def _scale(modes: Eigenpairs, pencil: Pencil) -> np.ndarray:
    """|μ|. An eigenvalue of a general matrix that is zero up to rounding is measured against the largest."""
    scale = np.abs(modes.rates)
    if pencil.conserving:
        return np.maximum(scale, np.finfo(float).tiny)
    largest = scale.max(initial=0)
    return np.where(scale > 1e-10 * largest, scale, largest or 1.0)
