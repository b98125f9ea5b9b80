"""Entries as they were given become a canonical CSR matrix."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.blocks import csr_view
from coarsegrain.core.errors import InputError
from coarsegrain.core.threads import parallel_map
from coarsegrain.io.direction import completed
from coarsegrain.io.reading import Place, Reading


def summed(reading: Reading, nodes: np.ndarray) -> tuple[sp.csr_array, sp.csr_array, int]:
    """The canonical matrix, its transpose, and the number of entries that repeat an earlier pair."""
    given = reading.matrix if reading.matrix.format in ("coo", "csr") else reading.matrix.tocoo()
    if given.dtype.kind not in "biufc":
        raise InputError(f"the matrix holds values of the type {given.dtype}; give numbers")
    if reading.weighted and not (finite := np.isfinite(given.data)).all():
        raise InputError(
            f"{entry_text(given.tocoo(), int(finite.argmin()), nodes, reading.place)}; "
            "weights must be finite, so correct it or remove it"
        )
    if given.format == "coo" and not reading.symmetry:
        arcs, reverse = parallel_map(partial(compressed, weighted=reading.weighted), [given, given.T])
    else:
        arcs, reverse = compressed(given, reading.weighted), None
    duplicates = given.nnz - arcs.nnz
    if not (arcs.data.all() and (reverse is None or reverse.data.all())):
        arcs.eliminate_zeros()
        reverse = None
    if reading.symmetry:
        arcs = completed(arcs, reading.symmetry, nodes)
    return arcs, arcs.T.tocsr() if reverse is None else reverse, int(duplicates)


def compressed(entries: sp.sparray, weighted: bool) -> sp.csr_array:
    """A sorted CSR copy of COO or CSR entries, of any shape, in which repeats add up. Zeros stay."""
    if not weighted and entries.format == "coo" and entries.dtype != bool:
        return _pair_counts(entries)
    kind = np.complex128 if entries.dtype.kind == "c" and entries.data.imag.any() else np.float64
    data = (entries.data.real if kind is np.float64 else entries.data).astype(
        kind, copy=entries.format == "csr"
    )
    index = sp.get_index_dtype(maxval=max(entries.nnz, *entries.shape))
    if entries.format == "coo":
        ends = tuple(each.astype(index, copy=False) for each in entries.coords)
        return sp.csr_array((data, ends), shape=entries.shape)
    copy = sp.csr_array(
        (data, entries.indices.astype(index), entries.indptr.astype(index)), shape=entries.shape
    )
    copy.sum_duplicates()
    return copy


def entry_text(entries: sp.coo_array, index: int, nodes: np.ndarray, place: Place | None = None) -> str:
    first, second = (" ".join(str(nodes[end[index]]).split())[:40] for end in entries.coords)
    where = f"{place(index)}: " if place else ""
    return f"{where}{first} -> {second} weighs {entries.data[index]:g}"


def _pair_counts(pairs: sp.coo_array) -> sp.csr_array:
    """How often each pair occurs. One sort of packed keys is several times faster than SciPy's conversion."""
    keys = np.left_shift(pairs.row, 32, dtype=np.int64)
    keys |= pairs.col
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    index = sp.get_index_dtype(maxval=len(keys))
    indptr = np.searchsorted(keys, np.arange(pairs.shape[0] + 1, dtype=np.int64) << 32)
    indices = keys.astype(np.int32)
    if len(repeats):
        indptr -= np.searchsorted(repeats, indptr)
        indices = np.delete(indices, repeats)
    # The keys' memory is used again, unless most of it would lie idle.
    counts = keys.view(np.float64)[: len(indices)] if len(repeats) < len(indices) else np.empty(len(indices))
    counts.fill(1)
    np.add.at(counts, repeats - np.arange(len(repeats)), 1.0)
    return csr_view(counts, indices.astype(index, copy=False), indptr.astype(index), pairs.shape[1])
