"""Integrals and gradients whose mass lies where floats run out, against mpmath."""

import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import bijectors as b
import distributions as d

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("alpha", "beta"), [(2, 0.1), (2, 0.05), (0.1, 2), (0.03, 0.2), (3, 4)])
def test_a_beta_against_a_uniform_is_minus_its_entropy(alpha, beta):
    def divergence(beta):
        return d.kl_divergence(d.Beta(float(alpha), beta), d.Uniform(0.0, 1.0))

    value, slope = jax.value_and_grad(divergence)(float(beta))
    ends = stats.beta(alpha, [beta - 1e-6, beta + 1e-6]).entropy()
    assert value == pytest.approx(-ends.mean(), rel=2e-3)
    assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-2)


@pytest.mark.parametrize(("a", "k"), [(0.01, 1.0), (0.03, 2.0), (0.2, 0.5)])
def test_a_gamma_whose_mass_is_below_the_least_float(a, k):
    cross = np.log(k) + (k - 1) * special.digamma(a) - special.poch(a, k)
    expected = -stats.gamma(a).entropy() - cross
    assert d.kl_divergence(d.Gamma(a), d.Weibull(k)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "squash", [b.Tanh(), b.Sigmoid(), b.Sequential([b.Affine(1.0, 2.0), b.Tanh()])]
)
def test_one_squashing_map_after_both_changes_nothing(squash):
    p, q = (d.Transformed(d.Normal(loc, 5.0), squash) for loc in (0.0, 1.0))
    assert d.kl_divergence(p, q) == pytest.approx(0.02, rel=1e-3)


@pytest.mark.parametrize(
    "components", [d.Normal([0.0, 1e5], [1.0, 0.01]), [d.Normal(), d.Normal(1e5, 0.01)]]
)
def test_a_truncated_mixture_keeps_a_far_narrow_component(components):
    model = d.Truncated(d.Mixture([0.99, 0.01], components), low=-1.0)
    near = stats.truncnorm(-1, np.inf)
    share = 0.01 / (0.01 + 0.99 * stats.norm.sf(-1))
    mean = share * 1e5 + (1 - share) * near.mean()
    assert model.mean() == pytest.approx(mean, rel=1e-5)
    second = share * 1e10 + (1 - share) * near.moment(2)
    assert model.variance() == pytest.approx(second - mean**2, rel=1e-4)


@pytest.mark.parametrize("df", [1.0, 0.5])
@pytest.mark.parametrize("x", [-2e38, -1e23, -1e10, 3e8, 1e30])
def test_power_tails_have_their_gradients_by_scale(df, x):
    def model(scale):
        return d.Cauchy(0.0, scale) if df == 1 else d.StudentT(df, 0.0, scale)

    def log_prob(scale):
        return -(df + 1) / 2 * mp.log1p((x / scale) ** 2 / df) - mp.log(scale)

    def log_sf(scale):
        tail = mp.betainc(df / 2, 0.5, 0, df / (df + (x / scale) ** 2), regularized=True) / 2
        return mp.log(tail) if x > 0 else mp.log1p(-tail)

    with mp.workdps(60):
        for name, truth in (("log_prob", log_prob), ("log_sf", log_sf)):
            slope = jax.grad(lambda scale, name=name: getattr(model(scale), name)(x))(1.5)
            expected = float(mp.diff(truth, mp.mpf(1.5)))
            assert slope == pytest.approx(expected, rel=1e-4, abs=2e-38)
