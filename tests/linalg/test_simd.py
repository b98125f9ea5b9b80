"""The vector functions against NumPy, to the accuracy that each states."""

import numpy as np
import pytest

from coarsegrain._util.jit import kernel
from coarsegrain.linalg import simd
from coarsegrain.linalg.simd import LANES, load, store


@kernel
def apply_all(positive, negative, logarithms, exponentials, totals, largest):
    for row in range(len(totals)):
        at = row * LANES
        store(logarithms, at, simd.log(load(positive, at, LANES)))
        store(exponentials, at, simd.exp(load(negative, at, LANES)))
        totals[row] = simd.total(load(negative, at, LANES))
        largest[row] = simd.largest(load(negative, at, LANES))


def test_logarithms_exponentials_and_reductions():
    rng = np.random.default_rng(0)
    positive = np.exp(rng.uniform(-5, 5, (200, LANES))).astype(np.float32)
    negative = rng.uniform(-80, 0, (200, LANES)).astype(np.float32)
    logarithms, exponentials = np.empty((2, 200, LANES), np.float32)
    totals, largest = np.empty((2, 200), np.float32)
    apply_all(positive, negative, logarithms, exponentials, totals, largest)
    assert np.abs(logarithms - np.log(positive.astype(float))).max() < 4e-6
    np.testing.assert_allclose(exponentials, np.exp(negative.astype(float)), rtol=1e-4)
    assert totals == pytest.approx(negative.sum(axis=1), rel=1e-6)
    assert largest.tolist() == negative.max(axis=1).tolist()
