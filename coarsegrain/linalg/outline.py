"""The links that a graph search in this process gets to see, even if the graph lies on a cluster.

Breadth-first search is serial, so it runs in the main process, which may have no room for all the links of a
sharded graph. But the searches here only need to know which nodes are near each other, and a few links of
each node tell that. So each row sends a few, evenly spaced through it, and the memory stays linear in the
nodes. The result may fall into more pieces than the graph does, so it cannot give the components.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.blocks import Matrix, is_local, map_rows

LINKS_SENT = 6
"""The links of each node that are always sent. With far fewer, a search of a mesh would fall into pieces."""
SMALL = 1 << 21
"""A graph with no more entries than this is sent whole. Much more would crowd the memory of the main process,
and much less would thin graphs out for no gain."""


class Outline(NamedTuple):
    """A pattern in CSR form. It need not be symmetric, even if its matrix is."""

    indptr: np.ndarray
    indices: np.ndarray


def searchable(matrix: Matrix) -> Outline:
    """The pattern of a local matrix (n, n), or that of a sharded one with a few links in each row."""
    if is_local(matrix):
        return Outline(matrix.indptr, matrix.indices)
    most = matrix.shape[0] if matrix.nnz <= SMALL else LINKS_SENT
    counts, indices = zip(*map_rows(matrix, _thinned, most), strict=True)
    indptr = np.zeros(matrix.shape[0] + 1, sp.get_index_dtype(maxval=sum(map(len, indices))))
    np.cumsum(np.concatenate(counts), dtype=indptr.dtype, out=indptr[1:])
    return Outline(indptr, np.concatenate(indices))


def _thinned(block: sp.csr_array, start: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    counts, indices = np.zeros(block.shape[0], np.int32), np.empty(block.nnz, np.int32)
    used = _thin(block.indptr, block.indices, start, most, counts, indices)
    return counts, indices[:used]


@kernel
def _thin(
    indptr: np.ndarray, indices: np.ndarray, start: int, most: int, counts: np.ndarray, taken: np.ndarray
) -> int:
    """Take each row's links, or the `most` that are allowed at even steps through them."""
    used = 0
    for row in range(len(counts)):
        first = used
        for entry in range(indptr[row], indptr[row + 1]):
            taken[used] = indices[entry]
            used += indices[entry] != start + row
        links = used - first
        if links > most:
            for place in range(most):
                taken[first + place] = taken[first + place * (links - 1) // (most - 1)]
            used = first + most
        counts[row] = used - first
    return used
