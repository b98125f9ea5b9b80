"""What the numbers of a matrix are, judged by their signs and sums."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.algebra import diagonal, row_sums
from coarsegrain.core.blocks import Matrix, map_rows, stack_rows
from coarsegrain.core.data import Kind

NEAR_ONE = 0.0101
"""Wide enough for probabilities rounded to a few decimals. The chain structure judges the rest."""
NEAR_ZERO = 5e-6
"""Relative to the sum of a row's moduli: wide enough for float32 and for 6 significant digits."""


@dataclass(frozen=True)
class Sums:
    """For each row, or each column, of a real matrix."""

    total: np.ndarray
    count: np.ndarray
    """The number of entries that are not zero."""


@dataclass(frozen=True)
class Profile:
    """All that the rules need to know of a real matrix."""

    rows: Sums
    columns: Sums
    diagonal: np.ndarray
    least: float
    """The least entry off the diagonal, or 0."""
    most: float
    is_uniform: bool
    """All the entries that are not zero are equal."""
    rounded: float = 0.0
    """The step that entries seem to have been rounded to."""


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    transposed: bool = False
    """The columns, not the rows, have the sums of that kind."""
    laplacian: bool = False


def profile(matrix: Matrix, reverse: Matrix) -> Profile:
    """`reverse` is the transpose."""
    rows, columns = (Sums(row_sums(each), stack_rows(each, row_counts)) for each in (matrix, reverse))
    low, high, least, most, fine, coarse = np.array(map_rows(matrix, _extremes)).T
    rounded = 1e-6 * (fine.all() and not coarse.all())
    return Profile(
        rows, columns, diagonal(matrix), least.min(), most.max(), bool(low.min() >= high.max()), rounded
    )


def row_counts(block: sp.csr_array, start: int) -> np.ndarray:
    return np.diff(block.indptr)


def _extremes(block: sp.csr_array, start: int) -> tuple[float, ...]:
    """Of all entries and of those off the diagonal; and whether they have at most 6, and 4, decimals."""
    data = links = block.data
    low, high = data.min(initial=np.inf), data.max(initial=-np.inf)
    if block.diagonal(start).any():
        links = data[block.indices != block.tocoo().row + start]
    with np.errstate(over="ignore"):
        is_short = (
            [np.array_equal(data, data.round(digits)) for digits in (6, 4)] if low < 0 else [True, True]
        )
    return low, high, links.min(initial=0), links.max(initial=0), *is_short


def judge(
    seen: Profile, declared: Kind | None, may_be_chain: bool = True, fallback: Kind = "graph"
) -> Verdict:
    """The kind, or with `declared` only the form that it is in."""
    is_signed = seen.least < 0 or seen.diagonal.min() < 0
    if declared in ("matrix", "counts"):
        return Verdict(declared)
    if declared == "transitions" or not is_signed:
        form = _stochastic_form(seen) if may_be_chain and declared in (None, "transitions") else None
        return Verdict(declared or (fallback if form is None else "transitions"), bool(form))
    form = _conserving_form(seen)
    if seen.least >= 0 and declared != "graph" and (declared or (form is not None and may_be_chain)):
        return Verdict("rates", bool(form))
    if seen.most <= 0 and form is not None and declared != "rates":
        return Verdict("graph", form, laplacian=True)
    return Verdict(declared or "matrix")


def _stochastic_form(seen: Profile) -> bool | None:
    """False if the rows sum to 1, True if only the columns do, and None if neither."""
    errors = [np.abs(sums.total - 1) for sums in (seen.rows, seen.columns)]
    form = _better_form(errors, [NEAR_ONE, NEAR_ONE])
    if form is not None or seen.is_uniform:
        return form
    # A chain with dead ends, or with a few faulty rows that the user should hear of.
    faults = []
    for sums, error in zip((seen.rows, seen.columns), errors, strict=True):
        spread = int(np.count_nonzero((error <= 1e-4) & (sums.count > 1)))
        wrong = np.count_nonzero((error > NEAR_ONE) & (sums.count > 0))
        is_likely = spread > wrong and wrong <= max(1, spread // 10)
        faults.append(wrong if is_likely else np.inf)
    return None if min(faults) == np.inf else bool(faults[1] < faults[0])


def _conserving_form(seen: Profile) -> bool | None:
    """As above, for sums of 0."""
    scale = 2 * np.abs(seen.diagonal) + np.finfo(float).tiny
    both = (seen.rows, seen.columns)
    with np.errstate(over="ignore"):
        errors = [np.abs(sums.total) / scale for sums in both]
        return _better_form(errors, [NEAR_ZERO + seen.rounded * sums.count / scale for sums in both])


def _better_form(errors: list[Any], tolerances: list[Any]) -> bool | None:
    """The rows of a slow chain in column form nearly pass too, so far better columns win."""
    rows, columns = ((error <= tolerance).all() for error, tolerance in zip(errors, tolerances, strict=True))
    if rows and columns:
        return bool(errors[0].max() > 10 * errors[1].max() + 1e-13)
    return False if rows else True if columns else None
