"""The map that makes a column roughly normal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from distributions.stats.warps import fit_warp


@pytest.mark.parametrize(
    "shape", [stats.uniform(-1, 2), stats.lognorm(1), stats.t(3), stats.norm()]
)
def test_light_skewed_and_heavy_columns_become_normal_and_come_back(shape):
    x = shape.rvs(size=2000, random_state=0)
    warp, grid = fit_warp(x, x, 0.0, 0.0), np.linspace(-50, 50, 2001)
    assert stats.kstest(warp.forward(x), "norm").statistic < 0.04
    assert_allclose(warp.inverse(warp.forward(grid)), grid, atol=1e-9)
    differences = (warp.forward(grid + 1e-6) - warp.forward(grid - 1e-6)) / 2e-6
    assert_allclose(warp.slope(grid), differences, rtol=1e-4)


def test_one_outlier_does_not_set_the_spread_of_a_light_column():
    x = np.append(np.random.default_rng(0).uniform(-1.7, 1.7, 4000), 14.0)
    assert fit_warp(x, x, 0.0, 0.0).forward(x[:-1]).std() > 0.9
