"""`Truncated` against SciPy. Its far tails are in `families/test_far_tails.py`."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import distributions as d

KEY = jax.random.key(0)
LOW, HIGH = np.array([[6, 8], [-8, -6], [-1, 2], [30, np.inf], [-np.inf, -100], [0, 1e-3]], "f4").T
TRUTH = stats.truncnorm(LOW.astype(float), HIGH.astype(float))


def test_a_normal_far_in_its_tail():
    model, truth = d.Truncated(d.Normal(), 6.0, 8.0), stats.truncnorm(6, 8)
    x = np.array([5.0, 6.0, 6.125, 7.5, 8.0, 9.0])
    got = jax.jit(lambda model: (model.log_prob(x), model.cdf(x), model.sf(x)))(model)
    assert_allclose(got, [truth.logpdf(x), truth.cdf(x), truth.sf(x)], rtol=1e-5)


@pytest.mark.slow
def test_draws_and_their_gradients():
    def draw(loc, low, high):
        return d.Truncated(d.Normal(loc), low, high).sample(KEY, 2000)

    run = jax.jit(lambda low, high: jax.jvp(lambda loc: draw(loc, low, high), (0.0,), (1.0,)))
    for low, high in zip(LOW.tolist(), HIGH.tolist(), strict=True):
        x, slope = np.array(run(low, high), float)
        truth = stats.truncnorm(low, high)
        assert ((x >= low) & (x <= high)).all()
        assert stats.kstest(x, truth.cdf).pvalue > 1e-3
        # The mean's derivative by the location is the variance.
        assert slope.mean() == pytest.approx(truth.var(), rel=0.1, abs=1e-5), (low, high)


@pytest.mark.slow
def test_spread_and_mode():
    model = d.Truncated(d.Normal(), LOW, HIGH)
    assert_allclose(model.stddev()[:-1], TRUTH.std()[:-1], rtol=1e-3)
    assert_allclose(model.mode(), [6, -6, 0, 30, -100, 0], atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::distributions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("low", "high", "loc", "scale"),
    [(-1, 2, 0, 1), (1, np.inf, 5e6, 1e5), (-np.inf, -0.5, 0, 1e-6), (2, 5, -20, 10)],
)
def test_fit_reaches_the_maximum_and_keeps_the_bounds(low, high, loc, scale):
    z = stats.truncnorm(low, high).rvs(4000, np.random.default_rng(0))
    start = d.Truncated(d.Normal(), loc + scale * low, loc + scale * high)
    model = d.fit(KEY, start, loc + scale * z).model

    def loss(point):
        m, s = point
        return -stats.truncnorm.logpdf(z, (low - m) / s, (high - m) / s, m, s).sum()

    best = optimize.minimize(loss, [0, 1], method="Nelder-Mead").fun
    assert (
        loss([(float(model.base.loc) - loc) / scale, float(model.base.scale) / scale]) < best + 0.01
    )
    assert (model.low, model.high) == (start.low, start.high)


@pytest.mark.parametrize(
    ("base", "low", "high", "message"),
    [
        (d.Normal, 2.0, 1.0, "low must be less than high"),
        (d.Normal, np.nan, 1.0, "low must be a number"),
        (d.Gamma, -2.0, -1.0, "no mass between"),
        (lambda: d.StandardNormal(2), 0.0, 1.0, "scalar events"),
    ],
)
def test_bad_arguments(base, low, high, message):
    with pytest.raises(ValueError, match=message):
        d.Truncated(base(), low, high)
