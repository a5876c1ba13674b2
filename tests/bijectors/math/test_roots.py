"""Seeded sweeps. XLA rounds differently at each batch size, so there are several."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bijectors import Lambda
from bijectors.math.roots import solve


def test_a_root_that_rounding_puts_on_either_side_of_the_bracket():
    assert_allclose(Lambda(lambda x: x + 0.103 * jnp.tanh(x)).inverse(0.26), 0.236121, rtol=4e-6)


@pytest.mark.parametrize("size", [1, 7, 4001])
def test_numerical_inverses_over_dense_grids(size):
    invert = jax.jit(lambda c, y: Lambda(lambda x: x + c * jnp.tanh(x)).inverse(y))
    rng = np.random.default_rng(size)
    for c in rng.uniform(-0.5, 3, 300 if size < 100 else 20).astype("f4"):
        y = rng.uniform(-4, 4, size).round(2).astype("f4")
        x = np.asarray(invert(c, y), float)
        assert_allclose(x + c * np.tanh(x), y, rtol=1e-6, atol=1e-37)


def test_a_value_out_of_reach_is_nan_or_the_nearer_end_without_a_gradient():
    def root(y, clamp):
        return solve(jnp.tanh, y, -1.0, jnp.inf, 0.0, True, clamp=clamp)

    y = jnp.array([-0.9, 0.5, 2.0, np.nan])
    assert_allclose(root(y, False), [np.nan, np.arctanh(0.5), np.nan, np.nan], rtol=1e-6)
    x, slope = jax.jvp(lambda y: root(y, True), (y,), (jnp.ones(4),))
    assert_allclose(x, [-1, np.arctanh(0.5), np.inf, np.nan], rtol=1e-6)
    assert_allclose(slope[:3], [0, 4 / 3, 0], rtol=1e-6)
