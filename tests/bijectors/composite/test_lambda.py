import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bijectors import Lambda, constraints
from distributions import Normal, Transformed

CUBIC = Lambda(lambda x: x**3 + x)


def test_derived_inverse_and_log_det():
    assert_allclose(CUBIC.inverse_and_log_det(2.0), [1, -1.386294], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_roots_over_the_whole_float_range(x64, dtype):
    big = np.finfo(dtype).max / 2
    y = np.array([-big, -1e-30, 0, 1e-30, 10, big, np.inf, np.nan], dtype)
    expected = [-np.cbrt(big), -1e-30, 0, 1e-30, 2, np.cbrt(big), np.inf, np.nan]
    assert_allclose(CUBIC.inverse(y), expected, rtol=4 * np.finfo(dtype).eps)


def test_a_formula_that_overflows_far_from_the_root_is_still_inverted():
    squash = Lambda(lambda x: x / jnp.sqrt(1 + x * x), codomain=constraints.interval(-1, 1))
    assert_allclose(squash.inverse([0.6, -0.96, 2.0]), [0.75, -24 / 7, np.nan], rtol=1e-5)


def test_bounded_domain_and_decreasing_function():
    positive = constraints.positive
    f = Lambda(lambda x: jnp.exp(-x) / x, domain=positive, codomain=positive)
    y = np.array([1e-20, 0.5, 1e20], "f4")
    assert_allclose(f.inverse(y), special.lambertw(1 / y.astype(float)).real, rtol=1e-6)
    assert np.isnan(f.forward(-1.0))


def test_direction_is_found_when_a_short_step_rounds_away():
    d = Transformed(Normal(0.0, 1e6), Lambda(lambda x: 1e9 - x))
    assert_allclose(d.cdf(1.001e9), stats.norm.cdf(1), rtol=1e-4)


def test_implicit_derivatives_by_a_closed_over_value():
    def root(a):  # a ** (-1 / 3)
        return Lambda(lambda x: a * x**3).inverse(1.0)

    got = jax.jit(lambda a: (jax.jacfwd(root)(a), jax.grad(jax.grad(root))(a)))(8.0)
    assert_allclose(got, [-1 / 48, 4 / 9 / 128], rtol=1e-5)


@pytest.mark.parametrize("mode", ["jvp", "vjp"])
def test_a_rule_of_the_users_own_is_respected(mode):
    def opaque(x):
        return 2 * jax.lax.stop_gradient(x)

    if mode == "jvp":
        double = jax.custom_jvp(opaque)
        double.defjvps(lambda change, _, x: 2 * change)
    else:
        double = jax.custom_vjp(opaque)
        double.defvjp(lambda x: (opaque(x), None), lambda _, change: (2 * change,))
    assert_allclose(Lambda(double).forward_log_det_jacobian(1.0), np.log(2), rtol=1e-6)
    assert jax.grad(Lambda(double).inverse)(3.0) == 0.5


def test_given_parts_are_used():
    f = Lambda(lambda x: 2 * x, lambda y: y + 100, lambda x: x)
    assert_allclose(f.inverse_and_log_det(1.0), [101, -101])
