import functools

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pytest
from numpyro.infer import MCMC, NUTS, SVI, Predictive, RenyiELBO, Trace_ELBO
from numpyro.infer.reparam import NeuTraReparam
from numpyro.infer.util import log_density
from scipy import stats

from bijectors import Affine
from distributions import Independent, Normal, Uniform, autoregressive_flow
from distributions.numpyro import AutoFlow, to_distribution

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)
SMALL = functools.partial(
    autoregressive_flow, layers=1, hidden=(8,), transformer=Affine(), fast="sample"
)
# Conjugate posteriors of very different scales, with a support that changes the shape.
TRUTH = {
    "level": stats.norm(2000 / (1 + 1e-10), 0.1),
    "rate": stats.gamma(42, scale=1 / 1001),
    "shares": stats.beta(21, 82),
}


def model(counts):
    level = numpyro.sample("level", dist.Normal(0.0, 1e4))
    numpyro.sample("reading", dist.Normal(level, 0.1), obs=2000.0)
    rate = numpyro.sample("rate", dist.Gamma(2.0, 1.0))
    numpyro.sample("events", dist.Poisson(1000 * rate), obs=40)
    shares = numpyro.sample("shares", dist.Dirichlet(np.ones(3)))
    numpyro.sample("counts", dist.Multinomial(100, shares), obs=counts)


COUNTS = np.array([20, 30, 50])


@pytest.fixture(scope="module")
def fitted():
    guide = AutoFlow(model, flow=SMALL)
    svi = SVI(model, guide, optax.adam(optax.cosine_decay_schedule(0.01, 1000)), Trace_ELBO(32))
    return guide, svi.run(KEY, 1000, COUNTS, progress_bar=False).params


def assert_is_the_posterior(draws):
    for name, truth in TRUTH.items():
        first = np.reshape(draws[name], (3000, -1))[:, 0]
        assert stats.kstest(first, truth.cdf).statistic < 0.05, name


def test_svi_finds_the_posterior_in_any_units(fitted):
    guide, params = fitted
    assert_is_the_posterior(guide.sample_posterior(KEY, params, sample_shape=(3000,)))


def test_the_parameters_alone_describe_the_guide(fitted):
    fresh = AutoFlow(model, flow=SMALL)
    assert_is_the_posterior(Predictive(fresh, params=fitted[1], num_samples=3000)(KEY, COUNTS))


def test_neutra_samples_the_posterior(fitted):
    kernel = NUTS(NeuTraReparam(*fitted).reparam(model))
    mcmc = MCMC(kernel, num_warmup=200, num_samples=3000, progress_bar=False)
    mcmc.run(KEY, COUNTS)
    assert_is_the_posterior(mcmc.get_samples())
    np.testing.assert_allclose(np.std(mcmc.get_samples()["auto_shared_latent"], 0), 1, atol=0.1)


def test_the_guide_follows_a_support_that_moves():
    def moving():
        low = numpyro.sample("low", dist.Normal(0.0, 10.0))
        numpyro.sample("x", to_distribution(Independent(Uniform(low[None], low[None] + 1))))

    @jax.jit
    def draw(key):
        guide = AutoFlow(moving, flow=SMALL)
        svi = SVI(moving, guide, optax.adam(0.01), Trace_ELBO())
        return Predictive(guide, params=svi.get_params(svi.init(key)), num_samples=100)(key)

    draws = jax.device_get(draw(KEY))
    offsets = draws["x"][:, 0] - draws["low"]
    assert np.ptp(draws["low"]) > 2
    assert 0 < offsets.min() < offsets.max() < 1


def started(model):
    """A guide, and parameters for which it is far from the identity."""
    guide, rng = AutoFlow(model, flow=SMALL), np.random.default_rng(0)
    svi = SVI(model, guide, optax.adam(0.01), Trace_ELBO())
    params = svi.get_params(svi.init(KEY))
    raw = params["auto_flow"]["raw"]
    raw.update({path: x + rng.normal(0, 0.3, x.shape).astype(x.dtype) for path, x in raw.items()})
    return guide, params


def plated():
    with numpyro.plate("rows", 3):
        x = numpyro.sample("x", dist.Normal())
        numpyro.sample("y", dist.Normal(x, 0.5), obs=np.arange(3.0))


@pytest.fixture(scope="module")
def plated_guide():
    return started(plated)


def test_neutra_counts_the_log_det_once_in_a_plate(plated_guide):
    guide, params = plated_guide
    z, warp = np.float32([0.3, -1.0, 0.8]), guide.get_flow(params).bijector.forward
    warped = NeuTraReparam(guide, params).reparam(plated)
    found = jax.jit(lambda z: log_density(warped, (), {}, {"auto_shared_latent": z})[0])(z)
    x, jacobian = jax.jit(lambda z: (warp(z), jax.jacfwd(warp)(z)))(z)
    joint = stats.norm.logpdf(x).sum() + stats.norm.logpdf(np.arange(3), x, 0.5).sum()
    assert found == pytest.approx(joint + np.linalg.slogdet(jacobian)[1], abs=1e-4)


def test_a_renyi_bound_gets_its_true_gradient(plated_guide):
    guide, params = plated_guide

    def loss(step):
        raw = {path: x + step for path, x in params["auto_flow"]["raw"].items()}
        moved = {"auto_flow": params["auto_flow"] | {"raw": raw}}
        return RenyiELBO(alpha=0, num_particles=8).loss(KEY, moved, plated, guide)

    evaluate = jax.jit(jax.value_and_grad(loss))
    difference = (evaluate(0.005)[0] - evaluate(-0.005)[0]) / 0.01
    assert evaluate(0.0)[1] == pytest.approx(float(difference), rel=0.01)


def test_the_path_derivative_has_no_gradient_at_the_posterior():
    def prior():
        numpyro.sample("x", dist.Normal())

    guide = AutoFlow(prior, flow=SMALL, path_derivative=True)
    svi = SVI(prior, guide, optax.adam(0.01), Trace_ELBO())
    params = svi.get_params(svi.init(KEY))
    gradient = jax.jit(jax.grad(lambda p: Trace_ELBO().loss(KEY, p, prior, guide)))(params)
    assert max(np.abs(x).max(initial=0) for x in jax.tree.leaves(gradient)) < 1e-3


def test_posterior_draws_follow_a_support_that_moves_inside_an_event():
    def moving():
        a = numpyro.sample("a", dist.Normal(10.0, 1.0))
        x = numpyro.sample("x", dist.Uniform(a, a + 1).expand([2]).to_event(1))
        numpyro.deterministic("offset", x - a)

    guide, params = started(moving)
    draws = jax.device_get(guide.sample_posterior(KEY, params, sample_shape=(20, 10)))
    np.testing.assert_allclose(draws["offset"], draws["x"] - draws["a"][..., None], atol=1e-5)
    assert 0 < draws["offset"].min() < draws["offset"].max() < 1
    assert draws["x"].mean() == pytest.approx(10.5, abs=0.5)


def test_a_flow_of_the_wrong_kind_is_named():
    with pytest.raises(TypeError, match="function of a key"):
        AutoFlow(model, flow=Normal())
    with pytest.raises(ValueError, match="real vectors of length 4"):
        numpyro.handlers.seed(AutoFlow(model, flow=lambda key, features: Normal()), 0)(COUNTS)
