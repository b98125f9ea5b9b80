"""Eigenvalues of graphs and of their coarsenings, computed without the library."""

import csv

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import eigsh, lobpcg

from tests.graphs import DATA, ROOT


def between_groups(links, labels):
    members = sp.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    return sp.csr_array(members.T @ links @ members)


def slowest(links, count, labels=None):
    """The smallest non-zero eigenvalues of the Laplacian K, or of C K Cᵀ with C[α, i] = 1 / √|α|."""
    labels = np.arange(links.shape[0]) if labels is None else labels
    links = between_groups(links, labels)
    scale = sp.diags_array(np.bincount(labels) ** -0.5)
    matrix = sp.csr_array(scale @ laplacian(links) @ scale)
    parts = connected_components(links, directed=False)[1]
    values = []
    for part in np.flatnonzero(np.bincount(parts) > 1):
        block = matrix[parts == part][:, parts == part]
        if block.shape[0] < 300:
            values.extend(np.linalg.eigvalsh(block.toarray())[1:])
        elif block.shape[0] > 10_000 and np.diff(block.indptr).max() > 100:  # its factor would fill in
            start = np.random.default_rng(0).standard_normal((block.shape[0], count + 4))
            constant, jacobi = 1 / scale.diagonal()[parts == part, None], sp.diags_array(1 / block.diagonal())
            values.extend(
                lobpcg(block, start, M=jacobi, Y=constant, tol=1e-5, maxiter=2000, largest=False)[0]
            )
        else:
            found = eigsh(block.tocsc(), count + 1, sigma=-1e-6, return_eigenvectors=False, rng=0)
            values.extend(np.sort(found)[1:])
    return np.sort(values)[:count]


def shifts(links, count, labels):
    return slowest(links, count, labels) / slowest(links, count) - 1


def groups_are_connected(links, labels):
    edges = sp.coo_array(links)
    inside = labels[edges.row] == labels[edges.col]
    within = sp.coo_array((edges.data[inside], (edges.row[inside], edges.col[inside])), links.shape)
    return connected_components(within, directed=False)[0] == labels.max() + 1


def loukas_cells():
    """(graph's file, k, size, error to beat) of Tables 1 and 2 in Loukas, JMLR 20 (2019).

    `best` is the lowest of the published error and a rerun of the author's code. The error is the sum of
    the relative shifts of the k − 1 slowest non-trivial eigenvalues, over k.
    """
    with open(ROOT / "tests" / "loukas_table.csv") as table:
        rows = list(csv.DictReader(table))
    return [
        (DATA / "loukas" / f"{row['graph']}.mtx", int(row["k"]), int(row["size"]), float(row["best"]))
        for row in rows
    ]
