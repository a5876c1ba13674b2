import jax
import numpy as np
import pytest
from scipy import stats

from distributions import MultivariateNormal

LOC = np.array([[1.0, -2.0, 30.0], [0.0, 0.5, 1.0]])
SCALE = np.array([[2.0, 0.0, 0.0], [-0.099, 0.01, 0.0], [30.0, 40.0, 5.0]])


def test_density_moments_and_entropy_are_scipys(x64):
    dist = MultivariateNormal(LOC, SCALE)
    truths = [stats.multivariate_normal(loc, stats.Covariance.from_cholesky(SCALE)) for loc in LOC]
    x = np.random.default_rng(0).normal(size=(4, 1, 3))
    assert (dist.batch_shape, dist.event_shape) == ((2,), (3,))
    np.testing.assert_allclose(dist.log_prob(x).T, [t.logpdf(x[:, 0]) for t in truths], rtol=1e-11)
    np.testing.assert_allclose(dist.mean(), LOC)
    np.testing.assert_allclose(dist.covariance(), [t.cov for t in truths])
    np.testing.assert_allclose(dist.variance(), [np.diag(t.cov) for t in truths])
    np.testing.assert_allclose(dist.stddev(), [np.diag(t.cov) ** 0.5 for t in truths])
    np.testing.assert_allclose(dist.entropy(), [t.entropy() for t in truths], rtol=1e-11)


def test_each_factor_of_a_batch_gets_its_own_standard_noise():
    scales = np.stack([SCALE, np.eye(3)])
    dist = MultivariateNormal(LOC[0], scales)
    x, log_prob = dist.sample_and_log_prob(jax.random.key(0), 20_000)
    noise = np.linalg.solve(scales, (np.asarray(x) - LOC[0])[..., None]).reshape(-1, 6)
    np.testing.assert_allclose(noise.mean(0), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(noise.T), np.eye(6), atol=0.04)
    np.testing.assert_allclose(log_prob, dist.log_prob(x), atol=2e-3)


def test_the_ends_of_the_float_range():
    assert MultivariateNormal(LOC[0], SCALE).log_prob([3e38, -3e38, 3e38]) == -np.inf
    wide = MultivariateNormal([0.0, 0.0], [[1e-30, 0.0], [3e30, 4e30]])
    np.testing.assert_allclose(wide.stddev(), [1e-30, 5e30], rtol=1e-6)


@pytest.mark.parametrize(
    ("loc", "scale", "message"),
    [
        ([0.0, 0.0], [[1.0, 0.5], [0.5, 1.0]], "scale_tril must be square and lower triangular"),
        ([0.0], np.eye(2), r"got \(1,\) and \(2, 2\)"),
        (np.zeros((3, 2)), [np.eye(2)] * 2, "do not broadcast"),
    ],
)
def test_bad_parameters_are_named(loc, scale, message):
    with pytest.raises(ValueError, match=message):
        MultivariateNormal(loc, scale)
