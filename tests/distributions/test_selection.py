"""Forward selection finds the inputs that matter, and gives them their least-squares slopes."""

import numpy as np
import pytest

from distributions.stats.selection import selected_slopes


def slopes_of(x, y):
    rows = np.column_stack([x, y])
    return selected_slopes(np.cov(rows.T) * (len(rows) - 1), len(rows))


@pytest.mark.parametrize(("rows", "width"), [(15, 4), (25, 200), (2000, 40)])
def test_the_slopes_are_those_of_least_squares_on_the_true_inputs(rows, width):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, width))
    y = 7 + 3 * x[:, 1] - 2 * x[:, 3] + 0.1 * rng.normal(size=rows)
    expected = np.zeros(width)
    expected[[1, 3]] = np.linalg.lstsq(np.column_stack([x[:, [1, 3]], np.ones(rows)]), y)[0][:2]
    np.testing.assert_allclose(slopes_of(x, y), expected, rtol=1e-9)


@pytest.mark.parametrize("rows", [8, 12, 20, 100])
def test_noise_seldom_gets_a_slope(rows):
    draws = np.random.default_rng(rows).normal(size=(200, rows, 31))
    assert np.mean([slopes_of(x[:, 1:], x[:, 0]).any() for x in draws]) < 0.15


def test_constant_and_repeated_inputs_change_no_prediction():
    rng = np.random.default_rng(0)
    levels = np.eye(3)[rng.integers(3, size=60)]
    y = levels @ [0, 5, 9] + 0.1 * rng.normal(size=60)
    x = np.column_stack([levels, levels, np.ones(60)])
    fitted = (x - x.mean(0)) @ slopes_of(x, y) + y.mean()
    np.testing.assert_allclose(fitted, levels @ (y @ levels / levels.sum(0)), atol=1e-9)
