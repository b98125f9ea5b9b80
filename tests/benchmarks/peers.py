"""What a user would write in place of the default run."""

import random
import tempfile
from functools import partial

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import usable_cores


def metis(links, size=200):
    import pymetis

    return pymetis.part_graph(size, pymetis.CSRAdjacency(links.indptr, links.indices))[1]


def kaminpar_fast(links, size=200):
    """The call of KaMinPar's `fast` context, on a graph that it has already read."""
    import kaminpar

    nodes, header = links.shape[0], 3
    offsets = 8 * (header + nodes + 1 + links.indptr.astype(np.int64))
    with tempfile.NamedTemporaryFile() as file:  # ParHIP's format; version 3 has no weights
        np.concatenate([[3, nodes, links.nnz], offsets, links.indices], dtype=np.int64).tofile(file.name)
        graph = kaminpar.load_graph(file.name, kaminpar.GraphFileFormat.PARHIP)
    return partial(
        kaminpar.KaMinPar(usable_cores(), kaminpar.fast_context()).compute_partition, graph, size, 0.03
    )


def plm(links):
    """The call of NetworKit's parallel Louvain method, on a graph that it has already built."""
    import networkit

    edges = sp.triu(links).tocoo()
    graph = networkit.GraphFromCoo(
        (edges.row.astype(np.uint64), edges.col.astype(np.uint64)), n=links.shape[0]
    )
    return lambda: np.array(networkit.community.PLM(graph).run().getPartition().getVector())


def leiden(links, size, seed):
    """`size` communities: the resolution is raised from 1 until there are enough, and the rest are merged."""
    import igraph

    random.seed(seed)
    edges = sp.triu(links).tocoo()
    graph, resolution = igraph.Graph(links.shape[0], np.c_[edges.row, edges.col]), 1.0
    while len(found := graph.community_leiden("modularity", resolution=resolution, n_iterations=3)) < size:
        resolution *= 1.05
    labels = np.array(found.membership)
    while labels.max() >= size:  # the pair whose merging costs the least modularity
        members = sp.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
        between = (members.T @ links @ members).toarray()
        gains = between - np.outer(between.sum(axis=0), between.sum(axis=0)) / between.sum()
        np.fill_diagonal(gains, -np.inf)
        kept, absorbed = np.unravel_index(gains.argmax(), gains.shape)
        labels = np.unique(np.where(labels == absorbed, kept, labels), return_inverse=True)[1]
    return labels
