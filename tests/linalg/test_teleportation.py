"""Teleportation against the dense matrix that it stands for."""

import numpy as np
import pytest
import scipy.sparse as sp

from coarsegrain.linalg.pencil import Pencil

SIZE = 6


@pytest.fixture(params=[True, False], ids=["jumps", "none"])
def case(request):
    rng = np.random.default_rng(0)
    jumps = (rng.random(SIZE), rng.dirichlet(np.ones(SIZE))) if request.param else None
    pencil = Pencil(sp.eye_array(SIZE, format="csr"), np.ones(SIZE), False, "modulus", jumps=jumps)
    return pencil.teleportation, np.outer(*jumps) if jumps else np.zeros((SIZE, SIZE)), rng


def test_it_is_true_only_if_there_are_jumps(case):
    term, dense, _ = case
    assert bool(term) == bool(term.transposed()) == dense.any()


@pytest.mark.parametrize("shape", [(SIZE,), (SIZE, 3)])
def test_products_of_the_transposed_and_divided_term(case, shape):
    term, dense, rng = case
    images, vectors = rng.random(shape), rng.random(shape)
    rows, columns = 1 + rng.random((2, SIZE))
    found = term.transposed().divided(rows, columns).subtracted_from(images, vectors)
    assert found == pytest.approx(images - (dense.T / rows[:, None] / columns) @ vectors)


def test_the_projected_term_is_added_to_a_reduced_matrix(case):
    term, dense, rng = case
    left, right = rng.random((2, 3, SIZE))
    found = term.projected(sp.csr_array(left), sp.csr_array(right)).added_to(sp.eye_array(3, format="csr"))
    assert found.toarray() == pytest.approx(np.eye(3) + left @ dense @ right.T)


def test_a_corrected_solver_inverts_the_whole_matrix(case):
    term, dense, rng = case
    links, right = rng.random((SIZE, SIZE)) + 5 * np.eye(SIZE), rng.random((SIZE, 2))
    solve = term.corrected(lambda columns: np.linalg.solve(links, columns))
    assert (links - dense) @ solve(right) == pytest.approx(right)
