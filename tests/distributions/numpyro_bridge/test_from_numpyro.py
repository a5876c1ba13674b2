import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from bijectors import Affine, Exp, Identity
from distributions import Normal, Transformed, fit, save
from distributions.numpyro import from_numpyro

KEY = jax.random.key(0)
COVARIANCE = np.array([[2.0, 0.5], [0.5, 1.0]])


@pytest.mark.parametrize(
    ("make", "truth", "outside"),
    [
        (lambda: dist.HalfCauchy(2.0), stats.halfcauchy(scale=2), -1.0),
        (lambda: dist.Pareto(2.0, 3.0), stats.pareto(3, scale=2), 1.0),
        (lambda: dist.TruncatedNormal(0.0, 1.0, low=1.0), stats.truncnorm(1, np.inf), 0.0),
        (lambda: dist.Uniform(-1, 3), stats.uniform(-1, 4), 3.5),
    ],
)
def test_a_scalar_base_matches_scipy(make, truth, outside):
    model = Transformed(from_numpyro(make()), Affine(1.0, 2.0))

    @jax.jit
    def run(model):
        y = model.sample(KEY, 1000)
        return (y - 1) / 2, model.log_prob(y), model.cdf(y), model.log_prob(1 + 2 * outside)

    x, log_prob, cdf, impossible = run(model)
    assert stats.kstest(x, truth.cdf).pvalue > 0.001
    np.testing.assert_allclose(log_prob, truth.logpdf(x) - np.log(2), atol=1e-4)
    np.testing.assert_allclose(cdf, truth.cdf(x), atol=1e-5)
    assert impossible == -np.inf


@pytest.mark.slow
def test_batches_vectors_and_matrices_keep_their_shapes():
    wishart = Transformed(from_numpyro(dist.Wishart(4.0, COVARIANCE)), Identity())
    x, log_prob = jax.jit(lambda model: model.sample_and_log_prob(KEY, 3))(wishart)
    np.testing.assert_allclose(log_prob, stats.wishart(4, COVARIANCE).logpdf(x.T), rtol=1e-4)
    assert wishart.log_prob(-COVARIANCE) == -np.inf
    pair = from_numpyro(dist.MultivariateNormal(np.zeros((3, 2)), COVARIANCE))
    x = np.asarray(Transformed(pair, Exp()).sample(KEY, 5))
    assert x.shape == (5, 3, 2)
    assert len(np.unique(x)) == x.size
    true = stats.multivariate_normal(cov=COVARIANCE).logpdf(x)
    np.testing.assert_allclose(pair.log_prob(x), true, rtol=1e-4)


def test_fit_trains_the_bijector_on_such_a_base():
    data = stats.gumbel_r(-200, 5).rvs(500, random_state=0)
    model = fit(KEY, Transformed(from_numpyro(dist.Gumbel()), Affine()), data, progress=False).model
    found = model.bijector.shift, model.bijector.scale
    np.testing.assert_allclose(found, stats.gumbel_r.fit(data), rtol=1e-3)


def test_bad_input_is_named(tmp_path):
    with pytest.raises(ValueError, match="continuous distribution, not Poisson"):
        from_numpyro(dist.Poisson(1.0))
    with pytest.raises(TypeError, match="takes a NumPyro distribution"):
        from_numpyro(Normal())
    with pytest.raises((TypeError, ValueError), match=r"(?i)numpyro"):
        save(tmp_path / "model", from_numpyro(dist.Normal()))
