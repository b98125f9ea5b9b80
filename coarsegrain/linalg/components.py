"""Connected components of any matrix, and the strong components of a local one.

Two nodes are in one *weak* component if links join them in either direction, and in one *strong* component
if each reaches the other. A local matrix is searched.

A sharded matrix is contracted, in the manner of Borůvka's method. Two rounds join each node to one of its
neighbours, which leaves few labels. Each block then sends a spanning forest of the labels that its links
join. The union of those forests connects exactly what the matrix does, and is small enough to search here.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from coarsegrain.linalg.algebra import renumbered
from coarsegrain.linalg.bfs import bfs_levels
from coarsegrain.linalg.blocks import Matrix, csr_view, is_local, map_rows, stack_rows

LARGE = 20_000
"""With fewer entries, SciPy is done before a kernel is loaded. With a much higher limit, large graphs would
miss the faster search."""


def components(matrix: Matrix, symmetric: bool = False) -> np.ndarray:
    """(n,) the weak component of each node, numbered by first appearance. A stored zero is no link.

    `symmetric` promises that the pattern of `matrix` (n, n) is symmetric, which allows a faster search.
    """
    if not is_local(matrix):
        return _sharded_components(matrix)
    if symmetric and matrix.nnz > LARGE:
        return bfs_levels(pattern(matrix)).labels
    # On a symmetric pattern the two kinds agree, and SciPy finds strong ones without transposing.
    count, labels = connected_components(pattern(matrix), connection="strong" if symmetric else "weak")
    return renumbered(labels) if count > 1 else labels


def classes(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The strong components of a local matrix (n, n), whose entry (i, j) is a link from i to j.

    Returns:
        (n,) the component of each node, numbered so that links between components lead to lower numbers; and
        (c,) whether each component is closed, so that no link leaves it.
    """
    links = pattern(matrix)
    count, labels = connected_components(links, connection="strong")
    closed = np.ones(count, bool)
    if count > 1:
        sources = np.repeat(labels, np.diff(links.indptr))
        closed[sources[sources != labels[links.indices]]] = False
    return labels, closed


def heaviest(labels: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The heaviest node under each label. Of several, it is the first.

    Args:
        labels: (n,) integers. Nodes with a negative label are left out.
        masses: (n,) the nodes' masses.

    Returns:
        The number of one node for each label that occurs, by ascending label.
    """
    if not labels.any():
        return np.array([masses.argmax()])
    order = np.lexsort((-masses, labels))
    return order[np.diff(labels[order], prepend=-1) > 0]


def pattern(matrix: sp.csr_array) -> sp.csr_array:
    """A real matrix that stores exactly the non-zero entries."""
    if matrix.dtype == float and matrix.data.all():
        return matrix
    links = csr_view(np.abs(matrix.data).astype(float), matrix.indices, matrix.indptr, matrix.shape[1]).copy()
    links.eliminate_zeros()
    return links


def _sharded_components(matrix: Matrix) -> np.ndarray:
    size = matrix.shape[0]
    labels = np.arange(size, dtype=np.int32)
    for _ in range(2):
        neighbours = stack_rows(matrix, _least_neighbour, labels)
        labels = _joined(labels, neighbours, size)[labels]
    first, second = np.concatenate(map_rows(matrix, _forest, labels), axis=1)
    return renumbered(_joined(first, second, int(labels.max()) + 1)[labels])


def _joined(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """(count,) the component of each label, once first[i] is linked to second[i]."""
    links = sp.csr_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _least_neighbour(block: sp.csr_array, start: int, labels: np.ndarray) -> np.ndarray:
    links = pattern(block)
    least = labels[start : start + block.shape[0]].copy()
    linked = np.flatnonzero(np.diff(links.indptr))
    least[linked] = np.minimum.reduceat(labels[links.indices], links.indptr[linked])
    return least


def _forest(block: sp.csr_array, start: int, labels: np.ndarray) -> np.ndarray:
    """(2, k) pairs of labels that join whatever the block's links join."""
    links = pattern(block)
    sources = np.repeat(labels[start : start + block.shape[0]], np.diff(links.indptr))
    targets = labels[links.indices]
    across = sources != targets
    joined = _joined(sources[across], targets[across], int(labels.max()) + 1)
    roots = np.unique(joined, return_index=True)[1][joined]
    moved = np.flatnonzero(roots != np.arange(len(roots)))
    return np.array([moved, roots[moved]])
