"""Entries of an assembled matrix that should be 0, and are what rounding left of a sum that cancelled.

Finite elements leave many. They have either sign and differ from their mirror images, so they would make a
symmetric network look directed, and give it negative links.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import diagonal, entry_rows, without_zeros
from coarsegrain.linalg.blocks import Matrix, sum_rows, transform
from coarsegrain.markov.row_sums import extremes

CANCELLED = 1e-13
"""The share of the diagonal that is left of such a sum. A much larger one would drop real links."""


def without_cancelled_entries(arcs: Matrix, reverse: Matrix) -> tuple[Matrix, Matrix]:
    """A real matrix (n, n) and its transpose, without such entries.

    An entry is one if it and its mirror image are negligible beside the diagonals of both its ends. Unless
    those entries have both signs, they are real and weak links, and stay.
    """
    centre = np.abs(diagonal(arcs))
    if not centre.any():
        return arcs, reverse
    (_, least_link), (_, most_link) = extremes(arcs)
    if not least_link < 0 < most_link or not sum_rows(arcs, _sign_counts, centre, by_row=[reverse]).all():
        return arcs, reverse
    return (
        without_zeros(transform(arcs, _without_negligible, centre, by_row=[reverse])),
        without_zeros(transform(reverse, _without_negligible, centre, by_row=[arcs])),
    )


def _negligible(block: sp.csr_array, start: int, reverse: sp.csr_array, centre: np.ndarray) -> sp.csr_array:
    """The block's entries that are negligible."""
    pairs = abs(block) + abs(reverse)
    limits = CANCELLED * np.minimum(centre[entry_rows(pairs, start)], centre[pairs.indices])
    pairs.data = 1.0 * (pairs.data < limits)
    return block.multiply(pairs)


def _sign_counts(block: sp.csr_array, start: int, reverse: sp.csr_array, centre: np.ndarray) -> np.ndarray:
    entries = _negligible(block, start, reverse, centre).data
    return np.array([np.count_nonzero(entries > 0), np.count_nonzero(entries < 0)])


def _without_negligible(
    block: sp.csr_array, start: int, reverse: sp.csr_array, centre: np.ndarray
) -> sp.csr_array:
    return block - _negligible(block, start, reverse, centre)
