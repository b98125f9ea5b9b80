"""Orthonormalisation and the Arnoldi process, against their defining identities."""

import numpy as np
import pytest

from coarsegrain.linalg.arnoldi import Arnoldi
from coarsegrain.linalg.orthogonal import LONG, orthonormalise


@pytest.mark.parametrize("size", [100, LONG + 37])
@pytest.mark.parametrize("used, width", [(0, 2), (9, 4), (18, 8)])
def test_orthonormalise(used, width, size):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.random((size, used + width)))[0].T.copy()
    basis[used:] = rng.random((width, used + width)) @ basis
    basis[-1] = basis[-2]
    block = basis[used:].copy()
    coefficients = orthonormalise(basis, used, width, lambda count: rng.random((count, size)))
    np.testing.assert_allclose(basis @ basis.T, np.eye(used + width), atol=1e-12)
    np.testing.assert_allclose(coefficients.T @ basis, block, atol=1e-12)


def test_the_short_recurrence_stays_orthogonal_on_a_spectrum_far_from_zero():
    rng, values = np.random.default_rng(0), np.linspace(2, 3, 5000)
    space = Arnoldi(lambda rows: np.multiply(rows, values, out=rows), rng.normal(size=(4, 5000)), 80, None)
    while not space.full:
        space.step(lanczos=True)
    assert np.abs(space.basis @ space.basis.T - np.eye(84)).max() < 1e-10
