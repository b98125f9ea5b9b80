"""Whether a matrix has the sums of a Markov chain, in its rows or its columns, but for rounding.

Files seldom say what their matrix is, and its entries were rounded when it was saved. So the unit of the last
digit is read off the entries, and a sum counts as right if rounding to that unit explains its error. The
rounding errors of k entries add up to about √(k / 12) units, with either sign, whereas probability that is
really lost errs one way.

`reverse` is the transpose of `arcs`, and `noise` the relative error of the arithmetic that made them.
Arrays of the shape (2, n) hold the rows, then the columns.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import diagonal, entry_rows, row_sums
from coarsegrain.linalg.blocks import Matrix, map_rows, stack_rows
from coarsegrain.linalg.symmetry import asymmetry

SAMPLED_ENTRIES = 2000
"""Of each block, to read the digits off. A few dozen might all be round by chance."""
MOST_DIGITS = 10
"""Entries with as many digits were not rounded to speak of."""
FAR_BELOW, FAR_ABOVE = -0.5, 0.25
"""If most sums are further off than this share, the matrix is no chain, however coarsely it was saved."""
LEAST_NEAR = 0.0101
"""Sums within this share are at least near: two saved decimals leave as much."""
KERNEL_ERROR = 2e-3
"""A symmetric matrix whose sums are further off may be a normalised kernel. Far less refuses rounded
chains."""
COARSE_UNIT, FINE_UNIT = 0.2, 0.02
"""Entries in units above the first say nothing of their sum. Above the second, too little to show a chain.
Much larger limits would take matrices of small, round weights for chains."""
LEAKY_STATES = 10
"""So many rows that all lose, and none that gains, are a real loss. A few might be rounding by chance."""


@dataclass(frozen=True)
class Sums:
    """How the rows or the columns of a matrix meet the sum that they should have."""

    in_columns: bool
    """It is the columns that do, so the matrix is the transpose of the usual form."""
    error: float
    """The largest relative error of a sum."""
    fit: str
    """`rounded`; `near`, which may be a real loss; or `faulty`, where a few are far off."""
    total: int = 0
    """What each should sum to."""
    noisy: bool = False
    """Entries that may not be negative are, by a trace."""


@np.errstate(all="ignore")
def unit_sums(
    arcs: Matrix, reverse: Matrix, noise: float, span: tuple[float, float], is_chain: bool
) -> Sums | None:
    """How non-negative entries sum to 1 or to 100, if they do. Empty rows are dead ends.

    Args:
        arcs, reverse: (n, n) the matrix and its transpose, local or sharded.
        noise: The relative error of the arithmetic that made the entries.
        span: The least and the greatest entry.
        is_chain: The matrix is known to be a chain. Otherwise one that looks like a kernel of similarities,
            with a unit diagonal or symmetric and inexact, is not taken for one.

    Returns:
        How well the rows or the columns fit, or None if neither do.
    """
    sums = np.array([row_sums(arcs), row_sums(reverse)])
    total = 100 if (abs(sums - 100) < 25).sum() > (abs(sums - 1) < 0.25).sum() else 1
    excess = np.where(sums == 0, 0, sums / total - 1)
    if ((excess > FAR_ABOVE) | (excess < FAR_BELOW)).mean(axis=1).min() > 0.5:
        return None
    is_suspect = not is_chain and asymmetry(arcs, reverse) <= noise
    if (is_suspect and total > 1) or (not is_chain and (diagonal(arcs) == 1).all()):
        return None
    counts, step = entry_counts(arcs, reverse), _last_digit(arcs, span[1], noise, least_places=0) / total
    coarse = step if step < COARSE_UNIT else 0.0
    fine = coarse if is_chain or step < FINE_UNIT else 0.0
    is_right = _is_rounding(excess, fine, counts, 1e-6, 1e-6 if is_suspect else 1e-3)
    is_near = abs(excess) <= np.clip(coarse * arcs.shape[0], LEAST_NEAR, FAR_ABOVE)
    if span[0] <= 1.01 * coarse * total and _is_mostly_below(arcs, 1.01 * coarse * total):
        # Entries that are mostly one step show that smaller ones became 0, and took much of a sum with them.
        lost, gained = np.minimum(coarse * arcs.shape[0] / 2, 0.9), coarse * (1 + 1.5 * np.sqrt(counts))
        is_near |= (-lost <= excess) & (excess <= gained)
    right, wrong = (is_right & (counts > 1)).sum(axis=1), (~is_right).sum(axis=1)
    # Equal weights that sum to 1 at most nodes are a lattice's.
    is_mostly = (right > wrong) & (wrong <= np.maximum(1, right // 10)) & (span[0] < span[1])
    is_whole = is_mostly | counts.all(axis=1)
    fits = {"rounded": is_whole & (wrong == 0), "near": is_whole & is_near.all(axis=1), "faulty": is_mostly}
    found = next((_best(forms, excess, fit, total) for fit, forms in fits.items() if forms.any()), None)
    if not found or not is_suspect:
        return found
    if found.fit == "rounded" and found.error > KERNEL_ERROR:
        return replace(found, fit="near")
    return None if found.fit == "near" else found


@np.errstate(all="ignore")
def zero_sums(arcs: Matrix, reverse: Matrix, noise: float) -> Sums | None:
    """How the entries sum to 0, as those of a generator or a Laplacian do, if they do.

    Args:
        arcs, reverse: (n, n) the matrix and its transpose, local or sharded.
        noise: The relative error of the arithmetic that made the entries.

    Returns:
        How well the rows or the columns fit, or None if neither do.
    """
    centre, sums = diagonal(arcs), np.array([row_sums(arcs), row_sums(reverse)])
    scale = 2 * np.abs(centre) + np.finfo(float).tiny
    step = _last_digit(arcs, scale / 2, noise, least_places=1)
    step *= step < 0.01 * scale.max()
    forms = _is_rounding(sums, step, entry_counts(arcs, reverse), noise * scale, 5e-6 * scale).all(axis=1)
    if not forms.any():
        return None
    losses = sums[int(_best(forms, sums / scale, "").in_columns)] * np.sign(centre) / scale
    is_leaky = losses.min() > -noise and (losses > noise).sum() >= min(LEAKY_STATES, len(scale)) > 4
    return _best(forms, sums / scale, "near" if is_leaky else "rounded")


def entry_counts(arcs: Matrix, reverse: Matrix) -> np.ndarray:
    """(2, n) the number of entries in each row and in each column."""
    return np.array([stack_rows(each, row_counts) for each in (arcs, reverse)])


def row_counts(block: sp.csr_array, start: int) -> np.ndarray:
    """The number of entries in each row of a block that begins at row `start`."""
    return np.diff(block.indptr)


def extremes(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The range of the stored entries of a matrix (n, n), local or sharded.

    Returns:
        The least values (2,) and the greatest (2,). In each, the first is of all the entries, and the second
        of those off the diagonal. Where there are none, they are ∞ and −∞.
    """
    lows, highs = np.array(map_rows(matrix, _extremes)).transpose(1, 0, 2)
    return lows.min(axis=0), highs.max(axis=0)


def _best(forms: Any, excess: np.ndarray, fit: str, total: int = 0) -> Sums:
    """The rows of a slow chain in column form nearly fit too, so clearly better columns win."""
    rows, columns = abs(excess).mean(axis=1)
    in_columns = bool(rows > 2 * columns + 1e-13 if forms.all() else forms[1])
    return Sums(in_columns, float(abs(excess[int(in_columns)]).max()), fit, total)


def _is_rounding(excess: np.ndarray, step: Any, counts: np.ndarray, noise: Any, slack: Any) -> np.ndarray:
    """Whether rounding `counts` entries to multiples of `step` explains each excess.

    Rounding errs both ways, with a deviation of step √(counts / 12), and a loss one way. So errors of both
    signs get five deviations, a step for entries that became 0, and `slack`; others only the strict bound.
    """
    both_ways = ((excess > noise).any(axis=1) & (excess < -noise).any(axis=1))[:, None]
    likely, strict = step * (1 + 1.5 * np.sqrt(counts)) + slack, 0.499 * step * counts + noise
    return abs(excess) <= np.where(both_ways, likely, strict)


def _is_mostly_below(arcs: Matrix, limit: float) -> bool:
    links = np.concatenate([each[1] for each in map_rows(arcs, _entries, SAMPLED_ENTRIES)])
    return bool(2 * np.count_nonzero(links <= limit) > len(links))


def _last_digit(arcs: Matrix, largest: Any, noise: float, least_places: int) -> Any:
    """The unit that entries up to `largest` were rounded to, in decimals or significant digits, or 0.

    A diagonal with more digits than the other entries shows that nothing was rounded.
    """

    def digits(values: np.ndarray) -> float:
        return next(
            (k for k in range(MOST_DIGITS) if np.allclose(values.round(k), values, noise / 5, 0)), np.inf
        )

    samples = [np.concatenate(each) for each in zip(*map_rows(arcs, _entries, SAMPLED_ENTRIES), strict=True)]
    places = {digits(values) for values in samples}
    figures = {digits(values / 10 ** np.ceil(np.log10(abs(values)))) for values in samples}
    by_places, by_figures = 0.0, np.zeros(np.shape(largest))
    if len(places) == 1 and max(places) >= least_places:
        by_places = 10.0 ** -max(places)
    if len(figures) == 1 and max(figures) > 1:
        by_figures = 10 ** (np.ceil(np.log10(largest)) - max(figures))
    return np.maximum(by_places, by_figures)


def _entries(block: sp.csr_array, start: int, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The entries of the rows that hold the first `most`, and those of them that are off the diagonal."""
    if most and block.nnz > most:
        block = block[: np.searchsorted(block.indptr, most)]
    if not block.diagonal(start).any():
        return block.data, block.data
    return block.data, block.data[block.indices != entry_rows(block, start)]


def _extremes(block: sp.csr_array, start: int) -> list[list[float]]:
    both = _entries(block, start)
    return [[each.min(initial=np.inf) for each in both], [each.max(initial=-np.inf) for each in both]]
