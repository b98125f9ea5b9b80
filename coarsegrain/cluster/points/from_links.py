"""A graph's rows of links, made ready to be points.

Two nodes are alike if their rows are, as in Xu, Salapaka and Beck, "On reduction of graphs and Markov chain
models". A row may be a node's links out, its links in, or both side by side. The rows of a power Pᵗ of the
random walk say where it is after t steps, which shows slower structure than one step does.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.blocks import Matrix, is_local, map_rows, transform

MOST_DENSE_STATES = 1500
"""Up to this size a power is formed by dense squaring, whose cost grows as the cube."""
MOST_POWER_WORK = 1 << 24
"""The multiplications that a sparse power may take. They bound its entries, so much more takes gigabytes."""


def side_by_side(matrices: Sequence[Matrix]) -> Matrix:
    """Matrices of n rows, joined into one that is real and stores no zeros. A complex column becomes two."""
    return transform(matrices[0], _side_by_side, by_row=matrices[1:])


def has_negative_entry(rows: Matrix) -> bool:
    """Whether a real matrix (n, d), local or sharded, has an entry below 0."""
    return min(map_rows(rows, _least)) < 0


def formed_power(rows: Matrix, lag: int) -> Matrix | None:
    """Pᵗ for P = `rows` (n, n) and t = `lag`, or None if it is too costly to form."""
    if lag == 1:
        return rows
    if not is_local(rows):
        return None
    if rows.shape[0] <= MOST_DENSE_STATES:
        return sp.csr_array(np.linalg.matrix_power(rows.toarray(), lag))
    power, work, degrees = rows, 0, np.diff(rows.indptr)
    for _ in range(lag - 1):
        work += degrees[power.indices].sum()
        if work > MOST_POWER_WORK:
            return None
        power = power @ rows
    return power


def _side_by_side(block: sp.csr_array, start: int, *others: sp.csr_array) -> sp.csr_array:
    parts = [block, *others]
    if block.dtype.kind == "c":
        parts = [half for part in parts for half in (part.real, part.imag)]
    rows = sp.hstack(parts, format="csr") if len(parts) > 1 else block
    if not rows.data.all():
        rows = rows.copy()
        rows.eliminate_zeros()
    return rows.astype(float, copy=False)


def _least(block: sp.csr_array, start: int) -> float:
    return block.data.min(initial=0)
