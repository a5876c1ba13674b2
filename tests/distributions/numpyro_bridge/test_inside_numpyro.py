"""Our objects inside NumPyro's control flow, mixtures, reparameterisers and censoring."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from numpyro.infer.reparam import LocScaleReparam, TransformReparam
from numpyro.infer.util import log_density
from scipy import stats

from bijectors import Affine, Exp, Sequential, unconstrain
from distributions import Exponential, Normal, StudentT, Transformed, Uniform, coupling_flow
from distributions.numpyro import to_distribution, to_transform

KEY = jax.random.key(0)


def scanned(make, y, plate):
    """The log-density of `y`, whose step `t` follows `make(t)` in a plate."""

    def step(carry, now):
        with numpyro.plate("members", plate):
            numpyro.sample("y", make(now[0]), obs=now[1])
        return carry, None

    def model(y):
        scan(step, None, (jnp.arange(len(y), dtype=float), y))

    return jax.jit(lambda y: log_density(model, (y,), {}, {})[0])(y)


@pytest.mark.parametrize(("steps", "plate", "loc"), [(2, 2, [0, 1]), (3, 2, [0, 1]), (2, 3, 0.5)])
def test_parameters_that_change_inside_scan(steps, plate, loc):
    y = np.arange(1.0, 1 + steps * plate).reshape(steps, plate)
    found = scanned(lambda t: to_distribution(Normal(loc, 1.0 + t)), y, plate)
    true = stats.norm(loc, 1 + np.arange(steps)[:, None]).logpdf(y).sum()
    assert found == pytest.approx(true, rel=1e-6)


def test_a_support_and_a_transform_that_change_inside_scan():
    y, t = np.array([[0.5, 0.7], [1.2, 2.5], [2.1, 4.0]]), np.arange(3.0)[:, None]
    found = scanned(lambda t: to_distribution(Uniform(t, 2 * t + 1)), y, 2)
    assert found == pytest.approx(stats.uniform(t, t + 1).logpdf(y).sum(), rel=1e-6)

    def shifted(t):
        transform = to_transform(Affine([0.0, 1.0], 1 + t))
        return dist.TransformedDistribution(dist.Normal(np.zeros(2)), transform)

    assert scanned(shifted, y, 2) == pytest.approx(stats.norm([0, 1], 1 + t).logpdf(y).sum(), 1e-6)


@pytest.mark.slow
def test_a_conditional_flow_inside_scan():
    raw, build = unconstrain(coupling_flow(KEY, 2, layers=2, hidden=(4,), condition_features=1))
    rng = np.random.default_rng(0)
    flow = build({path: x + rng.normal(0, 0.3, x.shape) for path, x in raw.items()})
    y = rng.normal(size=(3, 4, 2))
    found = scanned(lambda t: to_distribution(flow, condition=t[None]), y, 4)
    true = flow.log_prob(y, condition=np.arange(3.0)[:, None, None]).sum()
    assert found == pytest.approx(float(true), rel=1e-5)


def test_mixtures_take_our_positive_supports_for_numpyros():
    @jax.jit
    def densities(x):
        weights = dist.Categorical(np.array([0.3, 0.7]))
        same = dist.MixtureSameFamily(weights, to_distribution(Exponential([1.0, 2.0])))
        members = [to_distribution(Transformed(Normal(), Exp())), dist.Gamma(2.0, 1.0)]
        return jnp.exp(same.log_prob(x)), jnp.exp(dist.MixtureGeneral(weights, members).log_prob(x))

    x = np.array([0.2, 1.0, 3.0])
    same, general = densities(x)
    np.testing.assert_allclose(same, 0.3 * np.exp(-x) + 1.4 * np.exp(-2 * x), rtol=1e-5)
    true = 0.3 * stats.lognorm(1).pdf(x) + 0.7 * stats.gamma(2).pdf(x)
    np.testing.assert_allclose(general, true, rtol=1e-5)


def test_transforms_are_equal_if_their_bijectors_are():
    assert to_transform(Exp()) == to_transform(Exp())
    assert to_transform(Affine(1.0)) == to_transform(Affine(1.0))
    assert to_transform(Affine(1.0)) != to_transform(Affine(2.0))
    assert to_transform(Affine()) != to_transform(Exp())


def reparameterised(prior, strategy, **values):
    def model():
        with handlers.reparam(config={"x": strategy}), numpyro.plate("members", 2):
            numpyro.sample("x", to_distribution(prior))

    total, trace = log_density(model, (), {}, values)
    return total, trace["x"]["value"]


def test_reparameterisers_take_our_distributions_apart():
    z = np.array([0.5, -1.0])
    prior = Transformed(Normal(), Sequential([Affine(1.0, 2.0), Exp()]))
    total, x = reparameterised(prior, TransformReparam(), x_base=z)
    np.testing.assert_allclose([total, *x], [stats.norm.logpdf(z).sum(), *np.exp(1 + 2 * z)], 1e-6)
    prior, strategy = StudentT(4.0, 1.0, 2.0), LocScaleReparam(0, shape_params=("df",))
    total, x = reparameterised(prior, strategy, x_decentered=z)
    np.testing.assert_allclose([total, *x], [stats.t(4).logpdf(z).sum(), *(1 + 2 * z)], 1e-6)
    with pytest.raises(ValueError, match="shape_params"):
        reparameterised(prior, LocScaleReparam(0), x_decentered=z)


def test_censored_values_are_scored_by_our_tails():
    x, censored = np.array([0.5, 2.0, 3.0]), np.array([False, True, True])
    base = to_distribution(Transformed(Normal(0.5, 2.0), Exp()))
    found = jax.jit(lambda x: dist.RightCensoredDistribution(base, censored).log_prob(x))(x)
    true = stats.lognorm(2, scale=np.exp(0.5))
    np.testing.assert_allclose(found, np.where(censored, true.logsf(x), true.logpdf(x)), 1e-5)
