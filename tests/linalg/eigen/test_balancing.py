import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.linalg.eigen.balancing import osborne, with_balancing
from coarsegrain.linalg.eigen.problem import Eigenproblem, Solution
from tests.linalg.eigen.families import arcs
from tests.pencils import matrix_pencil

pytestmark = pytest.mark.filterwarnings("error")


def over_decades(size, decades, signed):
    rng = np.random.default_rng(decades)
    matrix = arcs(rng, size)
    matrix.data = 10 ** rng.uniform(-decades, decades, matrix.nnz)
    if signed:
        matrix.data *= rng.choice([-1, 1], matrix.nnz)
    return matrix


def test_osborne_makes_the_links_in_and_out_equally_heavy():
    links = off_diagonal(over_decades(80, 3, signed=False))
    logs = osborne(Eigenproblem(matrix_pencil(links), 1, "largest"), links)
    balanced = sp.diags_array(np.exp(-logs)) @ links @ sp.diags_array(np.exp(logs))
    np.testing.assert_allclose(balanced.sum(axis=0), balanced.sum(axis=1), rtol=0.25)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("decades", [3, 8, 20])
def test_entries_over_many_decades(decades, signed):
    matrix = over_decades(300, decades, signed)
    found = cg.eigenpairs(matrix, structure="matrix", load={"kind": "matrix"}, count=3)
    exact = np.sort(la.eigvals(matrix.toarray()).real)[::-1]
    np.testing.assert_allclose(found.values.real[:3], exact[:3], rtol=1e-6)


def test_a_solver_that_finds_nothing_in_the_balanced_matrix_is_no_error():
    problem = Eigenproblem(matrix_pencil(over_decades(40, 20, signed=False)), 2, "largest")
    assert not len(with_balancing(problem, lambda piece: Solution.empty("none", piece.size)))
