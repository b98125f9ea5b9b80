"""What the numbers of a matrix are, judged by their signs and sums. `reverse` is the transpose of `arcs`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.data import Kind
from coarsegrain.io.direction import asymmetry
from coarsegrain.io.hints import ReadOptions
from coarsegrain.io.reading import Reading
from coarsegrain.linalg.algebra import diagonal, row_sums
from coarsegrain.linalg.blocks import Matrix, map_rows, stack_rows

NEAR_ONE = 0.0101
"""Wide enough for probabilities rounded to a few decimals. The chain structure judges the rest."""
NEAR_ZERO = 5e-6
"""Relative to the sum of a row's moduli: wide enough for float32 and for 6 significant digits."""


@dataclass(frozen=True)
class Inference:
    kind: Kind
    transposed: bool = False
    """The columns, not the rows, have the sums of that kind."""
    laplacian: bool = False


def infer_kind(reading: Reading, arcs: Matrix, reverse: Matrix, options: ReadOptions) -> Inference:
    """The kind; or, if the user or the file has declared it, only the form that it is in."""
    declared: Any = reading.kind if options.kind in (None, "trajectory") else options.kind
    if arcs.dtype.kind == "c" or declared in ("matrix", "counts"):
        return Inference(declared or "matrix")
    if not reading.weighted and declared != "transitions":
        return Inference(declared or "graph")
    lows, highs = np.array(map_rows(arcs, _extremes)).transpose(1, 0, 2)
    (low, least_link), (high, most_link) = lows.min(axis=0), highs.max(axis=0)
    # Ones that happen to stand alone in their rows are edges, unless only a chain would be written so.
    is_graph = False in (options.directed, reading.directed) or (
        low == high == 1 and (reading.listed or not asymmetry(arcs, reverse))
    )
    if declared == "transitions" or low >= 0:
        may_be_chain = declared == "transitions" or not (declared or is_graph)
        form = _stochastic_form(arcs, reverse, low >= high) if may_be_chain else None
        return Inference(declared or ("graph" if form is None else "transitions"), bool(form))
    form = _conserving_form(arcs, reverse)
    if least_link >= 0 and (declared == "rates" or not (declared or is_graph or form is None)):
        return Inference("rates", bool(form))
    if most_link <= 0 and form is not None and declared != "rates":
        return Inference("graph", form, laplacian=True)
    return Inference(declared or "matrix")


def row_counts(block: sp.csr_array, start: int) -> np.ndarray:
    return np.diff(block.indptr)


def _extremes(block: sp.csr_array, start: int) -> list[list[float]]:
    """The least and the greatest, each of all the entries and of those off the diagonal."""
    data = block.data
    links = data[block.indices != block.tocoo().row + start] if block.diagonal(start).any() else data
    return [
        [each.min(initial=np.inf) for each in (data, links)],
        [each.max(initial=-np.inf) for each in (data, links)],
    ]


def _has_decimals(block: sp.csr_array, start: int, digits: int) -> bool:
    return np.array_equal(block.data, block.data.round(digits))


def _stochastic_form(arcs: Matrix, reverse: Matrix, is_uniform: bool) -> bool | None:
    """False if the rows sum to 1, True if only the columns do, and None if neither."""
    errors = [np.abs(row_sums(each) - 1) for each in (arcs, reverse)]
    if (form := _better_form(errors, [NEAR_ONE, NEAR_ONE])) is not None or is_uniform:
        return form
    # A chain with dead ends, or with a few faulty rows that the user should hear of.
    faults = []
    for matrix, error in zip((arcs, reverse), errors, strict=True):
        counts = stack_rows(matrix, row_counts)
        right, wrong = ((error <= 1e-4) & (counts > 1)).sum(), ((error > NEAR_ONE) & (counts > 0)).sum()
        faults.append(wrong if right > wrong and wrong <= max(1, right // 10) else np.inf)
    return None if min(faults) == np.inf else bool(faults[1] < faults[0])


def _conserving_form(arcs: Matrix, reverse: Matrix) -> bool | None:
    """As above, for sums of 0. Entries of 5 or 6 decimals are taken to have been rounded."""
    scale = 2 * np.abs(diagonal(arcs)) + np.finfo(float).tiny
    with np.errstate(over="ignore"):
        step = 1e-6 * (all(map_rows(arcs, _has_decimals, 6)) and not all(map_rows(arcs, _has_decimals, 4)))
        errors = [np.abs(row_sums(each)) / scale for each in (arcs, reverse)]
        slack = [NEAR_ZERO + step * stack_rows(each, row_counts) / scale for each in (arcs, reverse)]
    return _better_form(errors, slack)


def _better_form(errors: list[Any], tolerances: list[Any]) -> bool | None:
    """The rows of a slow chain in column form nearly pass too, so far better columns win."""
    rows, columns = ((error <= tolerance).all() for error, tolerance in zip(errors, tolerances, strict=True))
    if rows and columns:
        return bool(errors[0].max() > 10 * errors[1].max() + 1e-13)
    return False if rows else True if columns else None
