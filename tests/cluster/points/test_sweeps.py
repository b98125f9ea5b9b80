"""The approximation that lets a sweep take one logarithm for each entry."""

import numpy as np
from scipy.special import xlogy

from coarsegrain.cluster.points.sweeps import secant_point


def test_the_slope_at_the_secant_point_is_the_finite_difference_of_s_log_s():
    others, own = np.r_[0, np.logspace(-6, 4, 200)], np.float32(0.3)
    difference = (xlogy(others + own, others + own) - xlogy(others, others)) / own
    slopes = np.log(secant_point.py_func(others, own)) + 1
    assert np.abs(slopes - difference).max() < 0.035 and abs(slopes - difference)[[0, -1]].max() < 1e-3
