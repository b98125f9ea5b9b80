"""What a user would write in place of the default run. As a script: `peers.py FUNCTION GRAPH.npz`."""

import random
import sys

import numpy as np
import scipy.sparse as sp


def metis(links, size=200):
    import pymetis

    return pymetis.part_graph(size, pymetis.CSRAdjacency(links.indptr, links.indices))[1]


def modes_and_metis(links):
    import qdldl
    from scipy.sparse.linalg import LinearOperator, eigsh

    shifted = sp.csc_array(sp.diags_array(links.sum(axis=1) + 1e-9) - links)
    inverse = LinearOperator(shifted.shape, qdldl.Solver(shifted).solve, dtype=float)
    return eigsh(shifted, 21, sigma=0, OPinv=inverse, tol=1e-4, rng=0), metis(links)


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


if __name__ == "__main__":
    globals()[sys.argv[1]](sp.csr_array(sp.load_npz(sys.argv[2])))
