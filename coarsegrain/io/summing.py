"""Entries as they were given become a canonical CSR matrix."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.threads import parallel_map
from coarsegrain.io.direction import ROUNDING
from coarsegrain.io.reading import Reading
from coarsegrain.linalg.blocks import csr_view


def summed(reading: Reading, nodes: np.ndarray) -> tuple[sp.csr_array, sp.csr_array, int]:
    """The canonical matrix, its transpose, and the number of entries that repeat an earlier pair."""
    given = reading.matrix.tocoo(copy=False)
    if given.dtype.kind not in "biufc":
        raise InputError(f"the matrix holds values of the type {given.dtype}; give numbers")
    if reading.weighted and not (finite := np.isfinite(given.data)).all():
        k = int(finite.argmin())
        entry = entry_text(nodes, given.row[k], given.col[k], given.data[k])
        where = f"{reading.place(k)}: " if reading.place else ""
        raise InputError(f"{where}{entry}; weights must be finite, so correct it or remove it")
    sides = [given] if reading.symmetry else [given, given.T]
    arcs, *reverse = parallel_map(partial(compressed, weighted=reading.weighted), sides)
    duplicates = given.nnz - arcs.nnz
    for each in (arcs, *reverse):
        if not each.data.all():
            each.eliminate_zeros()
    arcs = _completed(arcs, reading.symmetry, nodes) if reading.symmetry else arcs
    return arcs, reverse[0] if reverse else arcs.T.tocsr(), int(duplicates)


def compressed(entries: sp.coo_array, weighted: bool) -> sp.csr_array:
    """A sorted CSR copy of COO entries, of any shape, in which repeats add up. Zeros stay."""
    if not weighted and entries.dtype != bool:
        return _pair_counts(entries)
    kind = np.complex128 if entries.dtype.kind == "c" and entries.data.imag.any() else np.float64
    data = (entries.data.real if kind is np.float64 else entries.data).astype(kind, copy=False)
    index = sp.get_index_dtype(maxval=max(entries.nnz, *entries.shape))
    return sp.csr_array((data, tuple(end.astype(index, copy=False) for end in entries.coords)), entries.shape)


def entry_text(nodes: np.ndarray, row: int, column: int, value: complex) -> str:
    source, target = (" ".join(str(nodes[end]).split())[:40] for end in (row, column))
    return f"{source} -> {target} weighs {value:g}"


def _completed(matrix: sp.csr_array, symmetry: str, nodes: np.ndarray) -> sp.csr_array:
    """The whole of a matrix that is given as one triangle. An entry that is in both counts once."""
    image = (sp.triu(matrix, 1) + sp.tril(matrix, -1)).T.tocsr()
    image = {"symmetric": image, "skew-symmetric": -image, "hermitian": image.conj()}[symmetry]
    twice = image.multiply(matrix != 0)
    clash = (abs(twice - matrix.multiply(image != 0)) > ROUNDING * abs(twice)).tocoo()
    if clash.nnz:
        first, second = nodes[clash.row[0]], nodes[clash.col[0]]
        raise InputError(
            f"the matrix is declared {symmetry}, and the entries ({first}, {second}) and ({second}, {first}) "
            "disagree; declare it general, or keep one triangle"
        )
    return matrix + (image - twice)


def _pair_counts(pairs: sp.coo_array) -> sp.csr_array:
    """How often each pair occurs. One sort of packed keys is several times faster than SciPy's conversion."""
    keys = np.left_shift(pairs.row, 32, dtype=np.int64)
    keys |= pairs.col
    keys.sort()
    index = sp.get_index_dtype(maxval=len(keys))
    indptr = np.searchsorted(keys, np.arange(pairs.shape[0] + 1, dtype=np.int64) << 32).astype(index)
    indices, ones = keys.astype(np.int32).astype(index, copy=False), keys.view(np.float64)
    ones.fill(1)
    counts = csr_view(ones, indices, indptr, pairs.shape[1])
    counts.has_sorted_indices = True
    counts.sum_duplicates()
    return counts
