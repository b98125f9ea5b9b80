"""A periodic chain that is too large to step through, against its matrix powers."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.markov import propagation
from coarsegrain.markov.chain import Chain


def test_times_shorter_than_the_period_are_not_a_period_late(monkeypatch):
    monkeypatch.setattr(propagation, "STEPPING_WORK", 0)
    ring = (np.roll(np.eye(300), 1, axis=1) + np.roll(np.eye(300), -1, axis=1)) / 2
    chain = Chain(Pencil(laplacian(sp.csr_array(ring)), np.ones(300), True, "modulus", True, 1, -1))
    signals, times = 1.0 * (np.arange(300) < 100)[:, None], np.array([1, 2, 5])

    found = propagation.propagated(chain, signals, sp.eye_array(300, format="csr"), times, period=2)
    assert np.allclose(found, [np.linalg.matrix_power(ring, time) @ signals for time in times], atol=0.02)
