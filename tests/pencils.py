"""Pencils for tests of the eigen step, and a dense reference for them."""

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp

from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.pencil import Pencil


def laplacian_pencil(links, weights=None):
    links = sp.csr_array(links)
    weights = np.ones(links.shape[0]) if weights is None else weights
    return Pencil(laplacian(links), weights, (links != links.T).nnz == 0, "smallest", True)


def walk_pencil(links):
    """The random walk on a graph. Its weights are the strengths, stationary only if those are balanced."""
    links = sp.csr_array(links)
    strengths = links.sum(axis=1)
    weights = np.where(strengths > 0, strengths, 1.0)
    return Pencil(laplacian(links), weights, (links != links.T).nnz == 0, "modulus", True, 1.0, -1.0)


def matrix_pencil(matrix):
    matrix = sp.csr_array(matrix)
    return Pencil(matrix, np.ones(matrix.shape[0]), (matrix != matrix.conj().T).nnz == 0, "largest")


def dense_matrix(pencil):
    stiffness = pencil.matrix.toarray() - (0 if pencil.jumps is None else np.outer(*pencil.jumps))
    return pencil.origin * np.eye(len(stiffness)) + pencil.sign * stiffness / pencil.weights[:, None]


def key(pencil, values):
    return {"smallest": values.real, "largest": -values.real, "modulus": -abs(values)}[pencil.leading]


def reference(pencil):
    """The non-trivial eigenvalues of M, leading first."""
    matrix = dense_matrix(pencil)
    if pencil.hermitian:
        roots = np.sqrt(pencil.weights)
        values = la.eigvalsh(matrix * roots[:, None] / roots)
    else:
        values = la.eigvals(matrix)
    if pencil.conserving:
        values = values[abs(values - pencil.origin) > 1e-10]
    return values[np.argsort(key(pencil, values), kind="stable")]


def assert_eigenpairs(pencil, found, tolerance=1e-5):
    matrix, vectors = dense_matrix(pencil), found.vectors
    matrix = matrix.T if found.selection.side == "left" else matrix
    scale = abs(matrix).sum(axis=1).max()
    assert abs(matrix @ vectors - vectors * found.values).max(initial=0) <= tolerance * scale
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=0), 1)
    peaks = vectors[abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    assert np.all(peaks.real > 0)
    assert np.all(abs(peaks.imag) < 1e-12)


def assert_leading(pencil, found, count):
    expected = reference(pencil)
    assert len(found.values) >= min(count, len(expected))
    expected = key(pencil, expected[: len(found.values)])
    np.testing.assert_allclose(key(pencil, found.values), expected, rtol=1e-7, atol=1e-10)
    assert_eigenpairs(pencil, found)
