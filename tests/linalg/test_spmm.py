"""The products with panels, against SciPy and NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp

from coarsegrain.linalg.spmm import Sweep, add_times, inner, products
from tests.graphs import random_graph
from tests.sharding import Shards


@pytest.mark.parametrize("form", [sp.csr_array, Shards.of])
@pytest.mark.parametrize("width", [8, 16])
def test_panel_products(width, form):
    matrix, rng = random_graph(101), np.random.default_rng(0)
    dense = rng.random((101, 32))
    images = products(form(matrix), dense, slice(8, 8 + width))(slice(7, 90))
    np.testing.assert_allclose(images, (matrix @ dense)[7:90, 8 : 8 + width])

    (x, out, rhs), scale, shift = rng.random((3, 101, width), np.float32), rng.random(101), rng.random(width)
    expected = 0.5 * out + 2 * x + 3 * scale[:, None] * (rhs - matrix @ x + shift * x)
    Sweep(form(matrix), scale)(x, out, rhs, keep=0.5, own=2, gain=3, shift=shift)
    np.testing.assert_allclose(out, expected, atol=1e-4)


def test_dense_panel_kernels():
    rng = np.random.default_rng(0)
    left, right, mixing = rng.random((131, 16)), rng.random((131, 8)), rng.random((16, 8))
    expected = mixing + left.T @ right
    inner(left, right, False, mixing)
    np.testing.assert_allclose(mixing, expected)
    expected = right + left @ mixing
    add_times(left, mixing, right)
    np.testing.assert_allclose(right, expected)
